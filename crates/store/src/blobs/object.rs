//! Blobs in an object store: a folder, or memory.

use std::{fmt::Display, path::Path};

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_core::Digest;
use object_store::{ObjectStore, ObjectStoreExt, local::LocalFileSystem, memory::InMemory};

use super::{BlobError, BlobStore};

/// Blobs under `AB/ABCD….zst`, where the name is the digest.
pub struct ObjectBlobs(Box<dyn ObjectStore>);

impl ObjectBlobs {
    /// Blobs in a folder, which is made if need be. Each is synced to disk before it is acknowledged.
    pub fn folder(path: &Path) -> Result<Self, BlobError> {
        let failed = |error: &dyn Display| BlobError::Unavailable(format!("{}: {error}", path.display()));
        std::fs::create_dir_all(path).map_err(|error| failed(&error))?;
        let store = LocalFileSystem::new_with_prefix(path).map_err(|error| failed(&error))?;
        Ok(Self(Box::new(store.with_fsync(true))))
    }

    /// Blobs that last as long as the process, for commands that store nothing.
    pub fn memory() -> Self {
        Self(Box::new(InMemory::new()))
    }
}

fn location(digest: Digest) -> object_store::path::Path {
    format!("{digest:.2}/{digest}.zst").into()
}

fn failure(digest: Digest, error: object_store::Error) -> BlobError {
    match error {
        object_store::Error::NotFound { .. } => BlobError::Missing(digest),
        other => BlobError::Unavailable(other.to_string()),
    }
}

#[async_trait]
impl BlobStore for ObjectBlobs {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        // Reading a blob back is cheaper than syncing it again, and one that was damaged is replaced.
        if self.get(digest).await.is_ok_and(|stored| stored == packed) {
            return Ok(());
        }
        self.0.put(&location(digest), packed.into()).await.map(drop).map_err(|error| failure(digest, error))
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        let read = async { self.0.get(&location(digest)).await?.bytes().await };
        read.await.map_err(|error| failure(digest, error))
    }

    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        let mut missing = Vec::new();
        for &digest in digests {
            match self.0.head(&location(digest)).await {
                Ok(_) => {}
                Err(object_store::Error::NotFound { .. }) => missing.push(digest),
                Err(error) => return Err(failure(digest, error)),
            }
        }
        Ok(missing)
    }
}
