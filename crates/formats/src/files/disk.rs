//! Trees to and from the user's own folders and archives.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::Path,
};

use flate2::read::MultiGzDecoder;
use loopyard_core::{InputError, Node, Tree, TreePath, read_at_most};
use tar::EntryType;

use crate::files::{
    limits::{MAX_MEMORY_TREE_BYTES, excess, is_left_out},
    listing::Listing,
};

/// Reads a folder into memory, following no link inside it, and leaving out history and caches.
pub fn read_tree(root: &Path) -> Result<Tree, InputError> {
    Listing::of_folder(root)?.into_tree(root, "Move data and tools into the image.")
}

/// Reads a file that is to go into a tree.
pub fn read_file(path: &Path) -> Result<Vec<u8>, InputError> {
    read_at_most(path, MAX_MEMORY_TREE_BYTES)
        .map_err(|error| InputError::of(path, format!("cannot read it: {error}")))
}

/// Reads a file or a folder, as it would be at a place in a tree.
pub fn read_into(path: &Path, place: &TreePath) -> Result<Tree, InputError> {
    if path.is_dir() {
        return Ok(read_tree(path)?.moved_into(place));
    }
    Ok(Tree::from_iter([(place.clone(), Node::file(read_file(path)?))]))
}

/// Reads a gzipped tar, leaving out history, caches and so many outer folders of each path.
pub fn read_archive(archive: &[u8], outer_folders: usize) -> io::Result<Tree> {
    // A first pass keeps nothing, so that a bomb is refused before it has filled any memory. The second tells of damage.
    let mut whole = MultiGzDecoder::new(archive).take(MAX_MEMORY_TREE_BYTES + 1);
    drop(io::copy(&mut whole, &mut io::sink()));
    let bytes = MAX_MEMORY_TREE_BYTES + 1 - whole.limit();

    let mut tree = Tree::default();
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive));
    let mut entries = tar.entries()?;
    loop {
        if let Some(excess) = excess(tree.paths(), bytes, MAX_MEMORY_TREE_BYTES) {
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
pub fn write_whole(folder: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let out = folder.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(out)?;
    let scratch = tempfile::tempdir_in(out)?;
    let draft = scratch.path().join("task");

    fill(&draft)?;
    fs::rename(draft, folder)
}

/// Writes a tree into a folder that is new or empty.
pub fn write_tree(root: &Path, tree: &Tree) -> io::Result<()> {
    fs::create_dir_all(root)?;
    for (path, node) in tree.iter() {
        let path = root.join(OsStr::from_bytes(path.as_bytes()));
        match node {
            Node::File { mode, content } => {
                fs::write(&path, content)?;
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode))?;
            }
            Node::Link(target) => symlink(OsStr::from_bytes(target), &path)?,
            Node::Folder => fs::create_dir(&path)?,
        }
    }
    Ok(())
}
