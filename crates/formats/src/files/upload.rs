//! Unpacks an archive that a stranger sent.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use loopyard_core::{InputError, text};
use tempfile::TempDir;
use walkdir::WalkDir;

/// The most that an archive may unpack to, in bytes.
const MAX_BYTES: u64 = 4 << 30;

/// Unpacks a gzipped tar into a temporary folder. Nothing in that folder leads out of it.
pub fn unpack_upload(archive: &[u8]) -> Result<TempDir, InputError> {
    let unreadable = |error: io::Error| {
        InputError::new(format!("cannot unpack the archive: {}", text::causes(&error)))
            .help("Send a gzipped tar, as `tar -czf` makes.")
    };

    // A first pass keeps nothing, so that an archive which is too large fills no disk.
    let bytes = io::copy(&mut MultiGzDecoder::new(archive).take(MAX_BYTES + 1), &mut io::sink());
    if bytes.map_err(unreadable)? > MAX_BYTES {
        let error = InputError::new(format!("the archive unpacks to more than {}", text::size(MAX_BYTES)));
        return Err(error.help("Use `loopyard run --server`, which sends each file once."));
    }

    let folder = tempfile::tempdir().map_err(unreadable)?;
    let top = folder.path().canonicalize().map_err(unreadable)?;
    tar::Archive::new(MultiGzDecoder::new(archive)).unpack(&top).map_err(unreadable)?;

    for entry in WalkDir::new(&top) {
        let entry = entry.map_err(|error| unreadable(error.into()))?;
        if entry.path_is_symlink() && leads_out(entry.path(), &top) {
            let path = entry.path().strip_prefix(&top).unwrap_or(entry.path());
            return Err(InputError::of(path, "this link leads out of the archive")
                .help("Remove the link, or use `loopyard run --server`."));
        }
    }
    Ok(folder)
}

fn leads_out(link: &Path, top: &Path) -> bool {
    fs::read_link(link).is_ok_and(|target| target.is_absolute())
        || link.canonicalize().is_ok_and(|target| !target.starts_with(top))
}
