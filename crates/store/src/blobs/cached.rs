//! A store that is far away, with a copy on this machine of the files that have passed through.

use std::{
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_core::Digest;

use super::{BlobError, BlobStore, Blobs, ObjectBlobs};

/// The copy is emptied once it holds this many bytes: some hundred large repositories, compressed.
const MAX_BYTES: u64 = 2 << 30;

struct Cached {
    far: Blobs,
    near: ObjectBlobs,
    bytes: AtomicU64,
}

impl Blobs {
    /// The same blobs, with each file fetched only once. `folder` must be this process's own.
    pub fn cached_in(self, folder: &Path) -> Result<Self, BlobError> {
        if self.store().objects().is_some_and(|objects| objects.is_local) {
            return Ok(self);
        }
        Ok(Self::new(Cached { far: self, near: ObjectBlobs::scratch(folder)?, bytes: AtomicU64::new(0) }))
    }
}

impl Cached {
    /// A copy that cannot be kept only costs another fetch.
    async fn keep(&self, blobs: Vec<(Digest, Bytes)>) {
        let bytes = blobs.iter().map(|(_, packed)| packed.len() as u64).sum();
        let keep = async {
            if self.bytes.fetch_add(bytes, Ordering::Relaxed) > MAX_BYTES {
                self.bytes.store(bytes, Ordering::Relaxed);
                self.near.clear().await?;
            }
            self.near.put_many(blobs).await
        };
        if let Err(error) = keep.await {
            tracing::debug!("cannot keep a copy of some files: {error}");
        }
    }
}

#[async_trait]
impl BlobStore for Cached {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        self.far.store().put(digest, packed).await
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        self.far.store().get(digest).await
    }

    async fn put_many(&self, blobs: Vec<(Digest, Bytes)>) -> Result<(), BlobError> {
        self.far.store().put_many(blobs.clone()).await?;
        self.keep(blobs).await;
        Ok(())
    }

    async fn get_many(&self, digests: &[Digest]) -> Result<Vec<Bytes>, BlobError> {
        let near = self.near.find_many(digests).await?;
        let lacking = digests.iter().zip(&near).filter(|(_, found)| found.is_none());
        let lacking: Vec<_> = lacking.map(|(digest, _)| *digest).collect();

        let mut fetched = Vec::new();
        if !lacking.is_empty() {
            fetched = self.far.store().get_many(&lacking).await?;
            self.keep(lacking.into_iter().zip(fetched.clone()).collect()).await;
        }
        let mut fetched = fetched.into_iter();
        Ok(near.into_iter().filter_map(|found| found.or_else(|| fetched.next())).collect())
    }

    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        self.far.store().missing(digests).await
    }

    async fn flush(&self) -> Result<(), BlobError> {
        self.far.store().flush().await
    }
}
