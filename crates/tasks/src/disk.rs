//! Trees to and from the user's own folders and archives.

use std::{
    ffi::OsStr,
    fmt::Display,
    fs,
    io::{self, Read},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use loopyard_core::{Node, Refusal, Tree, TreePath, read_at_most, text};
use tar::EntryType;
use walkdir::{DirEntry, WalkDir};

/// The most that one of a task's folders may hold, in bytes. A worker holds a workspace in memory.
const MAX_TREE_BYTES: u64 = 1 << 30;

/// Version control's own folders, where a fix can hide in a branch, a tag, a log or a loose object.
const HISTORY: [&str; 6] = [".git", ".hg", ".svn", ".bzr", ".jj", ".pijul"];

/// Whether a path has no place in a task: history, or a cache that may hold another version's code.
pub(crate) fn is_left_out(path: &TreePath) -> bool {
    path.is_cache() || path.parts().any(|part| HISTORY.iter().any(|name| name.as_bytes() == part))
}

/// Reads a folder, following no link inside it, and leaving out history and caches.
pub fn read_tree(root: &Path) -> Result<Tree, Refusal> {
    let walk = WalkDir::new(root).min_depth(1).into_iter();
    let kept =
        walk.filter_entry(|entry| !relative(root, entry.path()).is_some_and(|path| is_left_out(&path)));
    read_walk(
        root,
        root,
        kept.map(|entry| entry.map(DirEntry::into_path)),
        "Move data and tools into the image.",
    )
}

pub(crate) fn relative(root: &Path, path: &Path) -> Option<TreePath> {
    TreePath::new(path.strip_prefix(root).ok()?.as_os_str().as_bytes()).ok()
}

/// Reads what a walk from `base` found, in the folder that its user calls `root`. `remedy` is for one that is too large.
pub(crate) fn read_walk(
    root: &Path,
    base: &Path,
    paths: impl Iterator<Item = Result<PathBuf, impl Display>>,
    remedy: &str,
) -> Result<Tree, Refusal> {
    let (mut tree, mut bytes) = (Tree::default(), 0);
    for path in paths {
        let path = path.map_err(|error| Refusal::of(root, format!("cannot read the folder: {error}")))?;
        let unreadable = |error| Refusal::of(&path, format!("cannot read it: {error}"));

        let metadata = path.symlink_metadata().map_err(unreadable)?;
        bytes += metadata.len();
        if let Some(excess) = excess(&tree, bytes) {
            return Err(Refusal::of(root, format!("the folder holds {excess}")).help(remedy));
        }
        if let Some((path, node)) = relative(base, &path).zip(node(&path, &metadata).map_err(unreadable)?) {
            tree.insert(path, node);
        }
    }
    Ok(tree)
}

/// In words, the limit that a tree of so many bytes is past.
fn excess(tree: &Tree, bytes: u64) -> Option<String> {
    if bytes > MAX_TREE_BYTES {
        return Some(format!("more than {}", text::size(MAX_TREE_BYTES)));
    }
    (tree.paths() > Tree::MAX_PATHS).then(|| format!("more than {} files and folders", Tree::MAX_PATHS))
}

/// Reads a file that is to go into a tree.
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, Refusal> {
    read_at_most(path, MAX_TREE_BYTES).map_err(|error| Refusal::of(path, format!("cannot read it: {error}")))
}

/// Reads a file or a folder, as it would be at a place in a tree.
pub(crate) fn read_into(path: &Path, place: &TreePath) -> Result<Tree, Refusal> {
    if path.is_dir() {
        return Ok(moved(&read_tree(path)?, place));
    }
    Ok(Tree::from_iter([(place.clone(), Node::file(read_file(path)?))]))
}

/// A tree, moved into a folder.
pub(crate) fn moved(tree: &Tree, folder: &TreePath) -> Tree {
    let inside = |path: &TreePath| TreePath::new([folder.as_bytes(), path.as_bytes()].join(&b'/')).ok();
    tree.iter().filter_map(|(path, node)| Some((inside(path)?, node.clone()))).collect()
}

fn node(path: &Path, metadata: &fs::Metadata) -> io::Result<Option<Node>> {
    Ok(if metadata.is_symlink() {
        Some(Node::Link(fs::read_link(path)?.into_os_string().into_vec().into()))
    } else if metadata.is_file() {
        Some(Node::portable_file(metadata.permissions().mode(), fs::read(path)?))
    } else {
        metadata.is_dir().then_some(Node::Folder)
    })
}

/// Reads a gzipped tar, leaving out history, caches and so many outer folders of each path.
pub(crate) fn read_archive(archive: &[u8], outer_folders: usize) -> io::Result<Tree> {
    // A first pass keeps nothing, so that a bomb is refused before it has filled any memory. The second tells of damage.
    let mut whole = MultiGzDecoder::new(archive).take(MAX_TREE_BYTES + 1);
    drop(io::copy(&mut whole, &mut io::sink()));
    let bytes = MAX_TREE_BYTES + 1 - whole.limit();

    let mut tree = Tree::default();
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive));
    let mut entries = tar.entries()?;
    loop {
        if let Some(excess) = excess(&tree, bytes) {
            return Err(io::Error::other(format!("it unpacks to {excess}")));
        }
        let Some(mut entry) = entries.next().transpose()? else { return Ok(tree) };
        let node = match entry.header().entry_type() {
            EntryType::Regular => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                Node::portable_file(entry.header().mode()?, bytes)
            }
            EntryType::Symlink => Node::Link(entry.link_name_bytes().unwrap_or_default().to_vec().into()),
            _ => continue,
        };

        let whole = entry.path_bytes();
        let mut parts =
            whole.strip_prefix(b"./").unwrap_or(&whole).splitn(outer_folders + 1, |byte| *byte == b'/');
        let Some(inner) = parts.nth(outer_folders) else { continue };

        let path = TreePath::new(inner).map_err(io::Error::other)?;
        if !is_left_out(&path) {
            tree.insert(path, node);
        }
    }
}

/// Fills a new folder beside its place and then moves it there, so that half a task is never taken for one.
pub(crate) fn write_whole(folder: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let out = folder.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(out)?;
    let scratch = tempfile::tempdir_in(out)?;
    let draft = scratch.path().join("task");

    fill(&draft)?;
    fs::rename(draft, folder)
}

/// Writes a tree into a folder that is new or empty.
pub(crate) fn write_tree(root: &Path, tree: &Tree) -> io::Result<()> {
    fs::create_dir_all(root)?;
    for (path, node) in tree.iter() {
        let path = root.join(OsStr::from_bytes(path.as_bytes()));
        match node {
            Node::File { mode, bytes } => {
                fs::write(&path, bytes)?;
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode))?;
            }
            Node::Link(target) => symlink(OsStr::from_bytes(target), &path)?,
            Node::Folder => fs::create_dir(&path)?,
        }
    }
    Ok(())
}
