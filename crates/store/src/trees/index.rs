//! The index of a layer: each path, with the digest of its file's content.
//!
//! A long index is cut into pages, at paths that are chosen by their own hash. Two versions of a repository are so cut
//! at the same places, and share each page in which no file differs.

use bytes::Bytes;
use loopyard_core::{Digest, Invalid, Node, StoredChanges, StoredFile, StoredNode, TreePath};
use prost::Message;

use crate::BlobError;

/// No archive starts so: its first name is not empty, and an empty archive is all zeros.
const MAGIC: &[u8] = b"\0index";

/// One path in so many ends a page, and no page has more entries than this. The first is part of the stored format
/// only in that another would share no page with older trees.
const USUAL_PAGE_ENTRIES: u8 = 64;
const MAX_PAGE_ENTRIES: usize = 200;

#[derive(Message)]
struct Page {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
    /// The digests of the pages that have the entries, if this is the root of a long index.
    #[prost(bytes = "vec", repeated, tag = "2")]
    pages: Vec<Vec<u8>>,
}

/// With a digest it is a file, with a target a link, and with neither a folder or a deletion.
#[derive(Message)]
struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "2")]
    digest: Option<Vec<u8>>,
    #[prost(uint64, tag = "3")]
    size: u64,
    #[prost(uint32, tag = "4")]
    mode: u32,
    #[prost(bytes = "vec", optional, tag = "5")]
    target: Option<Vec<u8>>,
    #[prost(bool, tag = "6")]
    is_deleted: bool,
}

/// One blob of an index.
pub(super) struct Index {
    pub(super) changes: StoredChanges,
    pub(super) pages: Vec<Digest>,
}

impl Index {
    /// Reads a blob, if it is one of an index.
    pub(super) fn read(name: Digest, blob: &[u8]) -> Result<Option<Self>, BlobError> {
        let Some(message) = blob.strip_prefix(MAGIC) else { return Ok(None) };
        let read = || {
            let Page { entries, pages } =
                Page::decode(message).map_err(|error| Invalid(error.to_string()))?;
            let changes = entries.into_iter().map(Entry::read).collect::<Result<_, _>>()?;
            let pages = pages.into_iter().map(digest).collect::<Result<_, _>>()?;
            Ok(Some(Self { changes: loopyard_core::Changes(changes), pages }))
        };
        read().map_err(|error: Invalid| BlobError::Damaged(name, error.0))
    }
}

fn digest(bytes: Vec<u8>) -> Result<Digest, Invalid> {
    <[u8; 32]>::try_from(bytes).map(Digest::from).map_err(|_| Invalid("a digest has the wrong length".into()))
}

impl Entry {
    fn new(path: &TreePath, node: Option<&StoredNode>) -> Self {
        let entry = Self { path: path.as_bytes().into(), is_deleted: node.is_none(), ..Self::default() };
        match node {
            Some(Node::File { mode, content }) => {
                Self { digest: Some(content.digest.bytes().into()), size: content.size, mode: *mode, ..entry }
            }
            Some(Node::Link(target)) => Self { target: Some(target.to_vec()), ..entry },
            Some(Node::Folder) | None => entry,
        }
    }

    fn read(self) -> Result<(TreePath, Option<StoredNode>), Invalid> {
        let node = match (self.digest, self.target) {
            (Some(name), _) => Node::File {
                mode: self.mode & 0o777,
                content: StoredFile { digest: digest(name)?, size: self.size, held: None },
            },
            (None, Some(target)) => Node::Link(target.into()),
            (None, None) => Node::Folder,
        };
        Ok((TreePath::new(self.path)?, (!self.is_deleted).then_some(node)))
    }
}

/// The root of a layer's index, and the pages that it names.
pub(super) fn encode(changes: &StoredChanges) -> (Vec<u8>, Vec<Bytes>) {
    let blob = |entries, pages| [MAGIC, &Page { entries, pages }.encode_to_vec()].concat();
    let mut entries = changes.0.iter().map(|(path, node)| Entry::new(path, node.as_ref())).peekable();
    if changes.0.len() <= MAX_PAGE_ENTRIES {
        return (blob(entries.collect(), Vec::new()), Vec::new());
    }

    let (mut pages, mut page) = (Vec::<Bytes>::new(), Vec::new());
    while let Some(entry) = entries.next() {
        let is_boundary = Digest::of(&entry.path).bytes()[0].is_multiple_of(USUAL_PAGE_ENTRIES);
        page.push(entry);
        if is_boundary || page.len() == MAX_PAGE_ENTRIES || entries.peek().is_none() {
            pages.push(blob(std::mem::take(&mut page), Vec::new()).into());
        }
    }
    (blob(Vec::new(), pages.iter().map(|page| Digest::of(page).bytes().into()).collect()), pages)
}
