//! The tests that a sweep's trials have found to be flaky, and the verdicts that would change if more were.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Digest, Outcome, StoredWork};
use serde::{Deserialize, Serialize};

/// By the task's index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flaky(BTreeMap<usize, OfTask>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct OfTask {
    tests: BTreeSet<String>,
    /// By a test's id: the trials that failed on it, with their records. A trial passes only once every test
    /// that it failed is set aside, so it is enough to watch one of them.
    watched: BTreeMap<String, Vec<(u64, Digest)>>,
}

impl Flaky {
    pub(crate) fn tests_of(&self, task: usize) -> BTreeSet<String> {
        self.0.get(&task).map(|known| known.tests.clone()).unwrap_or_default()
    }

    /// Takes in a trial's outcome, and returns the work that must be graded again. That may include its own.
    pub(crate) fn note(&mut self, task: usize, trial: u64, outcome: &Outcome) -> Vec<StoredWork> {
        if outcome.found_flaky.is_empty() && outcome.failed_on.is_none() {
            return Vec::new();
        }
        let OfTask { tests, watched } = self.0.entry(task).or_default();
        tests.extend(outcome.found_flaky.iter().cloned());
        if let Some(test) = &outcome.failed_on {
            watched.entry(test.clone()).or_default().push((trial, outcome.record));
        }

        let cleared = watched.extract_if(.., |test, _| tests.contains(test)).flat_map(|(_, trials)| trials);
        cleared.map(|(trial, record)| StoredWork { trial, record }).collect()
    }
}
