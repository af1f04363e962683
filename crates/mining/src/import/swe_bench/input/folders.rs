//! Records as the folders of one of SWE-bench's task repositories.

use std::path::Path;

use loopyard_core::{InputError, JsonMap, Source};
use loopyard_formats::files::disk;

use super::{Visit, record};
use crate::import::{folders_with, swe_bench::record::Record};

const METADATA: &str = "task.yaml";

/// The fields that have a file of their own.
const FILES: [(&str, &str); 4] = [
    ("problem_statement", "problem_statement.md"),
    ("eval_script", "eval.sh"),
    ("patch", "gold.patch"),
    ("test_patch", "test.patch"),
];

/// The folder may be the repository, its `tasks/`, or one task's.
pub(super) fn for_each(root: &Path, visit: Visit<'_>) -> Result<(), InputError> {
    let mut folders = [folders_with(&root.join("tasks"), METADATA), folders_with(root, METADATA)].concat();
    folders.extend(root.join(METADATA).exists().then(|| root.to_owned()));
    if folders.is_empty() {
        return Err(InputError::of(root, format!("there is no tasks/NAME/{METADATA} here"))
            .help("Name a checkout of one of SWE-bench's task repositories, or a file of records."));
    }
    folders.iter().try_for_each(|folder| visit(read(folder)?))
}

fn read(folder: &Path) -> Result<Record, InputError> {
    let metadata = folder.join(METADATA);
    let mut fields: JsonMap = serde_saphyr::from_str(Source::read(&metadata)?.text())
        .map_err(|error| InputError::of(&metadata, format!("this is not a YAML mapping: {error}")))?;
    fields.extend(Source::read_data(&folder.join("tests.json"))?.parse_json::<JsonMap>()?);

    for (field, name) in FILES.into_iter().filter(|(_, name)| folder.join(name).exists()) {
        // Read as bytes, because a patch must keep its carriage returns.
        let text = String::from_utf8(disk::read_file(&folder.join(name))?)
            .map_err(|_| InputError::of(&folder.join(name), "the file is not UTF-8"))?;
        fields.insert(field.into(), text.into());
    }

    let mut found =
        record(fields.into_iter().collect()).map_err(|message| InputError::of(&metadata, message))?;
    found.folder = Some(folder.to_owned());
    Ok(found)
}
