//! Finds and reads the questions that a sweep file names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use glob::Pattern;
use loopyard_core::{InputError, Source};
use loopyard_looparena::questions::{Entry, QuestionFile};
use toml::{Spanned, Value};

const HELP: &str =
    "Name a file of JSON Lines, a folder of them, a glob, or a list of these, relative to this file.";

/// Every question, in the order of the files.
pub(crate) fn read(source: &Source, named: &Spanned<Value>) -> Result<Vec<Entry>, InputError> {
    let refuse = |message: String| source.refuse(named.span(), message).help(HELP);
    let patterns = named.get_ref().as_array().map_or(std::slice::from_ref(named.get_ref()), Vec::as_slice);

    let mut paths = Vec::new();
    for pattern in patterns {
        let pattern = pattern.as_str().ok_or_else(|| refuse(format!("`questions` cannot be {pattern}")))?;
        let found = files(source.folder(), pattern).map_err(refuse)?;
        paths.extend(found.into_iter().filter(|path| !paths.contains(path)).collect::<Vec<_>>());
    }
    if paths.is_empty() {
        return Err(refuse("`questions` names no file".into()));
    }

    let (mut all, mut places) = (Vec::new(), BTreeMap::new());
    for path in paths {
        crate::bounds::admit(source, named.span(), &path)?;
        let QuestionFile { source, entries, .. } = QuestionFile::read(&path)?;
        for (line, entry) in entries {
            if let Some(first) = places.insert(entry.id.clone(), format!("{}:{line}", path.display())) {
                let refusal = source.refuse_line(line, format!("the id `{}` is also at {first}", entry.id));
                return Err(refusal.help("Give each question its own id, or name only one of the files."));
            }
            all.push(entry);
        }
    }
    Ok(all)
}

fn files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let literally = |path: &Path| PathBuf::from(Pattern::escape(&path.to_string_lossy()));
    let whole = match folder.join(pattern) {
        path if path.is_dir() => literally(&path).join("*.jsonl"),
        path if path.exists() => literally(&path),
        _ => literally(folder).join(pattern),
    };

    let paths =
        glob::glob(&whole.to_string_lossy()).map_err(|error| format!("not a valid glob: {}", error.msg))?;
    let paths: Vec<_> = paths.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    if paths.is_empty() { Err(format!("no file of questions matches `{pattern}`")) } else { Ok(paths) }
}
