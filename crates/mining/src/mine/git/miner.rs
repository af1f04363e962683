//! What the steps of mining share: the search, its results, and the miner itself.

use globset::GlobSet;
use loopyard_formats::Loader;
use loopyard_tasks::TaskRuntime;
use serde::Serialize;

use crate::{history::History, mine::git::options::Testing};

/// What to mine, and what a span must have to be kept.
#[derive(Debug, Clone)]
pub struct Search {
    /// A repository's folder or URL.
    pub repository: String,
    /// The revision whose history is mined.
    pub until: String,
    /// The date or revision from which it is mined. By default, from its first commit.
    pub since: Option<String>,
    /// Whether each commit that changes both source and tests is a span of its own.
    pub fixes: bool,
    /// The fewest lines of source that a span changes.
    pub min_lines: u64,
    /// The fewest tests that it fixes.
    pub min_gap: usize,
    /// The most commits that it has after its base. It is at least 1.
    pub max_commits: usize,
    /// The most tasks to make.
    pub max_tasks: usize,
    /// The most stages of each.
    pub stages: usize,
    /// How the tests are run.
    pub testing: Testing,
}

/// What a span must clear, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hurdle {
    /// It changes enough source.
    Change,
    /// More tasks are wanted.
    WorkspaceUse,
    /// Its task is not there already.
    New,
    /// It has tests.
    Tests,
    /// Its environment builds, and runs them.
    Environment,
    /// It fixes enough of them.
    Gap,
    /// Its task is sound.
    Check,
}

/// A task that was made of a span.
#[derive(Debug, Clone, Serialize)]
pub struct MinedTask {
    /// Its id, and its folder's name.
    pub id: String,
    /// How many tests pass at its end.
    pub required: usize,
    /// How many of those do not at its start.
    pub gap: usize,
    /// How many stages it has.
    pub stages: usize,
    /// The tests that its solution skips or fails, and the files of it that no test needs.
    pub warnings: Vec<String>,
}

/// One repository that is being mined.
pub(super) struct Miner<'a> {
    pub(super) runtime: &'a TaskRuntime,
    pub(super) loader: Loader,
    pub(super) history: History,
    pub(super) search: &'a Search,
    pub(super) globs: GlobSet,
    /// The project's name, and its repository as a task names it.
    pub(super) name: String,
    pub(super) repository: String,
}
