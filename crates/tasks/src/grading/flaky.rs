//! Tells work that fails from work that met a flaky test, by running the solution again as the control.

use std::collections::BTreeSet;

use loopyard_core::{Digest, Fault, Grade, StoredTree, TestRun, Verdict, text};

use super::{Control, Grader, Required, judge};

/// Work that fails no more tests than this, or than one in a hundred, may only have been unlucky.
const FEW_TESTS: usize = 3;

/// Each such failure adds a run of the solution, up to this many. After so many, a test that also fails at the
/// start is taken to be steady.
const USUAL_RUNS: usize = 10;

/// The most runs of the solution, where the work has both failed and passed a test. They find a test that fails one
/// time in ten with a chance of 96%.
const MAX_RUNS: usize = 30;

impl Grader<'_> {
    /// Grades `work` for its verdict. `flaky` are the tests that other trials have found to be so.
    #[tracing::instrument(name = "grade", skip_all)]
    pub async fn grade_finally(
        &mut self,
        before: &StoredTree,
        work: &StoredTree,
        flaky: &BTreeSet<String>,
    ) -> Result<Grade, Fault> {
        self.set_aside(flaky).await?;
        let (graded, tampered) = self.assemble(before, work).await?;
        let run = self.test(&graded).await?;

        let mut found_flaky = Vec::new();
        if work != before && run.trouble.is_none() {
            let found = Box::pin(self.find_flaky(&graded, &run)).await?;
            found_flaky = self.set_aside(&found).await?;
        }
        Ok(Grade { found_flaky, ..self.conclude(&run, tampered).await? })
    }

    /// The tests that prove flaky on the solution, if a run's failures could be chance.
    async fn find_flaky(&self, graded: &StoredTree, run: &TestRun) -> Result<BTreeSet<String>, Fault> {
        let Some(required) = &self.required else { return Ok(BTreeSet::new()) };
        let failing = required.failing_in(run);
        let is_regression = required.failing_at_start.as_ref().map(|at_start| at_start.is_disjoint(&failing));
        let are_few = failing.len() <= FEW_TESTS.max(required.run.tests.len() / 100);
        if failing.is_empty() || !(are_few || is_regression == Some(true)) {
            return Ok(BTreeSet::new());
        }

        let (mut runs, mut flaky) = self.flaky_on_solution(0).await?;
        if failing.is_subset(&flaky) || (runs >= USUAL_RUNS && is_regression == Some(false)) {
            return Ok(flaky);
        }
        let failing_again = required.failing_in(&self.test_unguarded(graded).await?);
        if runs < USUAL_RUNS {
            (runs, flaky) = self.flaky_on_solution(runs + 1).await?;
        }
        let is_unsteady = |flaky: &BTreeSet<String>| {
            !failing.is_subset(flaky) && failing.difference(flaky).all(|id| !failing_again.contains(id))
        };
        while runs < MAX_RUNS && is_unsteady(&flaky) {
            (runs, flaky) = self.flaky_on_solution(runs + 1).await?;
        }
        Ok(flaky)
    }

    /// How often the solution has been run, which is at least so often, and the required tests that it has failed.
    async fn flaky_on_solution(&self, least: usize) -> Result<(usize, BTreeSet<String>), Fault> {
        let runs = self.control_runs(Control::Solution, least).await?;
        if let Some(flaw) = runs.iter().find_map(|run| run.trouble.as_ref()) {
            return Err(Fault::transient(format!(
                "run again as a control, the solution cannot be tested: {flaw}"
            )));
        }
        let failing = |(required, run): (&Required, TestRun)| required.failing_in(&required.interpret(run));
        Ok((runs.len(), self.required.iter().cycle().zip(runs).flat_map(failing).collect()))
    }

    /// Stops requiring some tests, and returns those that were. It fails if nothing would then be left to ask.
    async fn set_aside(&mut self, flaky: &BTreeSet<String>) -> Result<Vec<String>, Fault> {
        let Some(mut fewer) = self.required.clone().filter(|_| !flaky.is_empty()) else {
            return Ok(Vec::new());
        };
        let set_aside = fewer.set_aside(flaky);
        if set_aside.is_empty() {
            return Ok(set_aside);
        }

        let (idle, policy) =
            (self.idle_run(Control::StageStart).await?, self.prepared_task.task.tests.policy);
        let idle_passes = |required: &Required| {
            judge::judge(&idle, Digest::of([]), Some(&required.run), policy, Vec::new()).verdict
                == Verdict::Passed
        };
        let was_sound = !self.required.as_ref().is_some_and(idle_passes);
        if fewer.run.passed_ids().is_empty() || (was_sound && idle_passes(&fewer)) {
            let tests = text::count(set_aside.len(), "test");
            return Err(Fault::permanent(format!(
                "the task is unsound: it has {tests} that its solution passes only some of the time ({}), and no \
                 other that fails if nothing is done",
                set_aside[0]
            )));
        }
        self.required = Some(fewer);
        Ok(set_aside)
    }
}
