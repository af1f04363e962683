//! The files in one of the user's folders, before any is read.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use loopyard_core::{Digest, Hasher, InputError, Node, Piece, StoredFile, Tree, TreePath, text};

use crate::files::limits::{self, MAX_MEMORY_TREE_BYTES};

/// The most that one of a task's folders may hold, in bytes. Each sandbox gets a copy.
const MAX_FOLDER_BYTES: u64 = 16 << 30;

/// Some disks stamp files this coarsely. One that changed so lately could change again, and keep its stamp.
const STAMP_GRAIN: Duration = Duration::from_secs(2);

/// Each path, with where it is on disk.
#[derive(Default)]
pub(crate) struct Listing(pub(crate) BTreeMap<TreePath, Listed>);

pub(crate) struct Listed {
    pub(crate) source: PathBuf,
    pub(crate) kind: Kind,
    pub(crate) size: u64,
    /// Its inode, and when that last changed. No program can set that time back.
    stamp: (u64, Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    File { is_executable: bool },
    Link,
    Folder,
}

impl Listing {
    /// Lists a folder, following no link inside it, and leaving out history and caches.
    pub(crate) fn of_folder(root: &Path) -> Result<Self, InputError> {
        Self::of_walk(root, root, Walk::new(root), "Move data and tools into the image.")
    }

    /// A listing of one folder with nothing in it.
    pub(crate) fn empty_folder(name: TreePath) -> Self {
        Self(
            [(
                name,
                Listed { source: PathBuf::new(), kind: Kind::Folder, size: 0, stamp: Default::default() },
            )]
            .into(),
        )
    }

    /// Lists what a walk from `base` found, in the folder that its user calls `root`. `remedy` is for one that is too large.
    pub(crate) fn of_walk(
        root: &Path,
        base: &Path,
        paths: impl Iterator<Item = Result<(PathBuf, Metadata), impl Display>>,
        remedy: &str,
    ) -> Result<Self, InputError> {
        let (mut listing, mut bytes) = (Self::default(), 0);
        for found in paths {
            let (source, metadata) =
                found.map_err(|error| InputError::of(root, format!("cannot read the folder: {error}")))?;
            let kind = match metadata.file_type() {
                kind if kind.is_file() => Kind::File { is_executable: metadata.mode() & 0o100 != 0 },
                kind if kind.is_symlink() => Kind::Link,
                kind if kind.is_dir() => Kind::Folder,
                _ => continue,
            };

            bytes += metadata.len();
            if let Some(excess) = limits::excess(listing.0.len(), bytes, MAX_FOLDER_BYTES) {
                return Err(InputError::of(root, format!("the folder holds {excess}")).help(remedy));
            }
            let stamp =
                (metadata.ino(), Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32));
            if let Some(path) = limits::relative(base, &source) {
                listing.0.insert(path, Listed { source, kind, size: metadata.len(), stamp });
            }
        }
        Ok(listing)
    }

    /// A digest that changes when any of its files does, unless one has changed too lately for that to be sure.
    pub(crate) fn stamp(&self) -> Option<Digest> {
        let settled = SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_sub(STAMP_GRAIN);
        let mut hasher = Hasher::default();
        for (path, Listed { kind, size, stamp: (inode, changed), .. }) in &self.0 {
            hasher.update(path.as_bytes());
            hasher.update([
                0,
                u8::from(*kind == Kind::Folder),
                u8::from(*kind == Kind::File { is_executable: true }),
            ]);
            if *kind != Kind::Folder {
                [*size, *inode, changed.as_nanos() as u64]
                    .iter()
                    .for_each(|it| hasher.update(it.to_be_bytes()));
                if *changed > settled {
                    return None;
                }
            }
        }
        Some(hasher.finish())
    }

