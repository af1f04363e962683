//! The arms that grade a file of predictions.

use std::{collections::BTreeSet, path::Path};

use loopyard_core::{InputError, Node, Source, Task, Tree, text};
use loopyard_formats::Predictions;

use crate::draft::Draft;

/// The key of such an arm that names its file.
pub(crate) const FILE: &str = "file";

/// A file's patches, and the word for it in an arm's name: its model's, or else its own.
pub(crate) fn read(path: &Path) -> Result<(Tree, String), InputError> {
    let Predictions { model, patches } = Predictions::read(&Source::read_data(path)?)?;
    Ok((patches, model.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into())))
}

/// Tells of the tasks that an arm has no patch for, and refuses one that has none for any.
pub(crate) fn check(draft: &Draft, tasks: &[Task]) -> Result<Option<String>, InputError> {
    let Some(patches) = &draft.patches else { return Ok(None) };
    let ids: BTreeSet<_> =
        patches.iter().filter(|(_, node)| **node != Node::Folder).map(|(id, _)| id.to_string()).collect();
    let name = &draft.arm.name;

    match tasks.iter().filter(|task| !ids.contains(&task.id)).count() {
        0 => Ok(None),
        lacking if lacking == tasks.len() => {
            let first = ids.first().cloned().unwrap_or_default();
            let refusal =
                InputError::new(format!("the predictions of `{name}` are for none of the sweep's tasks"));
            Err(refusal
                .help(format!("An `instance_id`, such as `{first}`, must be the name of a task's folder.")))
        }
        lacking => Ok(Some(format!(
            "`{name}` has no prediction for {}. As in SWE-bench, each counts as unsolved.",
            text::count(lacking, "task")
        ))),
    }
}
