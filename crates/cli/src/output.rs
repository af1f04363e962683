//! Writes the files that a user has asked for.

use std::{fs, path::Path};

use loopyard_core::InputError;

/// Writes a file, and makes the folders above it.
pub(crate) fn write_file(path: &Path, content: &str) -> Result<(), InputError> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(|error| {
        let refusal = match path.ancestors().skip(1).find(|above| above.is_file()) {
            Some(file) => InputError::of(file, "this is a file"),
            None => InputError::of(path, format!("cannot write the file: {error}")),
        };
        refusal.help("Name a folder that you can write to.")
    })
}
