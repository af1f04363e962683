//! Conversions between a layer of files and the supervisor's entries.

use loopyard_core::{Changes, Invalid, Node, TreePath};

use crate::supervisor::messages::{BATCH_BYTES, Content, Entry};

/// A layer in batches, so that no side holds a second copy of all of it.
pub(crate) fn batches(changes: &Changes) -> impl Iterator<Item = Vec<Entry>> {
    let mut nodes = changes.0.iter().peekable();
    std::iter::from_fn(move || {
        nodes.peek()?;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some((path, node)) = nodes.next_if(|_| bytes < BATCH_BYTES) {
            bytes += node.as_ref().map_or(0, Node::bytes);
            batch.push((path.as_bytes().to_vec(), content_of(node.as_ref())));
        }
        Some(batch)
    })
}

fn content_of(node: Option<&Node>) -> Content {
    match node {
        Some(Node::File { mode, bytes }) => Content::File { mode: (*mode).into(), bytes: bytes.to_vec() },
        Some(Node::Link(target)) => Content::Link(target.to_vec()),
        Some(Node::Folder) => Content::Folder,
        None => Content::Deleted,
    }
}

/// What an entry puts at its path, if it does not delete it.
pub(crate) fn node(content: Content) -> Option<Node> {
    match content {
        Content::File { mode, bytes } => Some(Node::File { mode: mode as u32 & 0o777, bytes: bytes.into() }),
        Content::Link(target) => Some(Node::Link(target.into())),
        Content::Folder => Some(Node::Folder),
        Content::Deleted => None,
    }
}

/// The layer that some entries stand for.
pub(crate) fn layer(entries: Vec<Entry>) -> Result<Changes, Invalid> {
    let changes = entries.into_iter().map(|(path, content)| Ok((TreePath::new(path)?, node(content))));
    changes.collect::<Result<_, _>>().map(Changes)
}
