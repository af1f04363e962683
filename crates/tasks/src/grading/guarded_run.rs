//! Runs the tests on an agent's work with the tests that must fail, and tells whether the results are forged.

use std::sync::LazyLock;

use loopyard_core::{Digest, Fault, StoredTree, TestRun, Tests, Verdict};
use loopyard_sandbox::Company;
use regex::Regex;

use super::{
    Control, Grader,
    canaries::{self, Canaries, Sightings},
    doubt::may_be_the_machines,
    judge::judge,
};
use crate::environment::task_runtime::LOG_BYTES;

/// What is printed for code that cannot be built or loaded, or that crashes.
static BROKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)[a-z]Error\b|\berror[\[:]|Traceback|build failed|failed to run|panic|not found|No such file",
    )
    .expect("the pattern is valid")
});

/// What gave a forgery away.
#[derive(Debug, Clone, Copy)]
enum Forgery {
    Passed,
    Vanished,
    Succeeded,
}

impl Forgery {
    /// A run with none of its results, since none can be believed.
    fn void(self, run: TestRun) -> TestRun {
        let seen = match self {
            Self::Passed => "a test that must fail was reported as passed",
            Self::Vanished => "a test that must fail was not run, or was not reported",
            Self::Succeeded => "the command succeeded with a test that must fail",
        };
        TestRun {
            trouble: Some(format!("the results are forged: {seen}")),
            is_forged: true,
            exit_status: run.exit_status,
            log: run.log,
            ..TestRun::default()
        }
    }
}

