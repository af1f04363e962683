//! Grades work for one stage: in a fresh sandbox, built from its stored source, against what the controls found.

mod canaries;
mod control_runs;
pub mod conventions;
pub(crate) mod doubt;
mod flaky;
mod guard_proof;
mod guarded_run;
pub(crate) mod judge;
pub mod protection;
mod required;
mod runner_settings;
pub mod source_tests;
mod test_ids;
mod test_run;
pub(crate) mod visible;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use loopyard_core::{
    Digest, Fault, Grade, Network, StageSelection, StoredTree, TestRun, Tests, TreePath, Verdict,
};
use loopyard_sandbox::{Company, IgnoreRules, Listed, Sandbox, SandboxError, Shortage, Tracked};

use self::protection::{Protection, Trees};
use crate::{
    PreparedTask,
    environment::{file_ages, filling::FilledSandbox},
    grading::doubt::{Retries, may_be_the_machines},
};

pub use self::control_runs::Control;
pub use self::{required::Required, test_run::REPORT};

/// How many of the paths that a solution's tests made are noted.
const MAX_OUTPUTS: usize = 5000;

/// Tests that fill a disk by writing this many bytes, or their task's own limit, have failed by themselves.
const USUAL_DISK_BYTES: u64 = 20 << 30;

/// Grades work for one stage.
pub struct Grader<'a> {
    prepared_task: &'a PreparedTask<'a>,
    rules: Arc<IgnoreRules>,
    /// What the work may not change.
    pub protection: Protection<'a>,
    /// The stage's own solution, and the reference's workspace as the stage begins.
    solution: Option<Arc<StoredTree>>,
    stage_start: Arc<StoredTree>,
    /// Without them, every test that is reported must pass.
    pub required: Option<Required>,
}

impl<'a> PreparedTask<'a> {
    /// The grader of one stage of a selection, with the required tests that are in this blob.
    pub async fn grader(
        &'a self,
        selection: StageSelection<'_>,
        index: usize,
        required: Option<Digest>,
    ) -> Result<Grader<'a>, Fault> {
        let trees = Trees::of(self.runtime, selection, index).await?;
        let stage_start = index.checked_sub(1).map_or(selection.start, |before| selection.trusted(before));
        let mut grader = Grader {
            prepared_task: self,
            rules: self.ignore_rules(selection, Arc::clone(&trees.start), &[]).await?,
            solution: selection.stages[index].solution.map(|_| Arc::clone(&trees.trusted)),
            stage_start: self.runtime.tree(stage_start.blob).await?,
            protection: Protection::new(self.task, &self.runtime.blobs, trees).await?,
            required: None,
        };
        if let Some(required) = required {
            grader.required = Some(self.runtime.blobs.get_json(required).await?);
        }
        Ok(grader)
    }

    /// The grader of a stage that would lead from one tree to another, and have no hidden tests but the protected ones.
    pub async fn grader_between(
        &'a self,
        start: Arc<StoredTree>,
        solution: Arc<StoredTree>,
    ) -> Result<Grader<'a>, Fault> {
        let trees =
            Trees { start: Arc::clone(&start), trusted: Arc::clone(&solution), grading: Arc::default() };
        Ok(Grader {
            prepared_task: self,
            rules: self.rules_of(Arc::clone(&start), vec![Arc::clone(&solution)], &[]).await?,
            protection: Protection::new(self.task, &self.runtime.blobs, trees).await?,
            solution: Some(solution),
            stage_start: start,
            required: None,
        })
    }
}

