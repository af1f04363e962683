//! Loads saved images into Docker.

use std::{path::Path, time::Duration};

use bollard::query_parameters::{ImportImageOptions, TagImageOptionsBuilder};
use futures::TryStreamExt;
use loopyard_core::text;
use tokio_util::io::ReaderStream;

use crate::{SandboxError, docker::Docker};

/// The engine answers only once it has the whole archive, which may be many gigabytes.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of the archive is sent at once, in bytes.
const CHUNK_BYTES: usize = 1 << 20;

/// Loads what `docker save` wrote, gzipped or not, and names its image `saved_as` also `repository:tag`.
pub async fn load_image(
    archive: &Path,
    saved_as: &str,
    repository: &str,
    tag: &str,
) -> Result<(), SandboxError> {
    let engine = Docker::connect(None).await?.engine.with_timeout(TIMEOUT);
    let cannot = |error: &(dyn std::error::Error + 'static)| SandboxError::Unavailable(text::causes(error));

    let file = tokio::fs::File::open(archive).await.map_err(|error| cannot(&error))?;
    let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES);
    let loading = engine.import_image_stream(ImportImageOptions::default(), chunks, None);
    loading.try_collect::<Vec<_>>().await.map_err(|error| cannot(&error))?;

    let name = TagImageOptionsBuilder::new().repo(repository).tag(tag).build();
    engine.tag_image(saved_as, Some(name)).await.map_err(|error| cannot(&error))
}