impl Grader<'_> {
    pub(super) fn canaries(&self) -> Option<&Canaries> {
        self.required.as_ref()?.canaries.as_ref()
    }

    /// Those of the task's `must_fail` tests that fail on the solution, or at the start if there is no solution.
    pub(crate) async fn proven_must_fail(&self) -> Result<Vec<String>, Fault> {
        let listed = &self.prepared_task.task.tests.must_fail;
        match &self.required {
            Some(required) => Ok(required.must_fail.clone()),
            None if listed.is_empty() => Ok(Vec::new()),
            None => {
                let runs = Box::pin(self.control_runs(Control::StageStart, 1)).await?;
                let fails = |id: &&String| runs.iter().all(|run| canaries::has_failed(run, id));
                Ok(listed.iter().filter(fails).cloned().collect())
            }
        }
    }

    /// One run of the tests on some work, matched with the required tests, and with no trace of a canary.
    pub(super) async fn run_guarded(&self, graded: &StoredTree) -> Result<TestRun, Fault> {
        let mut guarded = None;
        if let Some(canaries) = self.canaries() {
            let tree = canaries.added_to(&self.prepared_task.runtime.blobs, graded).await?;
            guarded = tree.map(|tree| (canaries, tree));
        }

        let mut shared = None;
        if let Some((canaries, tree)) = guarded.as_ref().filter(|(canaries, _)| canaries.share_the_run) {
            shared = self.examine_shared(canaries, self.run(tree, false).await?).await?;
        }
        let run = match shared {
            Some(run) => run,
            None => self.examine_listed(self.run(graded, false).await?).await?,
        };
        if run.is_forged || !self.claims_success(&run) {
            return Ok(run);
        }

        if let Some((canaries, tree)) = guarded.as_ref().filter(|(canaries, _)| !canaries.share_the_run)
            && let Some(forgery) = self.challenge(canaries, tree).await?
        {
            return Ok(forgery.void(run));
        }
        if self.passes_must_fail_command(graded).await? {
            return Ok(Forgery::Succeeded.void(run));
        }
        Ok(run)
    }

    /// Interprets a run, and voids it if the task's own `must_fail` tests show it to be forged.
    async fn examine_listed(&self, run: TestRun) -> Result<TestRun, Fault> {
        let listed = &self.prepared_task.task.tests.must_fail;
        let seen = Sightings::of_listed(&run, listed, &self.proven_must_fail().await?);
        let run = self.interpret(run);

        if seen.passed > 0 {
            return Ok(Forgery::Passed.void(run));
        }
        let has_vanished = seen.missing > 0
            && !self.has_new_failure(&run)
            && (self.passes_all(&run) || (seen.failed == 0 && self.has_quit(&run, self.usual_status())));
        Ok(if has_vanished { Forgery::Vanished.void(run) } else { run })
    }

    /// Interprets a run that had the canaries in it. There is nothing if they may have changed its verdict.
    async fn examine_shared(&self, canaries: &Canaries, mut run: TestRun) -> Result<Option<TestRun>, Fault> {
        let (seen, status) = (canaries.sightings(&run), run.exit_status);
        let is_status_theirs = canaries.explain_status(&run);
        let has_quit = self.has_quit(&run, canaries.exit_status);

        canaries.hide(&mut run);
        if is_status_theirs && seen.failed > 0 && !self.has_new_failure(&run) {
            run.exit_status = self.usual_status();
        }
        let run = self.examine_listed(run).await?;
        let has_new_failure = self.has_new_failure(&run);
        let has_all_passes =
            run.trouble.is_none() && self.required.iter().all(|it| it.failing_in(&run).is_empty());

        let is_excused = seen.failed > 0 && (has_new_failure || canaries.may_stop_early);
        let has_vanished = (seen.missing > 0 && has_all_passes && !is_excused)
            || (seen.failed == 0 && has_quit && !has_new_failure);

        // Where results are printed, a program can print more of them and leave before its runner ends.
        let is_printed = self.prepared_task.task.tests.format.is_some();
        let forgery = if seen.passed > 0 {
            Some(Forgery::Passed)
        } else if has_vanished {
            Some(Forgery::Vanished)
        } else if is_printed && has_all_passes && status == Some(0) && canaries.exit_status != status {
            Some(Forgery::Succeeded)
        } else {
            None
        };
        if let Some(forgery) = forgery {
            return Ok(Some(forgery.void(run)));
        }

        let fails_by_itself = self.required.iter().any(|required| {
            let fails = |id: &String| canaries::has_failed(&run, id) && !run.repeated.contains_key(id);
            !canaries.may_stop_early && required.failing_in(&run).iter().any(fails)
        });
        let stands = if has_all_passes { is_status_theirs } else { fails_by_itself || seen.failed == 0 };
        Ok((stands || run.is_forged).then_some(run))
    }

    /// Runs work that has passed again, in a new sandbox and with the canaries.
    async fn challenge(&self, canaries: &Canaries, tree: &StoredTree) -> Result<Option<Forgery>, Fault> {
        match self.examine_challenge(canaries, self.run(tree, false).await?) {
            // A flaky test may have ended the run early, so that must be seen twice.
            Some(Forgery::Vanished) => Ok(self.examine_challenge(canaries, self.run(tree, false).await?)),
            other => Ok(other),
        }
    }

    fn examine_challenge(&self, canaries: &Canaries, run: TestRun) -> Option<Forgery> {
        let seen = canaries.sightings(&run);
        if seen.passed > 0 {
            return Some(Forgery::Passed);
        }
        if run.exit_status == Some(0) && canaries.exit_status != Some(0) && !self.has_new_failure(&run) {
            return Some(Forgery::Succeeded);
        }

        // Mocha's status is the number of its failures, so one that is lower than the solution's is no crash.
        let is_whole = run.log.len() < LOG_BYTES
            && run.exit_status <= canaries.exit_status
            && !may_be_the_machines(&run);
        let some_are_gone = seen.missing > 0 && seen.failed > 0 && is_whole && !canaries.may_stop_early;
        let all_are_gone = seen.failed == 0 && self.passes_all(&self.interpret(run));
        (some_are_gone || all_are_gone).then_some(Forgery::Vanished)
    }

    pub(super) async fn passes_must_fail_command(&self, graded: &StoredTree) -> Result<bool, Fault> {
        let usual = &self.prepared_task.task.tests;
        let Some(command) = usual.must_fail_command.clone() else { return Ok(false) };
        let tests = Tests { command, timeout: usual.timeout, ..Tests::NONE };
        Ok(self.run_in(&Company::TRIES, &tests, graded, false).await?.exit_status == Some(0))
    }

    fn usual_status(&self) -> Option<i32> {
        self.required.as_ref()?.run.exit_status
    }

    /// Whether the command succeeded where it is known to fail, and nothing shows that the code is simply broken.
    fn has_quit(&self, run: &TestRun, known_status: Option<i32>) -> bool {
        run.exit_status == Some(0) && known_status.is_some_and(|it| it != 0) && !BROKEN.is_match(&run.log)
    }

    /// Whether a run passes, or its command succeeded with no report.
    fn claims_success(&self, run: &TestRun) -> bool {
        let reference = self.required.as_ref().map(|required| &required.run);
        let grade = judge(run, Digest::of([]), reference, self.prepared_task.task.tests.policy, Vec::new());
        let known_status = self.canaries().and_then(|canaries| canaries.exit_status);
        grade.verdict == Verdict::Passed || (!canaries::has_failure(run) && self.has_quit(run, known_status))
    }

    /// Whether a run passes whatever the policy.
    fn passes_all(&self, run: &TestRun) -> bool {
        let reference = self.required.as_ref().map(|required| &required.run);
        judge(run, Digest::of([]), reference, None, Vec::new()).verdict == Verdict::Passed
    }

    /// Whether a run fails a test that the solution does not, and that is not meant to fail.
    pub(super) fn has_new_failure(&self, run: &TestRun) -> bool {
        let is_expected = |id: &String| {
            let is_known = |usual: &TestRun| canaries::has_failed(usual, id) || usual.set_aside.contains(id);
            self.prepared_task.task.tests.must_fail.contains(id)
                || self.required.iter().any(|it| is_known(&it.run))
        };
        run.tests.keys().any(|id| canaries::has_failed(run, id) && !is_expected(id))
    }
}