    /// Reads the files in order, and hands on each piece until `take` returns false.
    pub(crate) fn read(&self, mut take: impl FnMut(Piece) -> bool) -> Result<(), InputError> {
        for (path, listed) in &self.0 {
            let mut give = |node, offset| take(Piece { path: path.clone(), node: Some(node), offset });
            if !listed.read(&mut give).map_err(|error| unreadable(&listed.source, &error))? {
                break;
            }
        }
        Ok(())
    }

    /// All its files in memory. `root` and `remedy` are for the refusal of a folder that is too large for that.
    pub(crate) fn into_tree(self, root: &Path, remedy: &str) -> Result<Tree, InputError> {
        if self.0.values().map(|listed| listed.size).sum::<u64>() > MAX_MEMORY_TREE_BYTES {
            let limit = text::size(MAX_MEMORY_TREE_BYTES);
            return Err(InputError::of(root, format!("the folder holds more than {limit}")).help(remedy));
        }
        let read = |(path, listed): (TreePath, Listed)| {
            let content = || fs::read(&listed.source);
            Ok((path, listed.node(content).map_err(|error| unreadable(&listed.source, &error))?))
        };
        self.0.into_iter().map(read).collect()
    }
}

/// An entry of a walk that follows ignore rules, in the form that a [`Listing`] takes.
pub(crate) fn with_metadata(
    entry: Result<ignore::DirEntry, ignore::Error>,
) -> Result<(PathBuf, Metadata), ignore::Error> {
    let entry = entry?;
    let metadata = entry.metadata()?;
    Ok((entry.into_path(), metadata))
}

/// What is in a folder, but for history and caches.
///
/// It asks for each file's metadata through its open folder. `walkdir` has the whole path resolved again, which is most
/// of the cost of a task that has not changed.
struct Walk {
    unopened: Vec<PathBuf>,
    open: Option<fs::ReadDir>,
}

impl Walk {
    fn new(root: &Path) -> Self {
        Self { unopened: vec![root.to_owned()], open: None }
    }

    fn step(&mut self) -> io::Result<Option<(PathBuf, Metadata)>> {
        let naming = |path: &Path, error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        loop {
            let Some(entry) = self.open.as_mut().and_then(Iterator::next).transpose()? else {
                let Some(folder) = self.unopened.pop() else { return Ok(None) };
                self.open = Some(folder.read_dir().map_err(|error| naming(&folder, error))?);
                continue;
            };
            if limits::is_left_out_name(entry.file_name().as_encoded_bytes()) {
                continue;
            }

            let path = entry.path();
            let metadata = entry.metadata().map_err(|error| naming(&path, error))?;
            if metadata.is_dir() {
                self.unopened.push(path.clone());
            }
            return Ok(Some((path, metadata)));
        }
    }
}

impl Iterator for Walk {
    type Item = io::Result<(PathBuf, Metadata)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}

impl Listed {
    fn node(&self, content: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Node> {
        Ok(match self.kind {
            Kind::File { is_executable } => {
                Node::portable_file(if is_executable { 0o755 } else { 0 }, content()?)
            }
            Kind::Link => Node::Link(fs::read_link(&self.source)?.into_os_string().into_vec().into()),
            Kind::Folder => Node::Folder,
        })
    }

    fn read(&self, give: &mut impl FnMut(Node, u64) -> bool) -> io::Result<bool> {
        if !matches!(self.kind, Kind::File { .. }) {
            return Ok(give(self.node(|| Ok(Vec::new()))?, 0));
        }
        let (mut file, chunk_bytes) = (File::open(&self.source)?, StoredFile::CHUNK_BYTES as u64);
        for offset in (0..self.size.max(1)).step_by(StoredFile::CHUNK_BYTES) {
            let mut chunk = vec![0; chunk_bytes.min(self.size - offset) as usize];
            file.read_exact(&mut chunk)?;
            if !give(self.node(|| Ok(chunk))?, offset) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn unreadable(path: &Path, error: &io::Error) -> InputError {
    InputError::of(path, format!("cannot read it: {error}"))
}
