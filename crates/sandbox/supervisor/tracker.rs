//! Finds what has changed in a folder, and sends the files that the worker asks for.
//!
//! It enters no new folder by itself. The worker has the ignore rules, and says which ones are worth it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ffi::OsStr,
    fs::{self, File, FileTimes, Metadata, Permissions},
    io::{self, ErrorKind, Read},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use crate::messages::{BATCH_BYTES, CHUNK_BYTES, Content, Entry, Found, HEAD_BYTES};

/// The kernel stamps files from a clock that can tick as seldom as a hundred times a second.
const CLOCK_TICK: Duration = Duration::from_millis(11);

/// The access time of a file that has not been read since reads were first watched, in seconds.
const UNREAD: i64 = 1;

/// What tells that a path has changed. No program can set a file's `ctime` back.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Folder,
    Leaf { inode: u64, size: u64, mode: u32, changed: Duration },
}

type Stamps = BTreeMap<Vec<u8>, Stamp>;

/// A folder, and its state as the worker was last told it.
#[derive(Default)]
pub struct Tracker {
    root: PathBuf,
    told: Stamps,
    /// What has been listed since the last scan began, and so may be asked for.
    listed: Stamps,
    /// What has been asked for, and no batch has carried yet.
    asked: VecDeque<Vec<u8>>,
    /// The file that the last batch ended in.
    sending: Option<Sending>,
}

struct Sending {
    path: Vec<u8>,
    mode: u32,
    offset: u64,
    /// It ends at the size that was listed, however the file has grown since.
    file: io::Take<File>,
}

impl Tracker {
    /// One that has told nothing yet, so that all in the folder counts as changed.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// Takes the folder's present state as known, apart from some paths.
    pub fn start(&mut self, skipped: &BTreeSet<Vec<u8>>, watches_reads: bool) -> io::Result<()> {
        self.told = self.walk(vec![Vec::new()], |path| !skipped.contains(path))?;
        self.told.retain(|path, _| !skipped.contains(path));
        if !watches_reads {
            return Ok(());
        }

        // Setting a time changes a file's stamp, and listing a folder counts as reading it.
        let root = self.root.clone();
        for (path, stamp) in &mut self.told {
            let whole = join(&root, path);
            if !whole.is_symlink() && mark_unread(&whole).is_ok() {
                *stamp = self::stamp(&whole.metadata()?).unwrap_or(*stamp);
            }
        }
        mark_unread(&root).unwrap_or_default();
        outwait_the_clock(self.told.values());
        Ok(())
    }

    /// The known paths that have been read, listed, changed or removed. It fails if the disk keeps no access times.
    pub fn reads(&self) -> io::Result<Vec<Vec<u8>>> {
        let is_untouched = |path: &[u8], known: Stamp| {
            let metadata = join(&self.root, path).symlink_metadata();
            metadata.is_ok_and(|metadata| metadata.atime() == UNREAD && stamp(&metadata) == Some(known))
        };
        let known =
            self.told.iter().map(|(path, stamp)| (&path[..], *stamp)).chain([(&[][..], Stamp::Folder)]);
        let reads = known
            .filter(|(path, stamp)| !is_untouched(path, *stamp))
            .map(|(path, _)| path.to_vec())
            .collect();

        let probe = self.root.join(".loopyard-probe");
        fs::write(&probe, "probe")?;
        let accessed = mark_unread(&probe).and_then(|()| fs::read(&probe)).and_then(|_| probe.metadata());
        fs::remove_file(&probe)?;
        if accessed?.atime() == UNREAD {
            return Err(io::Error::other("the disk keeps no access times"));
        }
        Ok(reads)
    }

    /// What has changed in the folders that the worker knows of. It has seen that some of them are `unchanged`.
    pub fn scan(&mut self, mut unchanged: BTreeSet<Vec<u8>>) -> io::Result<Vec<(Vec<u8>, Found)>> {
        let enters = |path: &[u8]| self.told.get(path) == Some(&Stamp::Folder) && !unchanged.contains(path);
        let mut found = match present(self.root.metadata())?.as_ref().and_then(stamp) {
            Some(leaf @ Stamp::Leaf { .. }) => [(Vec::new(), leaf)].into(),
            _ => self.walk(vec![Vec::new()], enters)?,
        };

        unchanged.retain(|folder| found.get(folder) == Some(&Stamp::Folder));
        let is_passed_over =
            |path: &[u8]| (0..path.len()).any(|end| path[end] == b'/' && unchanged.contains(&path[..end]));
        let deleted = self.told.extract_if(.., |path, _| !found.contains_key(path) && !is_passed_over(path));
        let deleted: Vec<_> = deleted.map(|(path, _)| (path, Found::Deleted)).collect();

        found.retain(|path, stamp| self.told.get(path) != Some(stamp));
        self.listed.clear();
        Ok(deleted.into_iter().chain(self.describe(found)).collect())
    }

