//! Blobs in an object store: a folder, a cloud's bucket, or memory.

use std::{fmt::Display, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use loopyard_core::Digest;
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, local::LocalFileSystem, memory::InMemory, path::Path as Key,
    signer::Signer,
};
use tokio::sync::Mutex;

use super::{BlobError, BlobStore, unavailable};
use crate::blobs::{
    buckets::{self, Bucket, Cloud},
    pack_index::{LIST_LIFETIME, PackIndex},
};

/// A blob that is used again, and is older than this, gets a mark that keeps `gc` from it.
pub(super) const FRESH: Duration = Duration::from_secs(3600);

/// The folder of those marks.
pub(super) const MARKS: &str = "used";

/// How many requests one call has under way.
pub(super) const AT_ONCE: usize = 16;

/// So many small blobs that come together make a pack. Every reader loads each pack's list, so packs should be few.
pub(super) const LEAST_PACK_BLOBS: usize = 16;

/// Blobs under `AB/ABCD….zst`, where the name is the digest, or in [packs](super::packs).
pub struct ObjectBlobs {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) signer: Option<(Cloud, Arc<dyn Signer>)>,
    pub(super) packs: Mutex<PackIndex>,
    /// Held while the packs are listed. That takes seconds in a large bucket, so the index stays open meanwhile.
    pub(super) listing: Mutex<()>,
    /// Whether it is on this machine.
    pub(super) is_local: bool,
}

impl ObjectBlobs {
    fn local(objects: impl ObjectStore) -> Self {
        Self {
            objects: Arc::new(objects),
            signer: None,
            packs: Mutex::default(),
            listing: Mutex::default(),
            is_local: true,
        }
    }

    /// How many requests are made at once. On a disk each takes a thread, and each thread keeps memory of its own.
    pub(super) fn at_once(&self) -> usize {
        if self.is_local { 1 } else { AT_ONCE }
    }

    /// Blobs in a folder, which is made if need be. Each is synced to disk before it is acknowledged.
    pub fn folder(path: &Path) -> Result<Self, BlobError> {
        Self::on_disk(path, true)
    }

    /// Blobs in a folder that need not outlive this process.
    pub(super) fn scratch(path: &Path) -> Result<Self, BlobError> {
        Self::on_disk(path, false)
    }

    fn on_disk(path: &Path, syncs: bool) -> Result<Self, BlobError> {
        let failed = |error: &dyn Display| BlobError::Unavailable(format!("{}: {error}", path.display()));
        std::fs::create_dir_all(path).map_err(|error| failed(&error))?;
        let store = LocalFileSystem::new_with_prefix(path).map_err(|error| failed(&error))?;
        Ok(Self::local(store.with_fsync(syncs)))
    }

    /// Blobs at `s3://`, `gs://` or `az://BUCKET/PREFIX`, reached as that cloud's usual ones among these variables say.
    pub fn in_bucket(
        address: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, BlobError> {
        let Bucket { objects, signer } = buckets::open(address, &Vec::from_iter(variables))?;
        Ok(Self { objects, signer, packs: Mutex::default(), listing: Mutex::default(), is_local: false })
    }

    /// Blobs that last as long as the process, for commands that store nothing.
    pub fn memory() -> Self {
        Self::local(InMemory::new())
    }

    /// When an object was written, if it is there.
    pub(super) async fn written(&self, key: &Key) -> Result<Option<Timestamp>, BlobError> {
        match self.objects.head(key).await {
            Ok(object) => Ok(Some(time_of(&object))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }

    pub(super) async fn get_object(&self, key: &Key) -> Result<Option<Bytes>, BlobError> {
        match async { self.objects.get(key).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(unavailable),
        }
    }

    /// Each of these blobs that is stored alone, or in a pack that this process knows of.
    pub(super) async fn find_many(&self, digests: &[Digest]) -> Result<Vec<Option<Bytes>>, BlobError> {
        let packed = self.get_from_packs(digests).await?;
        let find = |(digest, packed): (Digest, Option<Bytes>)| async move {
            if packed.is_some() { Ok(packed) } else { self.get_object(&location(digest)).await }
        };
        let places: Vec<_> = digests.iter().copied().zip(packed).collect();
        stream::iter(places).map(find).buffered(self.at_once()).try_collect().await
    }

    /// Keeps from `gc` those of these blobs that are stored alone or in a known pack, and returns the rest.
    pub(super) async fn hold_many(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        let looks = stream::iter(self.hold_packs(digests).await?).map(|digest| async move {
            self.hold(digest, &location(digest)).await.map(|is_held| (!is_held).then_some(digest))
        });
        let found: Vec<_> = looks.buffered(self.at_once()).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Whether a blob or a pack is stored. If so, `gc` leaves it for its grace period, in which an event can name it.
    pub(super) async fn hold(&self, digest: Digest, key: &Key) -> Result<bool, BlobError> {
        let is_fresh = |at: Timestamp| at + FRESH > Timestamp::now();
        match self.written(key).await? {
            None => return Ok(false),
            Some(at) if is_fresh(at) => return Ok(true),
            Some(_) => {}
        }

        // This marks and then looks, and `gc` removes and then looks for a mark, so one sees the other.
        if !self.written(&mark(digest)).await?.is_some_and(is_fresh) {
            self.objects.put(&mark(digest), Bytes::new().into()).await.map_err(unavailable)?;
        }
        Ok(self.written(key).await?.is_some())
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

#[async_trait]
impl BlobStore for ObjectBlobs {
    async fn put(&self, digest: Digest, packed: Bytes) -> Result<(), BlobError> {
        // Reading a blob back is cheaper than syncing it again, and one that was damaged is replaced.
        let key = location(digest);
        let is_stored = self.get_object(&key).await.is_ok_and(|stored| stored.as_ref() == Some(&packed));
        if is_stored && self.hold(digest, &key).await? {
            return Ok(());
        }
        self.objects.put(&key, packed.into()).await.map(drop).map_err(unavailable)
    }

    async fn get(&self, digest: Digest) -> Result<Bytes, BlobError> {
        self.get_many(&[digest]).await?.pop().ok_or(BlobError::Missing(digest))
    }

    async fn put_many(&self, blobs: Vec<(Digest, Bytes)>) -> Result<(), BlobError> {
        if blobs.len() >= LEAST_PACK_BLOBS {
            return self.put_pack(&blobs).await;
        }
        let puts = stream::iter(blobs).map(|(digest, packed)| self.put(digest, packed));
        puts.buffer_unordered(self.at_once()).try_collect().await
    }

    async fn get_many(&self, digests: &[Digest]) -> Result<Vec<Bytes>, BlobError> {
        let mut found = self.find_many(digests).await?;
        if found.iter().any(Option::is_none) {
            self.list_packs().await?;
            found = self.find_many(digests).await?;
        }
        found.into_iter().zip(digests).map(|(blob, digest)| blob.ok_or(BlobError::Missing(*digest))).collect()
    }

    async fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, BlobError> {
        self.list_packs_if_older(LIST_LIFETIME).await?;
        self.hold_many(digests).await
    }

    fn objects(&self) -> Option<&ObjectBlobs> {
        Some(self)
    }
}
