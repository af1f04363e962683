//! Writes a file of questions, and its manifest beside it.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use loopyard_core::{Digest, InputError};

use crate::questions::{Entry, QuestionFile, manifest::Manifest};

/// Writes questions, and their manifest with their hash in it.
pub fn write_questions(path: &Path, entries: &[Entry], manifest: &mut Manifest) -> Result<(), InputError> {
    let lines: String = entries.iter().map(|entry| format!("{}\n", serde_json::json!(entry))).collect();
    manifest.sha256 = Digest::of(&lines);

    // A manifest also vouches for the questions that were dropped, so a crash between the two loses nothing.
    let written = replace(&Manifest::path_for(path), &format!("{:#}\n", serde_json::json!(manifest)));
    written
        .and_then(|()| replace(path, &lines))
        .map_err(|error| InputError::of(path, format!("cannot write it: {error}")))
}

/// Takes questions out of a built file, with the reason. The others stay as they are.
pub fn drop_questions(path: &Path, ids: &[String], reason: &str) -> Result<(usize, Manifest), InputError> {
    let QuestionFile { entries, manifest, .. } = QuestionFile::read(path)?;
    let mut manifest = manifest.ok_or_else(|| {
        let refusal = InputError::of(path, format!("there is no {}", Manifest::path_for(path).display()));
        refusal
            .help("This reviews what `loopyard questions build` wrote. From another file, delete the lines.")
    })?;

    let is_here = |id: &String| entries.iter().any(|(_, entry)| entry.id == *id);
    let is_droppable = |id: &String| {
        is_here(id) || (manifest.questions.contains_key(id) && !manifest.dropped.contains_key(id))
    };
    if let Some(unknown) = ids.iter().find(|id| !is_droppable(id)) {
        let flaw =
            if manifest.dropped.contains_key(unknown) { "was dropped before" } else { "is not in the file" };
        return Err(InputError::of(path, format!("`{unknown}` {flaw}"))
            .help("`loopyard questions check` lists the questions."));
    }
    if reason.trim().is_empty() || entries.iter().all(|(_, entry)| ids.contains(&entry.id)) {
        return Err(InputError::new("a review must give a reason, and leave a question")
            .help("To drop all, delete the file."));
    }
    manifest.dropped.extend(ids.iter().map(|id| (id.clone(), reason.to_owned())));

    let kept: Vec<_> =
        entries.into_iter().map(|(_, entry)| entry).filter(|entry| !ids.contains(&entry.id)).collect();
    write_questions(path, &kept, &mut manifest)?;
    Ok((kept.len(), manifest))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
