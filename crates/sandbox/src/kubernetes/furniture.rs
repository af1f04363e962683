//! The archive that a pod's init container unpacks: the host's folders that it is to show, and the supervisor.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek},
    path::{Path, PathBuf},
};

use crate::{SandboxError, backend::Spec, scratch::Scratch};

/// The supervisor's name in the archive. Each mount is named by its index.
pub(super) const SUPERVISOR_ENTRY: &str = "supervisor";

/// An archive in a file that has no name, since `/env` may be too large for memory.
pub(super) struct Furniture {
    pub(super) file: File,
    pub(super) bytes: u64,
}

pub(super) async fn pack(spec: &Spec, scratch: &Scratch) -> Result<Furniture, SandboxError> {
    let path = scratch.folder().join(format!("{}.tar", spec.name));
    let mut entries: Vec<_> =
        spec.mounts.iter().enumerate().map(|(index, (from, _))| (from.clone(), index.to_string())).collect();
    // It comes last, so that a pod whose archive was cut short cannot start.
    entries.push((scratch.supervisor(), SUPERVISOR_ENTRY.into()));

    let packing =
        tokio::task::spawn_blocking(move || write(&path, &entries).map_err(SandboxError::at(&path)));
    packing.await.map_err(|error| SandboxError::lost("preparing its files", error))?
}

fn write(path: &Path, entries: &[(PathBuf, String)]) -> io::Result<Furniture> {
    let mut file = File::options().read(true).write(true).create_new(true).open(path)?;
    fs::remove_file(path)?;

    let mut archive = tar::Builder::new(BufWriter::new(&file));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for (from, name) in entries {
        match from.canonicalize()? {
            folder if folder.is_dir() => archive.append_dir_all(name, folder)?,
            other => archive.append_path_with_name(other, name)?,
        }
    }
    archive.into_inner()?.into_inner()?;

    let bytes = file.stream_position()?;
    file.rewind()?;
    Ok(Furniture { file, bytes })
}
