//! Files as exact bytes: a workspace, or the changes to one.

use std::{collections::BTreeMap, ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path};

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

    /// The folder that holds it, unless that is the root.
    pub fn parent(&self) -> Option<Self> {
        self.ancestors().next_back()
    }

    /// Its ancestors, and then itself.
    pub fn lineage(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.ancestors().chain([self.clone()])
    }

    /// The path of something in a folder, or in the root.
    pub fn within(folder: Option<&Self>, name: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        match folder {
            Some(folder) => Self::new([folder.as_bytes(), name.as_ref()].join(&b'/')),
            None => Self::new(name),
        }
    }

    /// The same path, for the standard library.
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// Whether it is one of the caches that merely running Python or pytest leaves behind.
    pub fn is_cache(&self) -> bool {
        self.parts().any(Self::is_cache_name)
    }

    /// The same, for one part of a path.
    pub fn is_cache_name(name: &[u8]) -> bool {
        matches!(name, b"__pycache__" | b".pytest_cache")
    }

    /// The range of keys that holds every path below this one. `0` is the byte after `/`.
    pub fn descendants(&self) -> std::ops::Range<Self> {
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

/// How a tree has a file's content: in memory, or [by name](crate::StoredFile).
pub trait FileContent: Clone + Eq + From<Bytes> {
    /// The content's length.
    fn size(&self) -> u64;
}

impl FileContent for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }
}

/// What stands at a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node<C = Bytes> {
    /// A regular file.
    File {
        /// Its permission bits.
        mode: u32,
        /// Its content.
        content: C,
    },
    /// A symbolic link to this target. It is never followed.
    Link(Bytes),
    /// A folder.
    Folder,
}

impl<C: FileContent> Node<C> {
    /// A file that is not executable.
    pub fn file(bytes: impl Into<Bytes>) -> Self {
        Self::portable_file(0, bytes)
    }

    /// A file with only the two modes that git keeps, so that a task's hash does not depend on a umask.
    pub fn portable_file(mode: u32, bytes: impl Into<Bytes>) -> Self {
        Self::File { mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 }, content: bytes.into().into() }
    }

    /// The length of its content or its target.
    pub fn size(&self) -> u64 {
        match self {
            Self::File { content, .. } => content.size(),
            Self::Link(target) => target.size(),
            Self::Folder => 0,
        }
    }

    /// The content, if this is a file.
    pub fn content(&self) -> Option<&C> {
        match self {
            Self::File { content, .. } => Some(content),
            Self::Link(_) | Self::Folder => None,
        }
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder)
    }

    /// The same node, with a file's content in another form.
    pub fn map<D>(&self, convert: impl FnOnce(&C) -> D) -> Node<D> {
        match self {
            Self::File { mode, content } => Node::File { mode: *mode, content: convert(content) },
            Self::Link(target) => Node::Link(target.clone()),
            Self::Folder => Node::Folder,
        }
    }
}

/// A layer: paths to write, and (`None`) paths to delete with all that is below them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Changes<C = Bytes>(pub BTreeMap<TreePath, Option<Node<C>>>);

impl<C> Default for Changes<C> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// A folder and all that is in it. Every path's ancestors are in it too, as folders.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tree<C = Bytes>(BTreeMap<TreePath, Node<C>>);

impl<C> Default for Tree<C> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// The most paths in a task's folder. The largest repositories have a fifth as many.
pub const MAX_TREE_PATHS: usize = 2_000_000;

impl<C: FileContent> Tree<C> {
    /// The same tree inside a folder.
    #[must_use]
    pub fn moved_into(&self, folder: &TreePath) -> Self {
        let inside = |path: &TreePath| TreePath::new([folder.as_bytes(), path.as_bytes()].join(&b'/')).ok();
        self.iter().filter_map(|(path, node)| Some((inside(path)?, node.clone()))).collect()
    }

    /// How many files, links and folders it holds.
    pub fn paths(&self) -> usize {
        self.0.len()
    }

    /// What stands at a path.
    pub fn get(&self, path: &TreePath) -> Option<&Node<C>> {
        self.0.get(path)
    }

    /// What stands at a path that is given as text.
    pub fn at(&self, path: &str) -> Option<&Node<C>> {
        self.get(&TreePath::new(path).ok()?)
    }

    /// Whether anything stands at a path.
    pub fn has(&self, path: &TreePath) -> bool {
        self.0.contains_key(path)
    }

    /// Every path, with each folder before its content.
    pub fn iter(&self) -> impl Iterator<Item = (&TreePath, &Node<C>)> {
        self.0.iter()
    }

    /// Every path below a folder.
    pub fn below(&self, folder: &TreePath) -> impl Iterator<Item = (&TreePath, &Node<C>)> + use<'_, C> {
        self.0.range(folder.descendants())
    }

    /// The paths that meet a condition, with the folders that hold them.
    #[must_use]
    pub fn only(&self, condition: impl Fn(&TreePath, &Node<C>) -> bool) -> Self {
        let kept = self.iter().filter(|(path, node)| condition(path, node));
        kept.map(|(path, node)| (path.clone(), node.clone())).collect()
    }

    /// How many bytes its files, links and paths hold.
    pub fn size(&self) -> u64 {
        self.0.iter().map(|(path, node)| path.0.size() + node.size()).sum()
    }

    /// Puts a node at a path, replacing whatever is in its way, and following no link.
    pub fn insert(&mut self, path: TreePath, node: Node<C>) {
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
    pub fn apply(&mut self, changes: &Changes<C>) {
        for (path, node) in &changes.0 {
            match node {
                Some(node) => self.insert(path.clone(), node.clone()),
                None => self.remove(path),
            }
        }
    }

    /// The changes that turn this tree into another.
    pub fn changes_to(&self, other: &Self) -> Changes<C> {
        // Both are in order, so one pass compares them with no search.
        let (mut old, mut changes) = (self.0.iter().peekable(), Vec::new());
        for (path, node) in &other.0 {
            while let Some((gone, _)) = old.next_if(|(earlier, _)| *earlier < path) {
                changes.push((gone.clone(), None));
            }
            if old.next_if(|(same, _)| *same == path).is_none_or(|(_, before)| before != node) {
                changes.push((path.clone(), Some(node.clone())));
            }
        }
        changes.extend(old.map(|(gone, _)| (gone.clone(), None)));
        Changes(changes.into_iter().collect())
    }

    /// The changes that build this tree from nothing.
    pub fn to_changes(&self) -> Changes<C> {
        Self::default().changes_to(self)
    }
}

impl<C: FileContent> FromIterator<(TreePath, Node<C>)> for Tree<C> {
    fn from_iter<I: IntoIterator<Item = (TreePath, Node<C>)>>(nodes: I) -> Self {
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
                .prop_map(|(mode, bytes)| Node::File { mode, content: bytes.into() }),
        ];
        prop::collection::vec((path, node), 0..12).prop_map(Tree::from_iter)
    }

    proptest! {
        #[test]
        fn stored_changes_turn_one_tree_into_the_other(mut before in trees(), after in trees()) {
            let stored = before.changes_to(&after).to_tar();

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
