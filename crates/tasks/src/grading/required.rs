//! The tests that a stage requires: those that its solution passes every time, and that any right fix would have.

use std::collections::BTreeSet;

use loopyard_core::{TestRun, TestStatus};
use serde::{Deserialize, Serialize};

use super::{
    canaries::{self, Canaries},
    test_ids,
};

/// What the controls of one stage found. It reads as a [`TestRun`] too.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Required {
    /// The solution's first run, without the tests that are not required of anyone though it passed them.
    #[serde(flatten)]
    pub run: TestRun,
    /// The starts of the ids that end in a random value.
    #[serde(default)]
    random_prefixes: BTreeSet<String>,
    /// The tests that only the solution's own source has.
    #[serde(default)]
    pub(crate) source_only: Vec<String>,
    /// The required tests that fail if nothing is done, where that has been tried.
    #[serde(default)]
    pub(crate) failing_at_start: Option<BTreeSet<String>>,
    /// Those of the task's `must_fail` tests that are run in this stage, and fail on its solution.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) must_fail: Vec<String>,
    /// The tests that must fail, and that the grader adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) canaries: Option<Canaries>,
}

impl Required {
    /// What some runs of a solution agree on.
    pub(crate) fn of(runs: &[TestRun]) -> Self {
        let mut run = runs.first().cloned().unwrap_or_default();
        accept_retries(&mut run, None);
        let random_prefixes = runs.iter().flat_map(|other| test_ids::random_prefixes(&run, other)).collect();

        let mut required = Self { run, random_prefixes, ..Self::default() };
        let others: Vec<_> = runs.iter().skip(1).map(|other| required.interpret(other.clone())).collect();
        let passes = |run: &TestRun, id: &str| run.tests.get(id) == Some(&TestStatus::Passed);
        let is_flaky =
            |id: &&String| others.iter().any(|other| passes(other, id) != passes(&required.run, id));

        let flaky: Vec<_> = required.run.tests.keys().filter(is_flaky).cloned().collect();
        required.set_aside(&flaky);
        required
    }

    /// A run with its ids matched to these, and with the retries that its runner accepted as passes.
    pub(crate) fn interpret(&self, mut run: TestRun) -> TestRun {
        test_ids::align(&mut run, &self.run, &self.random_prefixes);
        accept_retries(&mut run, Some(&self.run));
        run
    }

    /// The required tests that a run, already interpreted, did not pass.
    pub fn failing_in(&self, run: &TestRun) -> BTreeSet<String> {
        self.run.passed_ids().difference(&run.passed_ids()).map(|id| (*id).to_owned()).collect()
    }

    /// Stops requiring some tests, since they are flaky. Returns those that it had.
    pub fn set_aside<'a>(&mut self, flaky: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let had: Vec<_> =
            flaky.into_iter().filter(|id| self.run.tests.remove(*id).is_some()).cloned().collect();
        self.run.repeated.retain(|id, _| !had.contains(id));
        self.run.set_aside.extend(had.iter().cloned());
        had
    }

    /// Notes which of a task's `must_fail` tests fail in all these runs of its solution. It is a flaw if one passes.
    pub(super) fn take_out_listed(&mut self, listed: &[String], runs: &[TestRun]) -> Result<(), String> {
        let passes = |id: &&String| runs.iter().any(|run| run.tests.get(*id) == Some(&TestStatus::Passed));
        if let Some(id) = listed.iter().find(passes) {
            return Err(format!("passes {id}, which `must_fail` lists"));
        }
        let fails = |id: &&String| runs.iter().all(|run| canaries::has_failed(run, id));
        self.must_fail = listed.iter().filter(fails).cloned().collect();
        canaries::hide_listed(&mut self.run, listed);
        Ok(())
    }

    /// Stops requiring some tests, since only the solution's own source has them.
    pub(crate) fn leave_out(&mut self, source_only: Vec<String>) {
        self.run.tests.retain(|id, _| !source_only.contains(id));
        self.source_only = source_only;
    }
}

/// An id that fails and then passes is one test that was tried again, or two that share an id. It is a retry if the
/// id passes as often as it does on the solution, and the runner did not fail on its account.
pub(super) fn accept_retries(run: &mut TestRun, reference: Option<&TestRun>) {
    let has_other_failure =
        run.tests.iter().any(|(id, it)| *it >= TestStatus::Failed && !run.repeated.contains_key(id));
    if run.exit_status != Some(0) && !(has_other_failure && reference.is_some()) {
        return;
    }
    for (id, passes) in &run.repeated {
        let needed = reference.and_then(|reference| reference.repeated.get(id)).copied().unwrap_or(1);
        if let Some(status) =
            run.tests.get_mut(id).filter(|it| **it >= TestStatus::Failed && *passes >= needed)
        {
            *status = TestStatus::Passed;
        }
    }
}
