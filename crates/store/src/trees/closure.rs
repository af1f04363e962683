//! Finds all the blobs that some trees are made of: to copy them, to see that they are there, or to keep them from `gc`.

use std::collections::HashSet;

use loopyard_core::{Digest, Node, StoredChanges};

use super::{BATCH_BYTES, BATCH_FILES, index::Index};
use crate::{BlobError, Blobs};

/// A page's length is not known before it is read. This is a generous guess, in bytes.
const PAGE_BYTES: u64 = 16 << 10;

/// The blobs that have been reached so far. What trees share is read only once.
#[derive(Default)]
pub struct Closure {
    /// Their digests.
    pub reached: HashSet<Digest>,
    /// The blobs whose parts have been reached too. A file may have the very content of such a blob.
    expanded: HashSet<Digest>,
}

impl Closure {
    /// Adds a blob of any kind. Returns the pages, files and chunks that it names and that are new, with their lengths.
    pub async fn add(&mut self, blobs: &Blobs, root: Digest) -> Result<Vec<(Digest, u64)>, BlobError> {
        self.reached.insert(root);
        if !self.expanded.insert(root) {
            return Ok(Vec::new());
        }
        let Some(Index { changes, mut pages }) = Index::read(root, &blobs.get(root).await?)? else {
            return Ok(Vec::new());
        };
        pages.retain(|page| self.expanded.insert(*page));

        let mut parts: Vec<_> = pages.iter().map(|page| (*page, PAGE_BYTES)).collect();
        for page in blobs.read_pages(&pages).await?.iter().chain([&changes]) {
            self.add_files(blobs, page, &mut parts).await?;
        }
        parts.retain(|(digest, _)| self.reached.insert(*digest));
        Ok(parts)
    }

    async fn add_files(
        &mut self,
        blobs: &Blobs,
        page: &StoredChanges,
        parts: &mut Vec<(Digest, u64)>,
    ) -> Result<(), BlobError> {
        // An empty file needs no blob.
        for file in page.0.values().flatten().filter_map(Node::content).filter(|file| file.size > 0) {
            if !file.is_chunked() {
                parts.push((file.digest, file.size));
            } else if self.expanded.insert(file.digest) {
                parts.push((file.digest, PAGE_BYTES));
                parts.extend(blobs.chunks_of(file).await?);
            }
        }
        Ok(())
    }

    /// Fails unless a blob is stored with all its parts, which `gc` then leaves for its grace period.
    /// After a failure, nothing that was reached counts as stored.
    pub async fn require(&mut self, blobs: &Blobs, root: Digest) -> Result<(), BlobError> {
        if self.expanded.contains(&root) {
            return Ok(());
        }
        let look = async {
            let parts = self.add(blobs, root).await?;
            let digests: Vec<_> = parts.into_iter().map(|(digest, _)| digest).chain([root]).collect();
            blobs
                .store()
                .missing(&digests)
                .await?
                .first()
                .map_or(Ok(()), |lost| Err(BlobError::Missing(*lost)))
        };
        look.await.inspect_err(|_| *self = Self::default())
    }
}

impl Blobs {
    /// Fails unless these blobs are stored with all their parts.
    pub async fn require(&self, roots: impl IntoIterator<Item = Digest>) -> Result<(), BlobError> {
        let mut closure = Closure::default();
        for root in roots.into_iter().collect::<Vec<_>>() {
            closure.require(self, root).await?;
        }
        Ok(())
    }

    /// Copies to another store what it lacks of these blobs and their parts. One that it has need not be here.
    pub async fn copy_to(&self, other: &Self, roots: &[Digest]) -> Result<(), BlobError> {
        let absent: HashSet<_> = self.store().missing(roots).await?.into_iter().collect();
        let mut closure = Closure::default();
        for root in roots.iter().filter(|root| !absent.contains(*root)) {
            let parts = closure.add(self, *root).await?;
            self.copy_parts(other, parts).await?;
        }
        for root in other.store().missing(roots).await? {
            other.store().put(root, self.store().get(root).await?).await?;
        }
        Ok(())
    }

    async fn copy_parts(&self, other: &Self, mut parts: Vec<(Digest, u64)>) -> Result<(), BlobError> {
        if parts.is_empty() {
            return Ok(());
        }
        let digests: Vec<_> = parts.iter().map(|(digest, _)| *digest).collect();
        let lacking: HashSet<_> = other.store().missing(&digests).await?.into_iter().collect();
        parts.retain(|(digest, _)| lacking.contains(digest));

        let mut parts = parts.into_iter().peekable();
        while parts.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some((digest, size)) =
                parts.next_if(|_| bytes < BATCH_BYTES && batch.len() < BATCH_FILES)
            {
                batch.push(digest);
                bytes += size;
            }
            let packed = self.store().get_many(&batch).await?;
            other.store().put_many(batch.into_iter().zip(packed).collect()).await?;
        }
        Ok(())
    }
}
