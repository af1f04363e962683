//! What a log says of each test.

use std::collections::HashMap;

use serde::Deserialize;

/// The most tests that a count in a log may stand for. No real suite has more, and each takes memory.
const MAX_COUNTED: usize = 200_000;

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Passed,
    ExpectedFailure,
    Skipped,
    /// A word that a harness took for a status, and that means nothing to its rule.
    Other,
    Failed,
    Error,
}

impl Status {
    pub(crate) fn passed_if(has_passed: bool) -> Self {
        if has_passed { Self::Passed } else { Self::Failed }
    }

    pub(crate) fn is_failure(self) -> bool {
        self >= Self::Failed
    }
}

/// Each test's status, with the place where it was first named.
#[derive(Default)]
pub(crate) struct Statuses(pub(crate) HashMap<String, (usize, Status)>);

impl Statuses {
    pub(crate) fn get(&self, id: &str) -> Option<Status> {
        self.0.get(id).map(|(_, status)| *status)
    }

    pub(super) fn set(&mut self, id: &str, status: Status) {
        *self.entry(id, status) = status;
    }

    pub(super) fn set_if_new(&mut self, id: &str, status: Status) {
        self.entry(id, status);
    }

    pub(super) fn set_if_worse(&mut self, id: &str, status: Status) {
        let known = self.entry(id, status);
        *known = status.max(*known);
    }

    /// Makes up tests for a runner that only counts them: `PREFIX0` or `PREFIX1`, and so on.
    pub(super) fn set_counted(&mut self, prefix: &str, first: usize, count: usize, status: Status) {
        for number in (first..).take(count.min(MAX_COUNTED)) {
            self.set(&format!("{prefix}{number}"), status);
        }
    }

    /// The same under other ids. Of tests that come to share an id, the one that was first named last decides.
    pub(crate) fn renamed(self, rename: fn(&str) -> String) -> Self {
        let mut renamed = Self::default();
        self.into_ordered().for_each(|(id, status)| renamed.set(&rename(&id), status));
        renamed
    }

    pub(super) fn into_ordered(self) -> impl Iterator<Item = (String, Status)> {
        let mut tests: Vec<_> = self.0.into_iter().collect();
        tests.sort_by_key(|(_, (place, _))| *place);
        tests.into_iter().map(|(id, (_, status))| (id, status))
    }

    fn entry(&mut self, id: &str, status: Status) -> &mut Status {
        let place = self.0.len();
        &mut self.0.entry(id.to_owned()).or_insert((place, status)).1
    }
}
