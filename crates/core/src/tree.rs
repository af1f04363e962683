//! Files in memory, as exact bytes: a workspace, or the changes to one.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;

use crate::{Invalid, text};

/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;

/// A relative path that cannot leave its root. It need not be UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(Bytes);

impl TreePath {
    /// Checks a path whose parts are joined by `/`.
    pub fn new(path: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        let path = path.as_ref();
        if path.len() > MAX_PATH_BYTES {
            let start = text::shorten(&String::from_utf8_lossy(&path[..MAX_PATH_BYTES]), 60);
            return Err(Invalid(format!("the path `{start}` is longer than {MAX_PATH_BYTES} bytes")));
        }
        if path.contains(&0)
            || path.split(|byte| *byte == b'/').any(|part| matches!(part, b"" | b"." | b".."))
        {
            return Err(Invalid(format!("`{}` is not a plain relative path", String::from_utf8_lossy(path))));
        }
        Ok(Self(Bytes::copy_from_slice(path)))
    }

    /// The path's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its parts, from the root down.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/')
    }

    /// Its last part.
    pub fn name(&self) -> &[u8] {
        self.parts().next_back().unwrap_or_default()
    }

    /// The folders that hold it, from the root down.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        let slashes = self.0.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        slashes.map(|(end, _)| Self(self.0.slice(..end)))
    }

    /// Whether it is one of the caches that merely running Python or pytest leaves behind.
    pub fn is_cache(&self) -> bool {
        self.parts().any(|part| matches!(part, b"__pycache__" | b".pytest_cache"))
    }

    /// The range of keys that holds every path below this one. `0` is the byte after `/`.
    fn descendants(&self) -> std::ops::Range<Self> {
        let with = |byte: u8| Self([&self.0[..], &[byte]].concat().into());
        with(b'/')..with(b'0')
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", self.0.escape_ascii())
    }
}

/// What stands at a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node {
    /// A regular file.
    File {
        /// Its permission bits.
        mode: u32,
        /// Its content.
        bytes: Bytes,
    },
    /// A symbolic link to this target. It is never followed.
    Link(Bytes),
    /// A folder.
    Folder,
}

impl Node {
    /// A file that is not executable.
    pub fn file(bytes: impl Into<Bytes>) -> Self {
        Self::File { mode: 0o644, bytes: bytes.into() }
    }

    /// A file with only the two modes that git keeps, so that a task's hash does not depend on a umask.
    pub fn portable_file(mode: u32, bytes: impl Into<Bytes>) -> Self {
        Self::File { mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 }, bytes: bytes.into() }
    }

    /// The bytes of its content or its target.
    pub fn bytes(&self) -> usize {
        match self {
            Self::File { bytes, .. } | Self::Link(bytes) => bytes.len(),
            Self::Folder => 0,
        }
    }

    /// The content, if this is a file.
    pub fn content(&self) -> Option<&Bytes> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            Self::Link(_) | Self::Folder => None,
        }
    }
}

/// A layer: paths to write, and (`None`) paths to delete with all that is below them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes(pub BTreeMap<TreePath, Option<Node>>);

/// A folder and all that is in it. Every path's ancestors are in it too, as folders.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tree(BTreeMap<TreePath, Node>);

impl Tree {
    /// The most paths in a task's folder or a workspace. The largest repositories have a fifth as many.
    pub const MAX_PATHS: usize = 2_000_000;

    /// How many files, links and folders it holds.
    pub fn paths(&self) -> usize {
        self.0.len()
    }

    /// What stands at a path.
    pub fn get(&self, path: &TreePath) -> Option<&Node> {
        self.0.get(path)
    }

    /// Every path, with each folder before its content.
    pub fn iter(&self) -> impl Iterator<Item = (&TreePath, &Node)> {
        self.0.iter()
    }

    /// How many bytes its files, links and paths hold.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(path, node)| path.0.len() + node.bytes()).sum()
    }

    /// Puts a node at a path, replacing whatever is in its way, and following no link.
    pub fn insert(&mut self, path: TreePath, node: Node) {
        for folder in path.ancestors().rev() {
            if self.0.insert(folder, Node::Folder) == Some(Node::Folder) {
                break;
            }
        }
        if node != Node::Folder && self.0.get(&path) == Some(&Node::Folder) {
            self.remove(&path);
        }
        self.0.insert(path, node);
    }

    /// Deletes a path, with all that is below it.
    pub fn remove(&mut self, path: &TreePath) {
        if self.0.remove(path) == Some(Node::Folder) {
            self.0.extract_if(path.descendants(), |_, _| true).for_each(drop);
        }
    }

    /// Deletes every path that meets a condition, with all that is below it.
    pub fn remove_where(&mut self, condition: impl Fn(&TreePath) -> bool) {
        let doomed: Vec<_> = self.0.keys().filter(|path| condition(path)).cloned().collect();
        for path in &doomed {
            self.remove(path);
        }
    }

    /// Lays changes on top.
    pub fn apply(&mut self, changes: &Changes) {
        for (path, node) in &changes.0 {
            match node {
                Some(node) => self.insert(path.clone(), node.clone()),
                None => self.remove(path),
            }
        }
    }

    /// The changes that turn this tree into another.
    pub fn changes_to(&self, other: &Self) -> Changes {
        let deleted = self.0.keys().filter(|path| other.get(path).is_none()).map(|path| (path.clone(), None));
        let written = other.iter().filter(|(path, node)| self.get(path) != Some(node));
        Changes(deleted.chain(written.map(|(path, node)| (path.clone(), Some(node.clone())))).collect())
    }

    /// The changes that build this tree from nothing.
    pub fn to_changes(&self) -> Changes {
        Self::default().changes_to(self)
    }
}

impl FromIterator<(TreePath, Node)> for Tree {
    fn from_iter<I: IntoIterator<Item = (TreePath, Node)>>(nodes: I) -> Self {
        let mut tree = Self::default();
        for (path, node) in nodes {
            tree.insert(path, node);
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn trees() -> impl Strategy<Value = Tree> {
        let long = [b'x'; 120].as_slice();
        let part = prop::sample::select(vec![b"a".as_slice(), b"b", b"a.b", b"a0", b"\xe9 \n", long]);
        let path =
            prop::collection::vec(part, 1..4).prop_map(|parts| TreePath::new(parts.join(&b'/')).unwrap());
        let node = prop_oneof![
            Just(Node::Folder),
            "[a./\n]{1,150}".prop_map(|target| Node::Link(target.into())),
            (0..0o1000_u32, any::<Vec<u8>>())
                .prop_map(|(mode, bytes)| Node::File { mode, bytes: bytes.into() }),
        ];
        prop::collection::vec((path, node), 0..12).prop_map(Tree::from_iter)
    }

    proptest! {
        #[test]
        fn stored_changes_turn_one_tree_into_the_other(mut before in trees(), after in trees()) {
            let stored = before.changes_to(&after).to_tar().unwrap();

            before.apply(&Changes::from_tar(&stored.into()).unwrap());

            prop_assert_eq!(before, after);
        }
    }

    #[test]
    fn a_path_cannot_leave_its_root() {
        for path in ["", "/etc/passwd", "../up", "a/../../up", "a//b", "a/", "a\0b"] {
            assert!(TreePath::new(path).is_err(), "{path:?}");
        }
    }
}
