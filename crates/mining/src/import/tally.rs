//! What an import says of the tasks that it left out or has a note on.

use std::{cmp::Reverse, collections::BTreeMap};

use loopyard_core::{InputError, text};

use super::Imported;

/// How many tasks are named beside a note. More are only counted.
const NAMED_TASKS: usize = 3;
/// How many different notes are shown.
const SHOWN_NOTES: usize = 30;

/// Fails if an import neither wrote a task nor found one in place.
pub fn ensure_any(imported: &[Imported]) -> Result<(), InputError> {
    if imported.iter().any(|it| it.folder.is_some()) {
        return Ok(());
    }
    let message =
        format!("no task was imported, of {}\n{}", text::count(imported.len(), "task"), tally(imported));
    Err(InputError::new(message.trim_end()))
}

/// Each note once, with the tasks that have it, the commonest first.
pub fn tally(imported: &[Imported]) -> String {
    let mut by_note = BTreeMap::<&str, Vec<&str>>::new();
    for Imported { task, notes, .. } in imported {
        notes.iter().for_each(|note| by_note.entry(note).or_default().push(task));
    }
    let mut notes: Vec<_> = by_note.into_iter().collect();
    notes.sort_by_key(|(_, tasks)| Reverse(tasks.len()));

    let mut lines = String::new();
    for (note, tasks) in notes.iter().take(SHOWN_NOTES) {
        lines += &match tasks.len() {
            ..=NAMED_TASKS => format!("{}: {note}.\n", tasks.join(", ")),
            count => format!("{count} tasks, such as {}: {note}.\n", tasks[0]),
        };
    }
    if let Some(rest @ [_, ..]) = notes.get(SHOWN_NOTES..) {
        let tasks: usize = rest.iter().map(|(_, tasks)| tasks.len()).sum();
        lines += &format!("{} on {}.\n", text::count(rest.len(), "more note"), text::count(tasks, "task"));
    }
    lines
}
