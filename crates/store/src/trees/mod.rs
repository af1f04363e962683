//! Trees and layers as blobs.
//!
//! A small layer is one tar archive. A larger one is an index, and each of its files is a blob of its own, so a
//! file is stored and sent once however many trees have it.

mod closure;
mod diff;
mod index;
mod reader;
mod writer;

use bytes::Bytes;
use loopyard_core::{
    ArchiveWriter, Changes, Digest, Hasher, Node, StoredChanges, StoredFile, StoredTree, Tree, TreeId,
};

use self::index::Index;
pub use self::{closure::Closure, reader::TreeReader, writer::TreeWriter};
use crate::{BlobError, Blobs};
pub use diff::{Diff, share_of_changes};

/// The largest layer that is one archive, in bytes. Compressed, that takes no more disk than its files would alone.
const SMALL_LAYER_BYTES: u64 = 32 << 10;

/// How much content is moved at once, in bytes and in files.
const BATCH_BYTES: u64 = 2 << 20;
const BATCH_FILES: usize = 2048;

fn is_small(changes: &StoredChanges) -> bool {
    let sizes = changes
        .0
        .iter()
        .map(|(path, node)| path.as_bytes().len() as u64 + node.as_ref().map_or(0, Node::size));
    sizes.sum::<u64>() <= SMALL_LAYER_BYTES
}

impl Blobs {
    /// Stores a layer, and any of its files that are held in memory.
    pub async fn store_layer(&self, changes: &StoredChanges) -> Result<Digest, BlobError> {
        if is_small(changes) {
            return self.put(self.load_layer(changes).await?.to_tar()).await;
        }

        let mut writer = TreeWriter::new(self);
        for file in changes.0.values().flatten().filter_map(Node::content) {
            writer.add_held(file).await?;
        }
        let (root, pages) = index::encode(changes);
        for page in pages {
            writer.add_blob(Digest::of(&page), page).await?;
        }
        writer.finish().await?;
        self.put(root).await
    }

    /// Stores a whole tree, as one layer.
    pub async fn store_tree(&self, tree: &StoredTree) -> Result<Digest, BlobError> {
        self.store_layer(&tree.to_changes()).await
    }

    /// Stores a layer of a task, and takes its hash.
    pub async fn identify(&self, changes: &StoredChanges) -> Result<TreeId, BlobError> {
        let blob = self.store_layer(changes).await?;
        if is_small(changes) {
            return Ok(TreeId::archive(blob));
        }
        Ok(TreeId { hash: self.archive(changes, |_| Ok(())).await?, blob })
    }

    /// Hands a layer to `write` as one archive, piece by piece, and returns that archive's digest.
    pub async fn archive(
        &self,
        changes: &StoredChanges,
        mut write: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<Digest, BlobError> {
        let (mut archive, mut hasher) = (ArchiveWriter::default(), Hasher::default());
        let mut pass_on = |bytes: Vec<u8>| {
            hasher.update(&bytes);
            write(&bytes).map_err(|error| BlobError::Unavailable(error.to_string()))
        };

        let mut reader = TreeReader::new(self, changes);
        while let Some(pieces) = reader.next().await? {
            for piece in pieces {
                if piece.offset == 0 {
                    archive.begin(&piece.path, changes.0[&piece.path].as_ref());
                }
                archive.write(piece.node.as_ref().and_then(Node::content).map_or(&[], |chunk| chunk));
            }
            pass_on(archive.take())?;
        }
        pass_on(archive.finish())?;
        Ok(hasher.finish())
    }

    /// Reads a layer's paths, and leaves its files where they are.
    pub async fn open_layer(&self, digest: Digest) -> Result<StoredChanges, BlobError> {
        let blob = self.get(digest).await?;
        let Some(Index { mut changes, pages }) = Index::read(digest, &blob)? else {
            let changes =
                Changes::from_tar(&blob).map_err(|error| BlobError::Damaged(digest, error.to_string()))?;
            return Ok((&changes).into());
        };
        for page in self.read_pages(&pages).await? {
            changes.0.extend(page.0);
        }
        Ok(changes)
    }

    /// The tree that these layers make, from the bottom up.
    pub async fn open_tree(&self, layers: impl IntoIterator<Item = Digest>) -> Result<StoredTree, BlobError> {
        let mut tree = StoredTree::default();
        for layer in layers.into_iter().collect::<Vec<_>>() {
            tree.apply(&self.open_layer(layer).await?);
        }
        Ok(tree)
    }

    async fn read_pages(&self, pages: &[Digest]) -> Result<Vec<StoredChanges>, BlobError> {
        let mut read = Vec::new();
        for batch in pages.chunks(BATCH_FILES) {
            for (digest, page) in batch.iter().zip(self.get_many(batch).await?) {
                let page = Index::read(*digest, &page)?;
                read.push(
                    page.ok_or_else(|| BlobError::Damaged(*digest, "it is no page of an index".into()))?
                        .changes,
                );
            }
        }
        Ok(read)
    }

    /// A layer with all its files in memory.
    async fn load_layer(&self, changes: &StoredChanges) -> Result<Changes, BlobError> {
        let mut chunks = std::collections::BTreeMap::<_, Vec<Bytes>>::new();
        let mut reader = TreeReader::new(self, changes);
        while let Some(pieces) = reader.next().await? {
            for piece in pieces {
                chunks
                    .entry(piece.path)
                    .or_default()
                    .extend(piece.node.as_ref().and_then(Node::content).cloned());
            }
        }

        let loaded = chunks.into_iter().map(|(path, chunks)| {
            let content = |_: &StoredFile| match &chunks[..] {
                [only] => only.clone(),
                several => several.concat().into(),
            };
            let node = changes.0[&path].as_ref().map(|node| node.map(content));
            (path, node)
        });
        Ok(Changes(loaded.collect()))
    }

    /// A tree with all its files in memory. [`Tree::only`] keeps that small.
    pub async fn load(&self, tree: &StoredTree) -> Result<Tree, BlobError> {
        let loaded = self.load_layer(&tree.to_changes()).await?;
        Ok(loaded.0.into_iter().filter_map(|(path, node)| Some((path, node?))).collect())
    }

    /// The tree that these layers make, with all its files in memory.
    pub async fn get_tree(&self, layers: impl IntoIterator<Item = Digest>) -> Result<Tree, BlobError> {
        self.load(&self.open_tree(layers).await?).await
    }

    /// Stores a tree that is in memory as one archive, whatever its size. It is for what is only ever read whole.
    pub async fn put_tree(&self, tree: &Tree) -> Result<Digest, BlobError> {
        self.put(tree.to_changes().to_tar()).await
    }
}
