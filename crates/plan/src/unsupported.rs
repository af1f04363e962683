//! Tells of the tasks that cannot be run, by reason, since a published set may have hundreds.

use std::collections::BTreeMap;

use loopyard_core::{InputError, text};

/// How many of the tasks that share a reason are named.
const NAMED_TASKS: usize = 5;

/// A line for each reason, the commonest first.
fn tally(refusals: &BTreeMap<String, InputError>) -> String {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for (task, refusal) in refusals {
        by_reason.entry(refusal.message.lines().next().unwrap_or_default()).or_default().push(task);
    }
    let mut reasons = Vec::from_iter(by_reason);
    reasons.sort_by_key(|(_, tasks)| std::cmp::Reverse(tasks.len()));

    let line = |(reason, tasks): (&str, Vec<&str>)| {
        let more = if tasks.len() > NAMED_TASKS { ", …" } else { "" };
        format!(
            "\n  {:>4}  {reason} ({}{more})",
            tasks.len(),
            tasks[..tasks.len().min(NAMED_TASKS)].join(", ")
        )
    };
    reasons.into_iter().map(line).collect()
}

/// The refusal of a sweep of so many tasks. It shows the first task's own in full.
pub(crate) fn refusal(refusals: &BTreeMap<String, InputError>, tasks: usize) -> Option<InputError> {
    let first = refusals.values().next()?.clone();
    if refusals.len() == 1 {
        return Some(first);
    }
    let remedy = if refusals.len() < tasks { "\n--skip-unsupported goes on without them." } else { "" };
    let help = format!(
        "{}\n\n{} of the {tasks} tasks cannot be run:{}{remedy}",
        first.help.as_deref().unwrap_or_default(),
        refusals.len(),
        tally(refusals)
    );
    Some(first.help(help.trim_start()))
}

/// What the user is told of a sweep that goes on without them.
pub(crate) fn note(refusals: &BTreeMap<String, InputError>) -> Option<String> {
    (!refusals.is_empty())
        .then(|| format!("Skipping {}:{}", text::count(refusals.len(), "task"), tally(refusals)))
}

/// What the user is told of the tasks that `run` would refuse, for want of a judge or a secret.
pub(crate) fn lacks(refusals: &BTreeMap<String, InputError>) -> Option<String> {
    let help = refusals.values().find_map(|refusal| refusal.help.as_ref()).map(|help| format!("\n{help}"));
    let tasks = text::count(refusals.len(), "task");
    (!refusals.is_empty()).then(|| {
        format!("As things stand, `run` would refuse {tasks}:{}{}", tally(refusals), help.unwrap_or_default())
    })
}
