//! Streams files into the store, sending only those that it lacks.

use std::collections::BTreeMap;

use bytes::Bytes;
use loopyard_core::{Digest, Node, Piece, StoredChanges, StoredFile, TreePath};

use super::{BATCH_BYTES, BATCH_FILES, SMALL_LAYER_BYTES};
use crate::{BlobError, Blobs, blobs::compress};

/// Fewer bytes than this are sent without first asking whether the store has them.
const UNASKED_BYTES: u64 = 64 << 10;

/// Takes in the pieces of a layer, and gives the layer that names them.
pub struct TreeWriter<'a> {
    blobs: &'a Blobs,
    changes: StoredChanges,
    /// The file that further pieces would continue.
    open: Option<OpenFile>,
    /// How many more bytes of files are held in memory, in case the layer turns out to be small.
    room: u64,
    /// Content that the store may already have.
    unasked: Batch,
    /// Compressed content that it lacks. This is gathered apart, so that what is new in a tree fills whole packs.
    unsent: Batch,
}

struct OpenFile {
    path: TreePath,
    mode: u32,
    size: u64,
    /// The digests of its chunks before the latest.
    earlier: Vec<Digest>,
    latest: Bytes,
}

#[derive(Default)]
struct Batch {
    blobs: BTreeMap<Digest, Bytes>,
    bytes: u64,
}

impl Batch {
    fn add(&mut self, digest: Digest, blob: Bytes) {
        self.bytes += blob.len() as u64;
        self.blobs.insert(digest, blob);
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES || self.blobs.len() >= BATCH_FILES
    }
}

impl<'a> TreeWriter<'a> {
    /// A writer of an empty layer.
    pub fn new(blobs: &'a Blobs) -> Self {
        Self {
            blobs,
            changes: StoredChanges::default(),
            open: None,
            room: SMALL_LAYER_BYTES,
            unasked: Batch::default(),
            unsent: Batch::default(),
        }
    }

    /// Adds a piece. Each chunk of a file but its last must be of [`StoredFile::CHUNK_BYTES`].
    pub async fn add(&mut self, Piece { path, node, offset }: Piece) -> Result<(), BlobError> {
        match node {
            Some(Node::File { content, .. }) if offset > 0 => {
                return self.extend(&path, offset, content).await;
            }
            Some(Node::File { mode, content }) => {
                self.close().await?;
                self.open = Some(OpenFile {
                    path,
                    mode,
                    size: content.len() as u64,
                    earlier: Vec::new(),
                    latest: content,
                });
            }
            other => {
                self.close().await?;
                self.changes.0.insert(path, other.as_ref().map(Into::into));
            }
        }
        Ok(())
    }

    async fn extend(&mut self, path: &TreePath, offset: u64, chunk: Bytes) -> Result<(), BlobError> {
        let follows = |file: &&mut OpenFile| {
            (&file.path, file.size, file.latest.len()) == (path, offset, StoredFile::CHUNK_BYTES)
        };
        let Some(file) = self.open.as_mut().filter(follows) else {
            return Err(BlobError::Unfit(format!("the pieces of `{path}` are out of order")));
        };
        if chunk.is_empty() {
            return Ok(());
        }
        file.size += chunk.len() as u64;
        let full = std::mem::replace(&mut file.latest, chunk);
        let digest = *file.earlier.push_mut(Digest::of(&full));
        self.add_blob(digest, full).await
    }

    async fn close(&mut self) -> Result<(), BlobError> {
        let Some(OpenFile { path, mode, size, earlier, latest }) = self.open.take() else { return Ok(()) };
        let mut content = StoredFile { digest: Digest::of(&latest), size, held: None };

        if let Some(room) = self.room.checked_sub(size) {
            self.room = room;
            content.held = Some(latest);
        } else {
            self.add_blob(content.digest, latest).await?;
        }
        if !earlier.is_empty() {
            let list = StoredFile::chunk_list(earlier.into_iter().chain([content.digest]));
            content.digest = Digest::of(&list);
            self.add_blob(content.digest, list).await?;
        }
        self.changes.0.insert(path, Some(Node::File { mode, content }));
        Ok(())
    }

    /// Stores a file's content, if that is held in memory.
    pub(super) async fn add_held(&mut self, file: &StoredFile) -> Result<(), BlobError> {
        let Some(content) = &file.held else { return Ok(()) };
        let mut digests = Vec::new();
        for chunk in content.chunks(StoredFile::CHUNK_BYTES) {
            self.add_blob(*digests.push_mut(Digest::of(chunk)), content.slice_ref(chunk)).await?;
        }
        if file.is_chunked() {
            self.add_blob(file.digest, StoredFile::chunk_list(digests)).await?;
        }
        Ok(())
    }

    pub(super) async fn add_blob(&mut self, digest: Digest, content: Bytes) -> Result<(), BlobError> {
        self.unasked.add(digest, content);
        if self.unasked.is_full() {
            self.ask().await?;
        }
        if self.unsent.is_full() {
            self.send().await?;
        }
        Ok(())
    }

    async fn ask(&mut self) -> Result<(), BlobError> {
        let Batch { mut blobs, bytes } = std::mem::take(&mut self.unasked);
        let mut digests: Vec<_> = blobs.keys().copied().collect();
        if bytes > UNASKED_BYTES {
            digests = self.blobs.store().missing(&digests).await?;
        }

        let lacking = digests.iter().filter_map(|digest| blobs.remove(digest)).collect();
        for (digest, packed) in digests.into_iter().zip(compress(lacking).await?) {
            self.unsent.add(digest, packed);
        }
        Ok(())
    }

    async fn send(&mut self) -> Result<(), BlobError> {
        let Batch { blobs, .. } = std::mem::take(&mut self.unsent);
        if blobs.is_empty() {
            return Ok(());
        }
        self.blobs.store().put_many(blobs.into_iter().collect()).await
    }

    /// Stores what is left, and returns the layer. That is not yet stored itself.
    pub async fn finish(mut self) -> Result<StoredChanges, BlobError> {
        self.close().await?;
        self.ask().await?;
        self.send().await?;
        Ok(self.changes)
    }
}
