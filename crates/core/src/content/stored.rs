//! Trees whose files stay in the blob store, so that only their paths take memory.

use std::{fmt, str::FromStr};

use bytes::Bytes;

use crate::{Changes, Digest, FileContent, Hasher, Invalid, Node, Tree, TreePath};

/// The longest file that is searched as text, and how much is searched at once, in bytes.
const MAX_TEXT_BYTES: u64 = 64 << 20;
const BATCH_BYTES: u64 = 4 << 20;

/// A tree that names its files' content.
pub type StoredTree = Tree<StoredFile>;

/// A layer that names its files' content.
pub type StoredChanges = Changes<StoredFile>;

/// What stands at a path of either.
pub type StoredNode = Node<StoredFile>;

/// The content of a file, by name.
#[derive(Debug, Clone)]
pub struct StoredFile {
    /// The blob of the content. For a file of several chunks, the blob that lists their digests.
    pub digest: Digest,
    /// The content's length.
    pub size: u64,
    /// The content itself, if it is in memory. It may then have no blob yet.
    pub held: Option<Bytes>,
}

impl StoredFile {
    /// A longer file is stored and sent in chunks of this many bytes. It is part of the stored format.
    pub const CHUNK_BYTES: usize = 1 << 20;

    /// Whether its blob is a list of chunks.
    pub fn is_chunked(&self) -> bool {
        self.size > Self::CHUNK_BYTES as u64
    }

    /// The content of the blob that lists these chunks.
    pub fn chunk_list(chunks: impl IntoIterator<Item = Digest>) -> Bytes {
        chunks.into_iter().flat_map(Digest::bytes).collect()
    }
}

impl PartialEq for StoredFile {
    fn eq(&self, other: &Self) -> bool {
        (self.digest, self.size) == (other.digest, other.size)
    }
}

impl Eq for StoredFile {}

impl From<Bytes> for StoredFile {
    fn from(content: Bytes) -> Self {
        let digest = if content.len() > Self::CHUNK_BYTES {
            Digest::of(Self::chunk_list(content.chunks(Self::CHUNK_BYTES).map(Digest::of)))
        } else {
            Digest::of(&content)
        };
        Self { digest, size: content.len() as u64, held: Some(content) }
    }
}

impl FileContent for StoredFile {
    fn size(&self) -> u64 {
        self.size
    }
}

impl StoredChanges {
    /// A hash that equal layers share. It names no blob.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (path, node) in &self.0 {
            let described = match node {
                Some(Node::File { mode, content }) => {
                    format!("file {mode} {} {}", content.size, content.digest)
                }
                Some(Node::Link(target)) => format!("link {}", Digest::of(target)),
                Some(Node::Folder) => "folder".into(),
                None => "nothing".into(),
            };
            hasher.update([path.as_bytes(), b"\0", described.as_bytes(), b"\0"].concat());
        }
        hasher.finish()
    }
}

impl From<&Node> for StoredNode {
    fn from(node: &Node) -> Self {
        node.map(|content| content.clone().into())
    }
}

impl From<&Changes> for StoredChanges {
    fn from(changes: &Changes) -> Self {
        Self(changes.0.iter().map(|(path, node)| (path.clone(), node.as_ref().map(Into::into))).collect())
    }
}

impl From<&Tree> for StoredTree {
    fn from(tree: &Tree) -> Self {
        tree.iter().map(|(path, node)| (path.clone(), node.into())).collect()
    }
}

impl StoredTree {
    /// A digest of its paths and their content, which takes no file to be read. It is never stored.
    pub fn fingerprint(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (path, node) in self.iter() {
            let (mode, content) = match node {
                Node::File { mode, content } => (*mode, content.digest),
                Node::Link(target) => (u32::MAX, Digest::of(target)),
                Node::Folder => (u32::MAX, Digest::from([0; 32])),
            };
            [path.as_bytes(), &[0], &mode.to_be_bytes(), &content.bytes()]
                .iter()
                .for_each(|it| hasher.update(it));
        }
        hasher.finish()
    }

    /// Its files in order, in groups that fit in memory, for searching. One too large to be text is left out.
    pub fn batches(&self) -> impl Iterator<Item = Self> {
        let mut files = self
            .iter()
            .filter(|(_, node)| node.content().is_some_and(|it| it.size <= MAX_TEXT_BYTES))
            .peekable();
        std::iter::from_fn(move || {
            files.peek()?;
            let (mut batch, mut bytes) = (Self::default(), 0);
            while let Some((path, node)) = files.next_if(|_| bytes < BATCH_BYTES) {
                bytes += node.size();
                batch.insert(path.clone(), node.clone());
            }
            Some(batch)
        })
    }
}

/// One item of a layer that is being streamed: a path with at most one chunk of its content.
#[derive(Debug, Clone, PartialEq)]
pub struct Piece {
    /// The path.
    pub path: TreePath,
    /// What stands there, or `None` if it is deleted.
    pub node: Option<Node>,
    /// Where in its file the chunk starts. Above zero, it continues the piece before.
    pub offset: u64,
}

/// How a task names one of its trees or layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TreeId {
    /// The digest of it as one archive. Keys are made of this, so they do not depend on how it is stored.
    pub hash: Digest,
    /// The blob that holds it: that archive, or an index of its files.
    pub blob: Digest,
}

impl TreeId {
    /// The id of a tree that is stored as one archive.
    pub fn archive(blob: Digest) -> Self {
        Self { hash: blob, blob }
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.hash == self.blob {
            return self.blob.fmt(formatter);
        }
        write!(formatter, "{}:{}", self.hash, self.blob)
    }
}

impl FromStr for TreeId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (hash, blob) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { hash: hash.parse()?, blob: blob.parse()? })
    }
}

serde_as_text!(TreeId);
