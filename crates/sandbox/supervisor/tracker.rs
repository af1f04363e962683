//! Finds what has changed in a folder, without reading the files that have not.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use crate::{
    files,
    messages::{BATCH_BYTES, Content, Entry, MAX_FILE_BYTES},
};

/// The kernel stamps files from a clock that can tick as seldom as a hundred times a second.
const CLOCK_TICK: Duration = Duration::from_millis(11);

/// What tells that a path has changed. No program can set a file's `ctime` back.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Folder,
    Leaf { inode: u64, size: u64, mode: u32, changed: Duration },
}

/// A folder, and its state as the worker was last told it.
#[derive(Default)]
pub struct Tracker {
    root: PathBuf,
    skips_git: bool,
    /// The most bytes that one scan may find changed.
    limit: u64,
    told: BTreeMap<Vec<u8>, Stamp>,
    /// What the last scan found changed, and no batch has carried yet.
    untold: BTreeMap<Vec<u8>, Stamp>,
}

impl Tracker {
    /// One that has told nothing yet, so that all in the folder counts as changed.
    pub fn new(root: &Path, skips_git: bool, limit: u64) -> Self {
        Self { root: root.to_owned(), skips_git, limit, ..Self::default() }
    }

    /// Takes the folder's present state as known.
    pub fn start(&mut self) -> io::Result<()> {
        self.told = self.scan()?;
        Ok(())
    }

    /// A batch of what has changed, and whether there is more.
    pub fn changes(&mut self) -> io::Result<(Vec<Entry>, bool)> {
        let mut entries = Vec::new();
        if self.untold.is_empty() {
            self.untold = self.scan()?;
            let deleted = self.told.extract_if(.., |path, _| !self.untold.contains_key(path));
            entries.extend(deleted.map(|(path, _)| (path, Content::Deleted)));
            self.untold.retain(|path, stamp| self.told.get(path) != Some(stamp));

            let size = |stamp: &Stamp| if let Stamp::Leaf { size, .. } = stamp { *size } else { 0 };
            if self.untold.values().map(size).fold(0, u64::saturating_add) > self.limit {
                return Err(io::Error::other(format!("there are more than {} MiB", self.limit >> 20)));
            }
        }

        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some((path, stamp)) = self.untold.pop_first()
        {
            let whole =
                if path.is_empty() { self.root.clone() } else { self.root.join(OsStr::from_bytes(&path)) };
            let content = unless_gone(content(&whole, stamp))?;
            if let Some(Content::File { bytes: held, .. } | Content::Link(held)) = &content {
                bytes += held.len();
            }
            bytes += path.len();
            entries.extend(content.map(|content| (path.clone(), content)));
            self.told.insert(path, stamp);
        }
        Ok((entries, !self.untold.is_empty()))
    }

    fn scan(&self) -> io::Result<BTreeMap<Vec<u8>, Stamp>> {
        let mut found = BTreeMap::new();
        let mut folders = vec![PathBuf::new()];
        if let Some(leaf @ Stamp::Leaf { .. }) = unless_gone(self.root.metadata())?.as_ref().and_then(stamp) {
            return Ok([(Vec::new(), leaf)].into());
        }

        while let Some(folder) = folders.pop() {
            for entry in unless_gone(list(&self.root.join(&folder)))?.into_iter().flatten() {
                let entry = entry?;
                let Some(stamp) = unless_gone(entry.metadata())?.as_ref().and_then(stamp) else { continue };

                let path = folder.join(entry.file_name());
                if self.skips_git && path == Path::new(".git") {
                    continue;
                }
                if stamp == Stamp::Folder {
                    folders.push(path.clone());
                }
                found.insert(path.into_os_string().into_vec(), stamp);
            }
        }

        outwait_the_clock(found.values());
        Ok(found)
    }
}

/// Pipes, sockets and devices have no stamp, and are left out of a snapshot.
fn stamp(metadata: &Metadata) -> Option<Stamp> {
    if metadata.is_dir() {
        return Some(Stamp::Folder);
    }
    let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
    let leaf = Stamp::Leaf { inode: metadata.ino(), size: metadata.len(), mode: metadata.mode(), changed };
    (metadata.is_file() || metadata.is_symlink()).then_some(leaf)
}

/// Waits until a new write would get a later stamp than any of these, so that it cannot go unseen.
fn outwait_the_clock<'a>(stamps: impl Iterator<Item = &'a Stamp>) {
    let times = stamps
        .filter_map(|stamp| if let Stamp::Leaf { changed, .. } = stamp { Some(*changed) } else { None });
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let age = now.saturating_sub(times.max().unwrap_or_default());
    thread::sleep(CLOCK_TICK.saturating_sub(age));
}

/// Lists a folder. A snapshot keeps no folder's mode, so one that keeps the supervisor out is simply unlocked.
fn list(folder: &Path) -> io::Result<fs::ReadDir> {
    // The dot makes this need the right to enter it, too.
    match fs::read_dir(folder.join(".")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(folder, Permissions::from_mode(folder.metadata()?.mode() | 0o500))?;
            fs::read_dir(folder)
        }
        listed => listed,
    }
}

fn content(path: &Path, stamp: Stamp) -> io::Result<Content> {
    let Stamp::Leaf { mode, .. } = stamp else { return Ok(Content::Folder) };
    if path.is_symlink() {
        return Ok(Content::Link(fs::read_link(path)?.into_os_string().into_vec()));
    }

    let bytes = if mode & 0o400 == 0 {
        fs::set_permissions(path, Permissions::from_mode(mode | 0o400))?;
        let read = files::read(path, MAX_FILE_BYTES);
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        read?
    } else {
        files::read(path, MAX_FILE_BYTES)?
    };
    Ok(Content::File { mode: (mode & 0o777).into(), bytes })
}

/// A background process may delete a path between two looks at it.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
