//! Reads, writes and deletes files. The worker compiles this file too, for the folders that it owns.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::Path,
    time::{Duration, SystemTime},
};

use super::messages::{Content, Entry};

/// Writes and deletes paths below a folder. Whatever is in the way is replaced, and no link is followed.
///
/// Ages are counted back from `origin`, so that files of one age are of exactly the same time.
pub fn apply(root: &Path, entries: &[Entry], origin: SystemTime) -> io::Result<()> {
    // Entries come sorted, so most share their folder with the one before.
    let mut checked = Path::new("");

    for (relative, content) in entries {
        let relative = Path::new(OsStr::from_bytes(relative));
        let parent = relative.parent().unwrap_or(Path::new(""));
        if parent != checked && !reach(root, parent, *content != Content::Deleted)? {
            continue;
        }
        checked = parent;
        place(&root.join(relative), content, origin)?;
    }
    Ok(())
}

/// Tells whether a path is made of real folders, and with `make` sees to it that it is.
fn reach(root: &Path, folders: &Path, make: bool) -> io::Result<bool> {
    let mut path = root.to_owned();
    for part in folders {
        path.push(part);
        if make {
            make_folder(&path)?;
        } else if !is_folder(&path) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn place(path: &Path, content: &Content, origin: SystemTime) -> io::Result<()> {
    match content {
        Content::File { mode, age_seconds, offset, bytes } => {
            let mut file = match offset {
                0 => remove(path).and_then(|()| File::create_new(path))?,
                _ => reopen(path)?,
            };
            file.write_all(bytes)?;
            if *age_seconds > 0 {
                file.set_modified(origin - Duration::from_secs(*age_seconds))?;
            }
            file.set_permissions(Permissions::from_mode(*mode as u32 & 0o777))
        }
        Content::Link(target) => remove(path).and_then(|()| symlink(OsStr::from_bytes(target), path)),
        Content::Folder => make_folder(path),
        Content::Deleted => remove(path),
    }
}

fn make_folder(path: &Path) -> io::Result<()> {
    if is_folder(path) {
        return Ok(());
    }
    remove(path)?;
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Opens a file that has just been written, to add to it.
fn reopen(path: &Path) -> io::Result<File> {
    if !path.symlink_metadata()?.is_file() {
        return Err(io::Error::other("the file was replaced while it was being written"));
    }
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    File::options().append(true).open(path)
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Deletes whatever is at a path, even folders that were made unreadable.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock(path)?;
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock(&entry.path())?;
        }
    }
    Ok(())
}

/// Makes `/tmp` in an image that has none, and that is shown as it is.
pub fn furnish_tmp() -> io::Result<()> {
    match fs::create_dir("/tmp") {
        Ok(()) => fs::set_permissions("/tmp", Permissions::from_mode(0o1777)),
        // It is there, or this user may not make it, and then what needs it says so.
        Err(_) => Ok(()),
    }
}

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let size = regular(path)?.len();
    if size > limit {
        return Err(io::Error::other(format!("the file has {size} bytes, and the limit is {limit}")));
    }

    let mut content = Vec::new();
    content.try_reserve_exact(size as usize)?;
    File::open(path)?.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// Writes a regular file, making its folders. One that exists keeps its mode.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    match regular(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            path.parent().map_or(Ok(()), fs::create_dir_all)?
        }
        Err(error) => return Err(error),
        Ok(_) => {}
    }
    fs::write(path, content)
}

/// Opening a pipe or a device could block for ever, and a file of `/proc` would be the supervisor's own.
fn regular(path: &Path) -> io::Result<fs::Metadata> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        Err(io::Error::other("it is a folder"))
    } else if !metadata.is_file() || path.canonicalize()?.starts_with("/proc") {
        Err(io::Error::other("it is not a regular file"))
    } else {
        Ok(metadata)
    }
}
