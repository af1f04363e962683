//! Tells from an overlay's layers which folders of a workspace cannot have changed.
//!
//! Before anything in a folder changes, the kernel copies that folder to the upper layer. Only a folder that was
//! renamed or replaced can hide what the template has below its path, and the kernel marks such a folder.

use std::{
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

/// The attributes of a folder that was renamed, and of one that was removed and made again.
const MARKS: [&str; 2] = ["trusted.overlay.redirect", "trusted.overlay.opaque"];

/// The layers of a sandbox's workspace, as the worker sees them.
pub(crate) struct Overlay {
    /// The template's files, which never change.
    pub(crate) lower: PathBuf,
    pub(crate) upper: PathBuf,
}

impl Overlay {
    /// The outermost folders that are still the template's, with all that is in them. An error only makes a scan slower.
    pub(crate) async fn unchanged_folders(self) -> Vec<Vec<u8>> {
        let found = tokio::task::spawn_blocking(move || self.find_unchanged()).await;
        found.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
            tracing::debug!("cannot compare a workspace with its template: {error}");
            Vec::new()
        })
    }

    /// It lists only the template's folders, since the upper layer holds whatever the agent has put there.
    fn find_unchanged(&self) -> io::Result<Vec<Vec<u8>>> {
        let (mut unchanged, mut changed) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(parent) = changed.pop() {
            for entry in fs::read_dir(self.lower.join(&parent))? {
                let entry = entry?;
                if !entry.file_type()?.is_dir() {
                    continue;
                }

                let folder = parent.join(entry.file_name());
                let copy = self.upper.join(&folder);
                match copy.symlink_metadata() {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        unchanged.push(folder.into_os_string().into_vec());
                    }
                    Ok(metadata) if metadata.is_dir() && is_unmarked(&copy) => changed.push(folder),
                    _ => {}
                }
            }
        }
        Ok(unchanged)
    }
}

fn is_unmarked(folder: &Path) -> bool {
    let lacks =
        |mark: &&str| rustix::fs::lgetxattr(folder, *mark, &mut [0_u8; 0]) == Err(rustix::io::Errno::NODATA);
    MARKS.iter().all(lacks)
}
