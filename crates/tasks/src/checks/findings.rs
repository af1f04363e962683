//! What checking a task found.

use std::collections::BTreeMap;

use loopyard_core::{Category, Count, text};
use serde::Serialize;

/// What checking a task found.
#[derive(Debug, Clone, Serialize)]
pub struct TaskCheck {
    /// The task's id.
    pub task: String,
    /// Whether it has no problem.
    pub sound: bool,
    /// Each stage's findings.
    pub stages: Vec<StageCheck>,
    /// What kept the stages from being checked.
    pub error: Option<String>,
}

/// What checking one stage found.
#[derive(Debug, Clone, Default, Serialize)]
pub struct StageCheck {
    /// The stage's name.
    pub stage: String,
    /// How many tests it requires.
    pub required: u32,
    /// How many of those pass with nothing done.
    pub passed_at_start: u32,
    /// Both counts for each category, if the task has a policy.
    pub categories: BTreeMap<Category, Count>,
    /// How many tests that must fail guard it against forged passes. With none, it is unguarded.
    pub canaries: u32,
    /// Whether it brings its own verifier and no solution, so that nothing shows that it can be passed.
    pub unproven: bool,
    /// What makes it unfit to measure with.
    pub problems: Vec<String>,
    /// What its author should know.
    pub warnings: Vec<String>,
}

/// How many test ids a message names.
const NAMED: usize = 3;

pub(crate) fn name_some(ids: &[impl AsRef<str>]) -> String {
    name_some_of("test", ids)
}

pub(super) fn name_some_of(noun: &str, ids: &[impl AsRef<str>]) -> String {
    let more = if ids.len() > NAMED { ", …" } else { "" };
    format!(
        "{} ({}{more})",
        text::count(ids.len(), noun),
        Vec::from_iter(ids.iter().take(NAMED).map(AsRef::as_ref)).join(", ")
    )
}
