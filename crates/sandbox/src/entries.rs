//! Conversions between the pieces of a layer and the supervisor's entries.

use std::time::Duration;

use loopyard_core::{Node, Piece, TreePath};

use crate::supervisor::messages::{Content, Entry};

/// The entry that lays a piece down. A file is dated so long ago.
pub(crate) fn entry(Piece { path, node, offset }: Piece, age: Duration) -> Entry {
    let content = match node {
        Some(Node::File { mode, content }) => {
            Content::File { mode: mode.into(), age_seconds: age.as_secs(), offset, bytes: content.into() }
        }
        Some(Node::Link(target)) => Content::Link(target.into()),
        Some(Node::Folder) => Content::Folder,
        None => Content::Deleted,
    };
    (path.as_bytes().to_vec(), content)
}

/// The piece that an entry's content stands for.
pub(crate) fn piece(path: TreePath, content: Content) -> Piece {
    let (node, offset) = match content {
        Content::File { mode, offset, bytes, .. } => {
            (Some(Node::File { mode: mode as u32 & 0o777, content: bytes.into() }), offset)
        }
        Content::Link(target) => (Some(Node::Link(target.into())), 0),
        Content::Folder => (Some(Node::Folder), 0),
        Content::Deleted => (None, 0),
    };
    Piece { path, node, offset }
}
