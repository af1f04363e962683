//! Packs the host's files for a sandbox that shares no disk with it.

use std::{
    io::{self, BufWriter, Seek, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tar::{EntryType, Header};
use walkdir::WalkDir;

use crate::{SandboxError, scratch::Scratch};

/// What goes at a path of an archive. All of it belongs to root, and any user can read it.
pub(crate) enum Item {
    /// A file or folder of the host.
    Copy(PathBuf),
    Program(&'static [u8]),
    /// An empty folder with this mode.
    Folder(u32),
}

/// An archive in a file that has no name, since `/env` may be too large for memory.
pub(crate) struct Archive {
    pub(crate) file: tokio::fs::File,
    pub(crate) bytes: u64,
}

impl Archive {
    pub(crate) async fn pack(items: Vec<(PathBuf, Item)>, scratch: &Scratch) -> Result<Self, SandboxError> {
        let folder = scratch.folder();
        let packing =
            tokio::task::spawn_blocking(move || write(&folder, &items).map_err(SandboxError::at(&folder)));
        packing.await.map_err(|error| SandboxError::lost("preparing its files", error))?
    }
}

fn write(folder: &Path, items: &[(PathBuf, Item)]) -> io::Result<Archive> {
    let mut file = tempfile::tempfile_in(folder)?;
    let mut archive = tar::Builder::new(BufWriter::new(&file));
    for (place, item) in items {
        let place = place.strip_prefix("/").unwrap_or(place);
        match item {
            Item::Copy(path) => copy(&mut archive, &path.canonicalize()?, place)?,
            Item::Program(bytes) => archive.append_data(
                &mut header(EntryType::Regular, 0o555, bytes.len() as u64),
                place,
                *bytes,
            )?,
            Item::Folder(mode) => {
                archive.append_data(&mut header(EntryType::Directory, *mode, 0), place, io::empty())?
            }
        }
    }
    archive.into_inner()?.into_inner()?;

    let bytes = file.stream_position()?;
    file.rewind()?;
    Ok(Archive { file: file.into(), bytes })
}

fn copy(archive: &mut tar::Builder<impl Write>, root: &Path, place: &Path) -> io::Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry?;
        let metadata = entry.path().symlink_metadata()?;
        let name: PathBuf =
            place.components().chain(entry.path().components().skip(root.components().count())).collect();
        let dated = |kind, mode, size| {
            let mut header = header(kind, mode, size);
            header.set_mtime(metadata.mtime().max(0) as u64);
            header
        };

        if metadata.is_dir() {
            archive.append_data(&mut dated(EntryType::Directory, 0o755, 0), name, io::empty())?;
        } else if metadata.is_symlink() {
            archive.append_link(&mut dated(EntryType::Symlink, 0o777, 0), name, entry.path().read_link()?)?;
        } else if metadata.is_file() {
            let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            let content = std::fs::File::open(entry.path())?;
            archive.append_data(&mut dated(EntryType::Regular, mode, metadata.len()), name, content)?;
        }
    }
    Ok(())
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
