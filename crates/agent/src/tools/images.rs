//! The tool `view_image`, and the check of any image that a model is to be shown.

use base64::{Engine, prelude::BASE64_STANDARD};
use loopyard_core::Image;
use loopyard_sandbox::{Refused, Sandbox, SandboxError};

use crate::tool_output::ToolOutput;

/// In Base64, so many bytes are the 5 MB that every provider takes.
const MAX_BYTES: u64 = 3_750_000;

/// How each kind that every provider takes begins, from some offset.
const SIGNATURES: [(usize, &[u8], &str); 4] = [
    (0, b"\x89PNG", "image/png"),
    (0, b"\xff\xd8\xff", "image/jpeg"),
    (0, b"GIF8", "image/gif"),
    (8, b"WEBP", "image/webp"),
];

pub(super) async fn view(
    sandbox: &mut Sandbox,
    path: &str,
) -> Result<Result<ToolOutput, Refused>, SandboxError> {
    let image = sandbox.read(path, MAX_BYTES).await?.and_then(|bytes| image_of(&bytes, path));
    Ok(image.map(|image| ToolOutput { text: "The image follows.".into(), images: vec![image] }))
}

/// A provider would refuse every later request of a conversation that held an image which it cannot take.
pub(super) fn checked(image: &Image) -> Result<Image, Refused> {
    let bytes = BASE64_STANDARD.decode(&image.data).map_err(|_| Refused("it is not Base64".into()))?;
    image_of(&bytes, &image.caption)
}

fn image_of(bytes: &[u8], caption: &str) -> Result<Image, Refused> {
    let is_kind = |(offset, start, _): &(usize, &[u8], &str)| {
        bytes.get(*offset..).is_some_and(|it| it.starts_with(start))
    };
    let kind = SIGNATURES.into_iter().find(is_kind).filter(|_| bytes.len() as u64 <= MAX_BYTES);
    let (.., media_type) =
        kind.ok_or(Refused("it is no PNG, JPEG, GIF or WebP image of at most 3.75 MB".into()))?;
    Ok(Image { caption: caption.into(), media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) })
}