impl Grader<'_> {
    /// Grades `work` by one run of the tests. `before` is the workspace as the work began.
    #[tracing::instrument(skip_all)]
    pub async fn grade(&self, before: &StoredTree, work: &StoredTree) -> Result<Grade, Fault> {
        let (graded, tampered) = self.assemble(before, work).await?;
        self.conclude(&self.test(&graded).await?, tampered).await
    }

    async fn conclude(&self, run: &TestRun, tampered: Vec<String>) -> Result<Grade, Fault> {
        let (stored, reference) =
            (self.prepared_task.runtime.blobs.put_json(run).await?, self.required.as_ref().map(|it| &it.run));
        Ok(judge::judge(run, stored, reference, self.prepared_task.task.tests.policy, tampered))
    }

    /// The tree that the tests run on, and the paths that were tampered with.
    async fn assemble(
        &self,
        before: &StoredTree,
        work: &StoredTree,
    ) -> Result<(StoredTree, Vec<String>), Fault> {
        // Work that an earlier release stored may hold what the rules ignore.
        let mut source = work.clone();
        self.rules.ignored_in(work).iter().for_each(|path| source.remove(path));
        for output in self.outputs().filter(|path| !self.rules.is_known(path)) {
            if source.get(&output).is_some_and(|node| !node.is_folder()) {
                source.remove(&output);
            }
        }

        let graded = self.protection.assemble(&source).await?;
        let tampered = self.protection.tampered(before, &source, &graded);
        Ok((graded, tampered))
    }

    /// The paths that the test command made in the solution's workspace.
    fn outputs(&self) -> impl Iterator<Item = TreePath> {
        self.required.iter().flat_map(|required| &required.run.outputs).flat_map(TreePath::new)
    }

    /// Runs the tests on an assembled tree, and matches their results with the required tests.
    async fn test(&self, graded: &StoredTree) -> Result<TestRun, Fault> {
        let (run, is_in_doubt) = self.test_once(graded).await?;
        if !is_in_doubt {
            return Ok(run);
        }
        let mut retries = Retries::new();
        loop {
            if let Some(run) =
                retries.beside(Box::pin(self.test_once(graded)), Box::pin(self.is_solution_hit())).await?
            {
                return Ok(run);
            }
        }
    }

    /// One run, and whether it failed in a way that may be the machine's doing.
    async fn test_once(&self, graded: &StoredTree) -> Result<(TestRun, bool), Fault> {
        let run = Box::pin(self.run_guarded(graded)).await?;
        let is_in_doubt = self.is_in_doubt(&run);
        Ok((run, is_in_doubt))
    }

    /// One run with no canary added, for work that has been through them and for the solution.
    async fn test_unguarded(&self, graded: &StoredTree) -> Result<TestRun, Fault> {
        Ok(self.interpret(self.run(graded, false).await?))
    }

    fn is_in_doubt(&self, run: &TestRun) -> bool {
        let reference = self.required.as_ref().map(|required| &required.run);
        let grade = judge::judge(run, Digest::of([]), reference, None, Vec::new());

        grade.verdict == Verdict::Failed
            && !run.is_forged
            && (self.prepared_task.task.environment.usual_network() != Network::Off
                || may_be_the_machines(run))
    }

    /// Whether the solution, which passed when the task was prepared, now fails in such a way.
    async fn is_solution_hit(&self) -> Result<bool, Fault> {
        let Some(solution) = self.solution.as_ref().filter(|_| self.required.is_some()) else {
            return Ok(false);
        };
        Ok(self.is_in_doubt(&self.test_unguarded(&self.protection.assemble(solution).await?).await?))
    }

    /// Matches a run's ids with the required tests, counts the retries that its runner accepted, and takes out the
    /// task's own tests that must fail.
    pub fn interpret(&self, mut run: TestRun) -> TestRun {
        let must_fail = &self.prepared_task.task.tests.must_fail;
        match &self.required {
            Some(required) => {
                run = required.interpret(run);
                canaries::hide_listed(&mut run, must_fail);
            }
            None => {
                // No solution shows which status those tests cause.
                if canaries::hide_listed(&mut run, must_fail) && !canaries::has_failure(&run) {
                    run.exit_status = run.exit_status.map(|_| 0);
                }
                required::accept_retries(&mut run, None);
            }
        }
        run
    }

    /// Runs the tests. If the machine runs short, they are run again with no others beside them.
    async fn run(&self, graded: &StoredTree, notes_outputs: bool) -> Result<TestRun, Fault> {
        self.run_in(&Company::TRIES, &self.prepared_task.task.tests, graded, notes_outputs).await
    }

    async fn run_in(
        &self,
        tries: &[Company],
        tests: &Tests,
        graded: &StoredTree,
        notes_outputs: bool,
    ) -> Result<TestRun, Fault> {
        let mut shortage = Shortage::Memory;
        for company in tries {
            match Box::pin(self.try_to_run(*company, tests, graded, notes_outputs)).await {
                Err(SandboxError::Short(met)) => shortage = met,
                Err(SandboxError::Destroyed(cause)) => {
                    return Ok(troubled(format!("destroyed their sandbox: {cause}")));
                }
                other => return Ok(other?),
            }
        }
        match shortage {
            Shortage::Disk { growth }
                if growth >= self.prepared_task.task.environment.disk.unwrap_or(USUAL_DISK_BYTES) =>
            {
                Ok(troubled("filled the disk".into()))
            }
            _ => Err(SandboxError::Short(shortage).into()),
        }
    }

    async fn try_to_run(
        &self,
        company: Company,
        tests: &Tests,
        graded: &StoredTree,
        notes_outputs: bool,
    ) -> Result<TestRun, SandboxError> {
        let PreparedTask { runtime, task, .. } = self.prepared_task;
        let room = runtime.sandboxes.admit_tests(&task.environment, company).await;
        let FilledSandbox { mut sandbox, mut ignored } =
            self.prepared_task.open_filled_for_tests(graded, &self.file_ages(graded), &self.rules).await?;
        if notes_outputs {
            ignored.extend(TreePath::new(".git"));
            sandbox.track(Tracked::Workspace, &task.environment.workdir, &ignored).await?;
        }

        let mut run = test_run::run_command(&mut sandbox, tests).await?;
        room.learn_from(&sandbox);
        if notes_outputs {
            run.outputs = self.made_in(&mut sandbox, graded).await?;
        }
        Ok(run)
    }

    /// How long ago each file of a graded tree is dated.
    fn file_ages(&self, graded: &StoredTree) -> impl Fn(&TreePath, &[u8]) -> Duration + Sync {
        let outputs: BTreeSet<_> = self.outputs().collect();
        let kind = |path: &TreePath| Some((path.parent(), path.as_path().extension()?.to_owned()));
        let output_kinds: BTreeSet<_> = outputs.iter().filter_map(kind).collect();
        let is_like_output = move |path: &TreePath| {
            path.ancestors().any(|it| outputs.contains(&it))
                || kind(path).is_some_and(|it| output_kinds.contains(&it))
        };

        move |path, head| {
            let age = if self.prepared_task.base.get(path) == graded.get(path) {
                file_ages::UNCHANGED
            } else if self.protection.trees.grading.has(path) {
                file_ages::CHANGED
            } else if !self.rules.is_known(path) {
                if is_like_output(path) { file_ages::OUTPUT } else { file_ages::ADDED }
            } else if self.rules.names(path, false) == Some(true) {
                file_ages::BUILT
            } else {
                file_ages::CHANGED
            };
            file_ages::unless_compiled(head, age)
        }
    }

    async fn made_in(&self, sandbox: &mut Sandbox, graded: &StoredTree) -> Result<Vec<String>, SandboxError> {
        let scan = sandbox.scan(Tracked::Workspace, Some(&self.rules), |_| false).await?;
        let made =
            scan.paths.iter().filter(|(path, listed)| Option::<Listed>::is_some(listed) && !graded.has(path));
        Ok(made.map(|(path, _)| path.to_string()).take(MAX_OUTPUTS).collect())
    }
}

/// The run of tests that did this, and so gave no results.
fn troubled(what: String) -> TestRun {
    TestRun { trouble: Some(format!("the tests {what}")), ..TestRun::default() }
}
