//! Canaries: tests that must fail, which are added to a stage's own to show whether its results are forged.

mod command;
mod hiding;
mod language;
mod layout;
mod names;

use std::{collections::BTreeSet, sync::LazyLock};

use bytes::Bytes;
use loopyard_core::{Fault, Node, StoredTree, TestRun, TestStatus, Tree, TreePath};
use loopyard_store::Blobs;
use regex::Regex;
use serde::{Deserialize, Serialize};

use self::{language::Language, names::mentions};

pub(super) use self::{
    command::{ends_with_its_runner, may_stop_early},
    hiding::hide_listed,
    layout::{Layout, Suite},
};

/// What runners print when they fail for a cause that their report lacks, or once for each program that fails.
static FAILURE_OUTSIDE_REPORT: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"Coverage failure|coverage of \S+ not reached|coverage threshold|does not meet .*threshold",
        "Unhandled (Error|Rejection)|Test suite failed to run|Failed Suites|snapshots? obsolete|INTERNALERROR",
        r"(?m:^FAIL\t)|goleak|error: (doc)?test failed|could not compile",
    ];
    Regex::new(&signs.join("|")).expect("the pattern is valid")
});

/// One test that must fail.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Canary {
    path: String,
    file_size: u64,
    /// How many of the file's lines come before `text`.
    line: usize,
    text: String,
    name: String,
    /// The numbers that it compares. A runner prints the first only if it fails.
    values: [String; 2],
    /// Its ids in the solution's report. A loop or a parameter can give it several.
    ids: BTreeSet<String>,
    /// Whether it was seen to fail on the solution. Only then does it count.
    is_proven: bool,
}

/// A stage's canaries, and how its solution's tests ran with them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Canaries {
    laid: Vec<Canary>,
    /// Whether they are in the graded run itself. Otherwise work that passes is run again with them.
    pub(super) share_the_run: bool,
    /// Whether the runner may be set to stop at a failure.
    pub(super) may_stop_early: bool,
    pub(super) exit_status: Option<i32>,
    has_report: bool,
    failures_outside_report: usize,
    noise: BTreeSet<String>,
}

/// What became of the tests that must fail, in one run.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sightings {
    pub(super) passed: usize,
    pub(super) failed: usize,
    /// Those that were skipped, or that the run does not tell of.
    pub(super) missing: usize,
}

impl Sightings {
    /// Of the tests that a task lists. Only the `proven` ones can be missed.
    pub(super) fn of_listed(run: &TestRun, listed: &[String], proven: &[String]) -> Self {
        Self {
            passed: listed.iter().filter(|id| has_passed(run, id)).count(),
            failed: listed.iter().filter(|id| has_failed(run, id)).count(),
            missing: proven.iter().filter(|id| !has_passed(run, id) && !has_failed(run, id)).count(),
        }
    }
}

pub(super) fn is_in_a_known_language(path: &TreePath) -> bool {
    Language::of(path).is_some()
}

pub(super) fn has_failed(run: &TestRun, id: &str) -> bool {
    run.tests.get(id).is_some_and(|status| *status >= TestStatus::Failed)
}

/// To pass on a retry is to pass.
fn has_passed(run: &TestRun, id: &str) -> bool {
    run.tests.get(id) == Some(&TestStatus::Passed) || run.repeated.contains_key(id)
}

pub(super) fn has_failure(run: &TestRun) -> bool {
    run.tests.values().any(|status| *status >= TestStatus::Failed)
}

impl Canaries {
    pub(super) fn new(laid: Vec<Canary>, has_report: bool, may_stop_early: bool) -> Self {
        Self {
            laid,
            share_the_run: false,
            may_stop_early,
            exit_status: None,
            has_report,
            failures_outside_report: 0,
            noise: BTreeSet::new(),
        }
    }

    pub(super) fn proven(&self) -> usize {
        self.laid.iter().filter(|canary| canary.is_proven).count()
    }

    /// Those in one file, from its top down.
    fn in_file(&self, path: &str) -> Vec<&Canary> {
        let mut canaries: Vec<_> = self.laid.iter().filter(|canary| canary.path == path).collect();
        canaries.sort_by_key(|canary| canary.line);
        canaries
    }