    /// What is directly in some new folders.
    pub fn list(&mut self, folders: Vec<Vec<u8>>) -> io::Result<Vec<(Vec<u8>, Found)>> {
        let found = self.walk(folders, |_| false)?;
        Ok(self.describe(found))
    }

    fn describe(&mut self, mut found: Stamps) -> Vec<(Vec<u8>, Found)> {
        let describe = |(path, stamp): (&Vec<u8>, &Stamp)| {
            let Stamp::Leaf { size, .. } = *stamp else { return (path.clone(), Found::Folder) };
            let (whole, mut head) = (join(&self.root, path), Vec::new());
            if !whole.is_symlink() {
                File::open(whole)
                    .and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head))
                    .unwrap_or_default();
            }
            (path.clone(), Found::Leaf { size, head })
        };
        let described = found.iter().map(describe).collect();
        self.listed.append(&mut found);
        described
    }

    fn walk(&self, mut folders: Vec<Vec<u8>>, enters: impl Fn(&[u8]) -> bool) -> io::Result<Stamps> {
        let mut found = Stamps::new();
        while let Some(folder) = folders.pop() {
            for entry in present(read_folder(&join(&self.root, &folder)))?.into_iter().flatten() {
                let entry = entry?;
                let Some(stamp) = present(entry.metadata())?.as_ref().and_then(stamp) else { continue };

                let path =
                    Path::new(OsStr::from_bytes(&folder)).join(entry.file_name()).into_os_string().into_vec();
                if stamp == Stamp::Folder && enters(&path) {
                    folders.push(path.clone());
                }
                found.insert(path, stamp);
            }
        }
        outwait_the_clock(found.values());
        Ok(found)
    }

    /// A batch of the listed paths that have been asked for, now or before, and whether there is more.
    pub fn fetch(&mut self, paths: Vec<Vec<u8>>) -> io::Result<(Vec<Entry>, bool)> {
        self.asked.extend(paths);
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && (self.sending.is_some() || !self.asked.is_empty()) {
            let Some(entry) = self.next_entry()? else { continue };
            if let Content::File { bytes: held, .. } | Content::Link(held) = &entry.1 {
                bytes += held.len();
            }
            bytes += entry.0.len();
            entries.push(entry);
        }
        Ok((entries, self.sending.is_some() || !self.asked.is_empty()))
    }

    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        if let Some(mut sending) = self.sending.take() {
            let mut bytes = Vec::new();
            let count = (&mut sending.file).take(CHUNK_BYTES as u64).read_to_end(&mut bytes)?;
            let content =
                Content::File { mode: sending.mode.into(), age_seconds: 0, offset: sending.offset, bytes };
            let entry = (sending.path.clone(), content);

            sending.offset += count as u64;
            self.sending = (count == CHUNK_BYTES && sending.file.limit() > 0).then_some(sending);
            return Ok(Some(entry));
        }

        let Some((path, stamp)) = self.asked.pop_front().and_then(|path| self.listed.remove_entry(&path))
        else {
            return Ok(None);
        };
        let whole = join(&self.root, &path);
        self.told.insert(path.clone(), stamp);
        match stamp {
            Stamp::Folder => Ok(Some((path, Content::Folder))),
            Stamp::Leaf { .. } if !path.is_empty() && whole.is_symlink() => {
                let target = present(fs::read_link(whole))?;
                Ok(target.map(|target| (path, Content::Link(target.into_os_string().into_vec()))))
            }
            Stamp::Leaf { mode, size, .. } => {
                let file = present(open(&whole, mode))?;
                self.sending =
                    file.map(|file| Sending { path, mode: mode & 0o777, offset: 0, file: file.take(size) });
                Ok(None)
            }
        }
    }
}

fn join(root: &Path, path: &[u8]) -> PathBuf {
    if path.is_empty() { root.to_owned() } else { root.join(OsStr::from_bytes(path)) }
}

fn mark_unread(path: &Path) -> io::Result<()> {
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(UNREAD as u64);
    File::open(path)?.set_times(FileTimes::new().set_accessed(long_ago))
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
fn read_folder(folder: &Path) -> io::Result<fs::ReadDir> {
    // The dot makes this need the right to enter it, too.
    match fs::read_dir(folder.join(".")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(folder, Permissions::from_mode(folder.metadata()?.mode() | 0o500))?;
            fs::read_dir(folder)
        }
        listed => listed,
    }
}

/// Opens a file that had this mode when it was listed, even if that keeps the supervisor out.
fn open(path: &Path, mode: u32) -> io::Result<File> {
    // A pipe that has taken its place would block for ever, and a file of `/proc` would be the supervisor's own.
    if !path.metadata()?.is_file() || path.canonicalize()?.starts_with("/proc") {
        return Err(ErrorKind::NotFound.into());
    }
    if mode & 0o400 != 0 {
        return File::open(path);
    }
    fs::set_permissions(path, Permissions::from_mode(mode | 0o400))?;
    let file = File::open(path);
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    file
}

/// A background process may delete a path between two looks at it, and a path may be too long to be opened.
fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
