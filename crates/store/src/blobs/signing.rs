//! The coordinator's side of [direct](super::direct) transfers: it signs addresses, and checks what has arrived.
//!
//! It signs an upload only for blobs that are not stored, and binds the address to a new object where the cloud
//! allows that. It does not see the content, which every reader checks against its digest.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use loopyard_api::{Wire, pb};
use loopyard_core::{Digest, text};
use object_store::{
    ObjectStoreExt,
    path::Path as Key,
    signer::{Method, SignedUrlOptions, Signer},
};

use super::{
    BlobError, MAX_BLOB_BYTES, ObjectBlobs,
    buckets::Cloud,
    object::{AT_ONCE, location},
    packs::{list_of, pack_location, pack_size},
    unavailable,
};

/// How long an address can be used to begin a request. It allows for clocks that differ.
const LIFETIME: Duration = Duration::from_secs(600);

/// An object that a worker has made. Its key follows from its blobs, so the worker cannot choose another.
struct Upload {
    key: Key,
    size: u64,
    checksum: Bytes,
    digests: Vec<Digest>,
    /// Its name, if it is a pack.
    pack: Option<Digest>,
}

impl Upload {
    fn all(uploads: Vec<pb::Upload>) -> Result<Vec<Self>, BlobError> {
        let unfit =
            || BlobError::Unfit("an upload has no blob, a name that is no digest, or 4 GiB or more".into());
        uploads.into_iter().map(|upload| Self::of(upload).ok_or_else(unfit)).collect()
    }

    fn of(pb::Upload { blobs, checksum }: pb::Upload) -> Option<Self> {
        let blob = |it: pb::UploadedBlob| Some((it.digest.parse().ok()?, u32::try_from(it.length).ok()?));
        let blobs: Vec<(Digest, u32)> = blobs.into_iter().map(blob).collect::<Option<_>>()?;
        let digests = blobs.iter().map(|(digest, _)| *digest).collect();
        match blobs[..] {
            [] => None,
            [(digest, length)] => {
                Some(Self { key: location(digest), size: length.into(), checksum, digests, pack: None })
            }
            _ if blobs.iter().map(|(_, length)| u64::from(*length)).sum::<u64>() >= MAX_BLOB_BYTES => None,
            _ => {
                let list = list_of(blobs);
                let name = Digest::of(&list);
                Some(Self {
                    key: pack_location(name),
                    size: pack_size(&list),
                    checksum,
                    digests,
                    pack: Some(name),
                })
            }
        }
    }

    async fn sign(&self, cloud: Cloud, signer: &dyn Signer) -> object_store::Result<pb::SignedRequest> {
        let headers = match cloud {
            Cloud::Amazon => {
                vec![
                    ("if-none-match", "*".into()),
                    ("x-amz-checksum-sha256", BASE64_STANDARD.encode(&self.checksum)),
                ]
            }
            Cloud::Google => vec![("x-goog-if-generation-match", "0".into())],
            Cloud::Azure => vec![("if-none-match", "*".into()), ("x-ms-blob-type", "BlockBlob".into())],
        };
        let headers: BTreeMap<String, String> =
            headers.into_iter().map(|(name, value)| (name.into(), value)).collect();

        // Azure's signatures cover no header.
        let mut options = SignedUrlOptions::new();
        for (name, value) in headers.iter().filter(|_| !matches!(cloud, Cloud::Azure)) {
            let header = name.parse().ok().zip(value.parse().ok());
            let (name, value) = header.expect("these words and Base64 are fit for headers");
            options = options.with_signed_header(name, value);
        }
        let url = signer.signed_url_opts(Method::PUT, &self.key, LIFETIME, &options).await?;
        Ok(pb::SignedRequest { url: url.into(), headers })
    }
}

/// Workers then go through the coordinator, and ask again after some minutes.
fn cannot_sign<Answer: Default>(error: object_store::Error) -> Answer {
    tracing::warn!(
        "cannot sign an address for a worker, so its blobs pass through here: {}",
        text::causes(&error)
    );
    Answer::default()
}