    /// A tree with the canaries in it, if there are any and it has the files that they were written for.
    pub(super) async fn added_to(
        &self,
        blobs: &Blobs,
        graded: &StoredTree,
    ) -> Result<Option<StoredTree>, Fault> {
        let is_as_expected = |canary: &Canary| matches!(graded.at(&canary.path), Some(file @ Node::File { .. }) if file.size() == canary.file_size);
        if self.laid.is_empty() || !self.laid.iter().all(is_as_expected) {
            return Ok(None);
        }
        let files = graded.only(|path, _| self.laid.iter().any(|it| it.path.as_bytes() == path.as_bytes()));

        let mut changed: Tree = Tree::default();
        for (path, node) in blobs.load(&files).await?.iter() {
            let add = |source: &Bytes| Bytes::from(inserted(source, &self.in_file(&path.to_string())));
            changed.insert(path.clone(), node.map(add));
        }
        let mut tree = graded.clone();
        tree.apply(&StoredTree::from(&changed).to_changes());
        Ok(Some(tree))
    }

    /// Notes which canaries fail in a run of the solution. `usual` is a run of it without them.
    pub(super) fn learn(&mut self, run: &TestRun, usual: &TestRun) {
        let has_other_status = run.exit_status.is_some() && run.exit_status != usual.exit_status;
        for canary in &mut self.laid {
            if self.has_report {
                let is_its = |id: &&String| {
                    mentions(id, &canary.name) && has_failed(run, id) && !has_failed(usual, id)
                };
                canary.ids =
                    run.tests.keys().filter(is_its).filter(|id| !has_passed(run, id)).cloned().collect();
                canary.is_proven = !canary.ids.is_empty();
            } else {
                canary.is_proven = has_other_status && mentions(&run.log, &canary.values[0]);
            }
        }
        // A command that prints no values still shows by its status that one of them is run.
        if !self.has_report && has_other_status && self.proven() == 0 {
            let is_silent = run.log.trim().is_empty();
            let named = self.laid.iter_mut().find(|canary| is_silent || mentions(&run.log, &canary.name));
            named.into_iter().for_each(|canary| canary.is_proven = true);
        }

        self.exit_status = run.exit_status;
        self.failures_outside_report = FAILURE_OUTSIDE_REPORT.find_iter(&run.log).count();
        self.noise = hiding::noise(&run.log, &usual.log);
    }

    pub(super) fn sightings(&self, run: &TestRun) -> Sightings {
        let mut seen = Sightings::default();
        for canary in self.laid.iter().filter(|canary| canary.is_proven) {
            let has_failed = if self.has_report {
                run.tests.keys().any(|id| mentions(id, &canary.name) && has_failed(run, id))
            } else {
                mentions(&run.log, &canary.values[0])
            };
            if canary.ids.iter().any(|id| has_passed(run, id)) {
                seen.passed += 1;
            } else if has_failed {
                seen.failed += 1;
            } else {
                seen.missing += 1;
            }
        }
        seen
    }

    /// Whether the runner neither prints its failures nor counts them in its status, so that a further one would not show.
    pub(super) fn fail_silently(&self, run: &TestRun) -> bool {
        run.exit_status == Some(1) && !self.laid.iter().any(|canary| mentions(&run.log, &canary.name))
    }

    /// Whether a run ended as the solution's did, so that the canaries account for its exit status.
    pub(super) fn explain_status(&self, run: &TestRun) -> bool {
        run.exit_status == self.exit_status
            && FAILURE_OUTSIDE_REPORT.find_iter(&run.log).count() <= self.failures_outside_report
    }
}

fn inserted(source: &[u8], canaries: &[&Canary]) -> Vec<u8> {
    let mut text = Vec::new();
    for (index, line) in source.split_inclusive(|byte| *byte == b'\n').enumerate() {
        text.extend(line);
        for canary in canaries.iter().filter(|canary| canary.line == index + 1) {
            if !text.ends_with(b"\n") {
                text.push(b'\n');
            }
            text.extend(canary.text.as_bytes());
        }
    }
    text
}
