//! Streams a layer's files out of the store, a bounded batch at a time.

use std::collections::{VecDeque, btree_map};

use bytes::Bytes;
use loopyard_core::{Digest, Node, Piece, StoredChanges, StoredFile, StoredNode, TreePath};

use super::{BATCH_BYTES, BATCH_FILES};
use crate::{BlobError, Blobs};

/// Reads a layer in the order of its paths.
pub struct TreeReader<'a> {
    blobs: &'a Blobs,
    entries: btree_map::Iter<'a, TreePath, Option<StoredNode>>,
    /// The pieces of the latest entry that no batch has had yet.
    waiting: VecDeque<Planned>,
}

/// A piece, with the blob and the length of its chunk if that must be fetched.
type Planned = (Piece, Option<(Digest, u64)>);

impl<'a> TreeReader<'a> {
    /// A reader at the start of a layer.
    pub fn new(blobs: &'a Blobs, changes: &'a StoredChanges) -> Self {
        Self { blobs, entries: changes.0.iter(), waiting: VecDeque::new() }
    }

    /// The next pieces, unless all have been read.
    pub async fn next(&mut self) -> Result<Option<Vec<Piece>>, BlobError> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && batch.len() < BATCH_FILES {
            if self.waiting.is_empty() {
                let Some((path, node)) = self.entries.next() else { break };
                self.plan(path, node.as_ref()).await?;
            }
            let Some((piece, wanted)) = self.waiting.pop_front() else { break };
            bytes += wanted.map_or(piece.node.as_ref().map_or(0, Node::size), |(_, size)| size);
            batch.push((piece, wanted));
        }

        let digests: Vec<_> = batch.iter().filter_map(|(_, wanted)| Some(wanted.as_ref()?.0)).collect();
        let mut chunks = self.blobs.get_many(&digests).await?.into_iter();
        for (piece, wanted) in &mut batch {
            if let (Some(Node::File { content, .. }), Some((digest, size))) = (&mut piece.node, *wanted) {
                let chunk = chunks.next().filter(|chunk| chunk.len() as u64 == size);
                *content = chunk
                    .ok_or_else(|| BlobError::Damaged(digest, "its tree gives another length".into()))?;
            }
        }
        Ok((!batch.is_empty()).then(|| batch.into_iter().map(|(piece, _)| piece).collect()))
    }

    async fn plan(&mut self, path: &TreePath, node: Option<&StoredNode>) -> Result<(), BlobError> {
        let piece = |offset, chunk: Bytes| Piece {
            path: path.clone(),
            node: node.map(|it| it.map(|_| chunk)),
            offset,
        };
        match node.and_then(Node::content) {
            None | Some(StoredFile { size: 0, .. }) => self.waiting.push_back((piece(0, Bytes::new()), None)),
            Some(StoredFile { held: Some(content), .. }) => {
                let offsets = (0..).step_by(StoredFile::CHUNK_BYTES);
                let chunks = offsets.zip(content.chunks(StoredFile::CHUNK_BYTES));
                self.waiting
                    .extend(chunks.map(|(offset, chunk)| (piece(offset, content.slice_ref(chunk)), None)));
            }
            Some(file) => {
                let offsets = (0..).step_by(StoredFile::CHUNK_BYTES);
                let chunks = offsets.zip(self.blobs.chunks_of(file).await?);
                self.waiting.extend(chunks.map(|(offset, chunk)| (piece(offset, Bytes::new()), Some(chunk))));
            }
        }
        Ok(())
    }
}

impl Blobs {
    /// The blob and the length of each chunk of a stored file.
    pub(super) async fn chunks_of(&self, file: &StoredFile) -> Result<Vec<(Digest, u64)>, BlobError> {
        if !file.is_chunked() {
            return Ok(vec![(file.digest, file.size)]);
        }
        let chunk_bytes = StoredFile::CHUNK_BYTES as u64;
        let list = self.get(file.digest).await?;
        let (digests, rest) = list.as_chunks::<32>();
        if !rest.is_empty() || digests.len() as u64 != file.size.div_ceil(chunk_bytes) {
            return Err(BlobError::Damaged(file.digest, "it does not list its file's chunks".into()));
        }
        let sizes = (0..).map(|index| chunk_bytes.min(file.size - index * chunk_bytes));
        Ok(digests.iter().copied().map(Digest::from).zip(sizes).collect())
    }
}
