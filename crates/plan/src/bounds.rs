//! Keeps a sweep that a server reads inside its repository or archive, so that it cannot name the server's files.

use std::{ops::Range, path::Path};

use loopyard_core::{InputError, Source};
use walkdir::{DirEntry, WalkDir};

/// A task's folders whose links are stored as links, and never followed.
const TREES: [&str; 3] = ["workspace", "solution", "grading"];

/// Whether a path, with its links followed, is anywhere but under a root. If it does not exist, its nearest folder that
/// does exist decides, so that an error never tells which of the server's files there are.
pub(crate) fn escapes(path: &Path, root: &Path) -> bool {
    path.ancestors().find_map(|path| path.canonicalize().ok()).is_some_and(|whole| !whole.starts_with(root))
}

/// Refuses a file that the sweep file names at this place, if it is out of bounds.
pub(crate) fn admit(source: &Source, span: Range<usize>, path: &Path) -> Result<(), InputError> {
    if source.bounds().is_some_and(|root| escapes(path, root)) {
        let refusal =
            source.refuse(span, format!("{} leads out of the repository or archive", path.display()));
        return Err(refusal.help("A server reads only the files that come with the sweep."));
    }
    Ok(())
}

/// The same for a task's folder, and all that would be read through it.
pub(crate) fn admit_task(source: &Source, span: Range<usize>, folder: &Path) -> Result<(), InputError> {
    let is_tree = |entry: &DirEntry| {
        let is_stage = entry
            .path()
            .parent()
            .is_some_and(|parent| parent.ends_with("stages") || parent.ends_with("steps"));
        entry.depth() > 0 && !is_stage && TREES.iter().any(|name| entry.file_name() == *name)
    };
    let mut walk = WalkDir::new(folder).follow_links(true).into_iter();

    // What cannot be walked, such as a link that leads nowhere, cannot be read either.
    while let Some(entry) = source.bounds().and_then(|_| walk.next()) {
        let Ok(entry) = entry else { continue };
        admit(source, span.clone(), entry.path())?;
        if entry.file_type().is_dir() && is_tree(&entry) {
            walk.skip_current_dir();
        }
    }
    Ok(())
}
