//! The parts of a task's folder that every format has.

use std::path::Path;

use loopyard_core::{InputError, Source};

/// The name of the stage of a task that has no `stages/`.
pub(crate) const ONLY_STAGE: &str = "main";

/// The name of the stage in `slice/`. No folder in `stages/` can have it.
pub(crate) const SLICE_STAGE: &str = "slice/";

pub(crate) fn id_of(folder: &Path) -> Result<String, InputError> {
    // A link keeps its own name. Only `.` and `..` need resolving.
    let resolved = folder.canonicalize().unwrap_or_default();
    let name = folder.file_name().or(resolved.file_name()).and_then(|name| name.to_str());
    name.map(String::from)
        .ok_or_else(|| InputError::of(folder, "the folder's name is not UTF-8").help("Rename it."))
}

pub(crate) fn instruction(folder: &Path) -> Result<String, InputError> {
    let path = folder.join("instruction.md");
    note(&path)?.ok_or_else(|| {
        InputError::of(&path, "the instruction is missing")
            .help("Write in this file what the agent is to do.")
    })
}

/// The text of a file, unless that is missing or blank.
pub(crate) fn note(path: &Path) -> Result<Option<String>, InputError> {
    let source = path.exists().then(|| Source::read(path)).transpose()?;
    Ok(source.map(|source| source.text().trim().to_owned()).filter(|text| !text.is_empty()))
}
