//! When a sweep was run, on which tasks and under which limits, for a report that is read away from it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use loopyard_core::{Limits, Plan, SweepStatus, text};

use super::some_of;
use crate::Document;

/// How many tasks, and how many arms with the same limits, are named.
const NAMED_TASKS: usize = 8;
const NAMED_ARMS: usize = 4;

/// Lays out the facts of a sweep that its results do not hold.
pub fn provenance(status: &SweepStatus, plan: &Plan) -> Document {
    let moment = |at: Timestamp| at.strftime("%F %R UTC").to_string();
    let started = moment(status.started_at);
    let time = match status.finished_at {
        _ if plan.is_imported() => ("Imported", started),
        Some(end) => ("Run", format!("from {started} to {}", moment(end))),
        None => ("Run", format!("from {started}, and not yet finished")),
    };
    let labels: Vec<_> = status.labels.iter().map(|(key, value)| format!("{key} = {value}")).collect();

    let mut facts = vec![
        ("Sweep", format!("{} ({}), {}", status.name, status.id, status.phase)),
        time,
        ("Labels", labels.join(", ")),
        ("Tasks", tasks(plan)),
    ];
    facts.extend(limits(plan).into_iter().map(|limits| ("Limits", limits)));
    facts.extend(status.budget.map(|budget| ("Budget", budget.to_string())));

    let mut document = Document::default();
    document.facts(facts);
    document
}

fn tasks(plan: &Plan) -> String {
    let ids: Vec<_> = plan.tasks.iter().map(|task| task.id.clone()).collect();
    if ids.is_empty() {
        return String::new();
    }
    let (count, repeats) = (text::count(ids.len(), "task"), text::count(plan.repeats, "repeat"));
    format!("{count}, with {repeats} of each: {}", some_of(&ids, NAMED_TASKS))
}

/// Each set of limits, after the arms that have it unless all do.
fn limits(plan: &Plan) -> Vec<String> {
    let mut arms = BTreeMap::<_, Vec<_>>::new();
    for arm in &plan.arms {
        arms.entry(in_words(&arm.limits)).or_default().push(arm.name.clone());
    }
    match arms.len() {
        1 => arms.into_keys().collect(),
        _ => arms.iter().map(|(limits, names)| format!("{}: {limits}", some_of(names, NAMED_ARMS))).collect(),
    }
}

fn in_words(limits: &Limits) -> String {
    let span = |time: Duration| match time.as_secs() {
        seconds @ 1.. if seconds.is_multiple_of(60) => format!("{} min", seconds / 60),
        _ => format!("{} s", time.as_secs_f64()),
    };
    let own = if limits.time_is_default { " or the task's own time" } else { "" };
    let cost = limits.cost.map(|cost| format!("; {cost} a trial")).unwrap_or_default();
    format!(
        "{}, {} and {}{own} a stage; {} a command{cost}",
        text::count(limits.turns, "turn"),
        text::count(limits.rounds, "round"),
        span(limits.time),
        span(limits.command),
    )
}