impl ObjectBlobs {
    /// The leader stores or confirms every new pack itself, so it need not list them again for each checkpoint.
    async fn list_packs_once(&self) -> Result<(), BlobError> {
        self.list_packs_if_older(Duration::MAX).await
    }

    /// Signs a request for each object, unless some of their blobs are stored. Those are then kept from `gc`.
    pub async fn sign_uploads(&self, uploads: Vec<pb::Upload>) -> Result<pb::SignUploadsResponse, BlobError> {
        let Some((cloud, signer)) = &self.signer else { return Ok(Default::default()) };
        let uploads = Upload::all(uploads)?;

        let mut stored: Vec<_> = uploads.iter().flat_map(|upload| upload.digests.iter().copied()).collect();
        self.list_packs_once().await?;
        let mut missing = self.hold_many(&stored).await?;
        missing.sort_unstable();
        stored.retain(|digest| missing.binary_search(digest).is_err());
        if !stored.is_empty() {
            return Ok(pb::SignUploadsResponse {
                can_sign: true,
                stored: stored.to_wire(),
                requests: Vec::new(),
            });
        }

        let requests =
            stream::iter(uploads).map(|upload| async move { upload.sign(*cloud, &**signer).await });
        let requests = requests.buffered(AT_ONCE).try_collect().await;
        Ok(requests.map_or_else(cannot_sign, |requests| pb::SignUploadsResponse {
            can_sign: true,
            stored: Vec::new(),
            requests,
        }))
    }

    /// Whether each of these objects is in the bucket. It learns of the packs among them.
    pub async fn confirm_uploads(&self, uploads: Vec<pb::Upload>) -> Result<bool, BlobError> {
        let looks = stream::iter(Upload::all(uploads)?).map(|upload| self.confirm(upload));
        looks.buffer_unordered(AT_ONCE).try_all(|is_stored| async move { is_stored }).await
    }

    async fn confirm(&self, Upload { key, size, pack, .. }: Upload) -> Result<bool, BlobError> {
        match self.objects.head(&key).await {
            Ok(object) if object.size == size => {}
            Ok(_) | Err(object_store::Error::NotFound { .. }) => return Ok(false),
            Err(error) => return Err(unavailable(error)),
        }
        let Some(name) = pack else { return Ok(true) };

        let contents = self.contents_of(name, size).await?;
        let is_sound = !contents.is_empty();
        if is_sound {
            self.packs.lock().await.add(name, contents);
        }
        Ok(is_sound)
    }

    /// Signs an address for each pack that is known to hold some of these blobs, and for each other blob as if it were stored alone.
    pub async fn sign_downloads(&self, digests: &[Digest]) -> Result<pb::SignDownloadsResponse, BlobError> {
        let Some((_, signer)) = &self.signer else { return Ok(Default::default()) };
        self.list_packs_once().await?;

        let (mut keys, mut downloads, mut is_packed) = (Vec::new(), Vec::new(), vec![false; digests.len()]);
        for (pack, (indices, ranges)) in self.packs.lock().await.locate(digests) {
            indices.iter().for_each(|index| is_packed[*index] = true);
            keys.push(pack_location(pack));
            downloads.push(pb::Download {
                url: String::new(),
                indices: indices.into_iter().map(|index| index as u32).collect(),
                ranges: ranges.into_iter().map(|it| pb::ByteRange { start: it.start, end: it.end }).collect(),
            });
        }
        for index in (0..digests.len()).filter(|index| !is_packed[*index]) {
            keys.push(location(digests[index]));
            downloads.push(pb::Download { indices: vec![index as u32], ..Default::default() });
        }

        let urls = signer.signed_urls(Method::GET, &keys, LIFETIME).await;
        Ok(urls.map_or_else(cannot_sign, |urls| {
            downloads.iter_mut().zip(urls).for_each(|(download, url)| download.url = url.into());
            pb::SignDownloadsResponse { can_sign: true, downloads }
        }))
    }
}
