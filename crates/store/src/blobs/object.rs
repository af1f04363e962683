//! Blobs in an object store: a folder, S3, or memory.

use std::{fmt::Display, path::Path, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use loopyard_core::{Digest, text};
use object_store::{
    ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    memory::InMemory,
    path::Path as Key,
    prefix::PrefixStore,
};

use super::{BlobError, BlobStore};

/// A blob that is used again, and is older than this, gets a mark that keeps `gc` from it.
pub(super) const FRESH: Duration = Duration::from_secs(3600);

/// The folder of those marks.
pub(super) const MARKS: &str = "used";

/// How many requests one call has under way.
pub(super) const AT_ONCE: usize = 16;

/// Callers try again themselves, so S3's client does so only through a hiccup.
const S3_RETRIES: usize = 3;

/// It covers the upload of the largest blob.
const S3_TIMEOUT: &str = "10m";

/// Blobs under `AB/ABCD….zst`, where the name is the digest.
pub struct ObjectBlobs(pub(super) Box<dyn ObjectStore>);

impl ObjectBlobs {
    /// Blobs in a folder, which is made if need be. Each is synced to disk before it is acknowledged.
    pub fn folder(path: &Path) -> Result<Self, BlobError> {
        let failed = |error: &dyn Display| BlobError::Unavailable(format!("{}: {error}", path.display()));
        std::fs::create_dir_all(path).map_err(|error| failed(&error))?;
        let store = LocalFileSystem::new_with_prefix(path).map_err(|error| failed(&error))?;
        Ok(Self(Box::new(store.with_fsync(true))))
    }

    /// Blobs at `s3://BUCKET/PREFIX`, reached as the usual `AWS_` ones among these variables say.
    pub fn s3(
        address: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, BlobError> {
        let place = address.strip_prefix("s3://").unwrap_or(address);
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let usual = AmazonS3Builder::new()
            .with_retry(RetryConfig { max_retries: S3_RETRIES, ..RetryConfig::default() })
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), S3_TIMEOUT);

        let settings = variables.into_iter().filter(|(name, _)| name.starts_with("AWS_"));
        let settings = settings.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
        let builder = settings
            .fold(usual, |builder, (key, value)| builder.with_config(key, value))
            .with_bucket_name(bucket);

        // Whoever writes an endpoint with `http://` means it.
        let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
        let is_plain = endpoints
            .iter()
            .filter_map(|key| builder.get_config_value(key))
            .any(|it| it.starts_with("http://"));
        let builder = if is_plain { builder.with_allow_http(true) } else { builder };
        Ok(Self(Box::new(PrefixStore::new(builder.build().map_err(unavailable)?, prefix))))
    }

    /// Blobs that last as long as the process, for commands that store nothing.
    pub fn memory() -> Self {
        Self(Box::new(InMemory::new()))
    }

    /// When an object was written, if it is there.
    pub(super) async fn written(&self, key: &Key) -> Result<Option<Timestamp>, BlobError> {
        match self.0.head(key).await {
            Ok(object) => Ok(Some(time_of(&object))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// Whether a blob is stored. If so, `gc` leaves it for its grace period, in which an event can name it.
    async fn hold(&self, digest: Digest) -> Result<bool, BlobError> {
        let is_fresh = |at: Timestamp| at + FRESH > Timestamp::now();
        match self.written(&location(digest)).await? {
            None => return Ok(false),
            Some(at) if is_fresh(at) => return Ok(true),
            Some(_) => {}
        }

        // This marks and then looks, and `gc` removes and then looks for a mark, so one sees the other.
        if !self.written(&mark(digest)).await?.is_some_and(is_fresh) {
            self.0.put(&mark(digest), Bytes::new().into()).await.map_err(unavailable)?;
        }
        Ok(self.written(&location(digest)).await?.is_some())
    }
}

pub(super) fn location(digest: Digest) -> Key {
    format!("{digest:.2}/{digest}.zst").into()
}

pub(super) fn mark(digest: Digest) -> Key {
    format!("{MARKS}/{digest}").into()
}

pub(super) fn time_of(object: &ObjectMeta) -> Timestamp {
    Timestamp::from_second(object.last_modified.timestamp()).unwrap_or_else(|_| Timestamp::now())
}

pub(super) fn unavailable(error: object_store::Error) -> BlobError {
    BlobError::Unavailable(text::causes(&error))
}

#[async_trait]
impl BlobStore for ObjectBlobs {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        // Reading a blob back is cheaper than syncing it again, and one that was damaged is replaced.
        if self.get(digest).await.is_ok_and(|stored| stored == packed) && self.hold(digest).await? {
            return Ok(());
        }
        self.0.put(&location(digest), packed.into()).await.map(drop).map_err(unavailable)
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        let read = async { self.0.get(&location(digest)).await?.bytes().await };
        read.await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => BlobError::Missing(digest),
            other => unavailable(other),
        })
    }

    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        let looks = stream::iter(digests.to_vec())
            .map(|digest| async move { self.hold(digest).await.map(|is_held| (!is_held).then_some(digest)) });
        let found: Vec<_> = looks.buffered(AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    fn objects(&self) -> Option<&ObjectBlobs> {
        Some(self)
    }
}
