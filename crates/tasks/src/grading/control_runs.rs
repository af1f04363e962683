//! Runs of a stage's solution and of its untouched start, which are noted in the home so that each is made only once.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use futures::future::try_join_all;
use loopyard_core::{Digest, Fault, StoredTree, TestRun, TreePath};
use loopyard_sandbox::Company;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Grader, Required, judge::flaw_of_solution, source_tests, test_run};
use crate::{
    PreparedTask, environment::own_release::host_packages_stamp, globs::is_source,
    grading::doubt::may_be_the_machines,
};

/// How long a control's result is trusted. A test may depend on the date, or on a service.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// What a control runs the tests on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Control {
    /// The stage's solution.
    Solution,
    /// The reference's workspace as the stage begins.
    StageStart,
    /// The workspace that the whole trial starts from.
    TrialStart,
}

#[derive(Serialize, Deserialize)]
struct Note<T> {
    made_at: SystemTime,
    result: T,
}

impl PreparedTask<'_> {
    /// The key of a control's result here: on this kind of sandbox, with these programs and limits.
    pub(crate) fn control_key(&self, subject: impl Serialize) -> Digest {
        let kind = self.runtime.sandboxes.kind();
        let host = kind.uses_host_programs().then(host_packages_stamp);
        Digest::of_json(json!([kind, host, self.setup_hash, self.task.environment, subject]))
    }

    pub(crate) fn recall_control<T: serde::de::DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let note: Note<T> = self.runtime.cache.section("controls").get(key)?;
        note.made_at.elapsed().is_ok_and(|age| age < LIFETIME).then_some(note.result)
    }

    pub(crate) fn note_control(&self, key: Digest, result: impl Serialize) {
        self.runtime.cache.section("controls").put(key, &Note { made_at: SystemTime::now(), result });
    }
}

impl Grader<'_> {
    pub(super) async fn control_tree(&self, control: Control) -> Result<(StoredTree, Digest), Fault> {
        let work = match control {
            Control::Solution => self.solution.as_ref().unwrap_or(&self.protection.trees.trusted),
            Control::StageStart => &self.stage_start,
            Control::TrialStart => &self.protection.trees.start,
        };
        let (graded, tests) = (self.protection.assemble(work).await?, &self.prepared_task.task.tests);
        let subject = json!([
            tests.command,
            tests.format,
            tests.timeout,
            graded.fingerprint(),
            self.prepared_task.base.fingerprint()
        ]);
        let key = self.prepared_task.control_key(subject);
        Ok((graded, key))
    }

    /// Every run of a control that has been made here, and at least so many.
    pub async fn control_runs(&self, control: Control, least: usize) -> Result<Vec<TestRun>, Fault> {
        let (blobs, (graded, key)) = (&self.prepared_task.runtime.blobs, self.control_tree(control).await?);
        let _turn = self.prepared_task.runtime.lock(key).await;

        let (mut stored, mut runs) = (Vec::<Digest>::new(), Vec::new());
        for digest in self.prepared_task.recall_control::<Vec<Digest>>(key).unwrap_or_default() {
            // `gc` may have removed it.
            if let Ok(run) = blobs.get_json(digest).await {
                stored.push(digest);
                runs.push(run);
            }
        }
        let is_solution = control == Control::Solution;
        let mut new =
            try_join_all((runs.len()..least).map(|_| Box::pin(self.run(&graded, is_solution)))).await?;

        // A crowded machine must not make a task unsound.
        let is_in_doubt =
            |run: &TestRun| is_solution && flaw_of_solution(run).is_some() && may_be_the_machines(run);
        for run in &mut new {
            if is_in_doubt(run) {
                *run = self.run_in(&[Company::Alone], &self.prepared_task.task.tests, &graded, true).await?;
            }
            if is_in_doubt(run) {
                break;
            }
        }

        // What went wrong with a solution may have been the machine's doing, so it is tried anew next time.
        for run in new.iter().filter(|run| !is_solution || flaw_of_solution(run).is_none()) {
            stored.push(blobs.put_json(run).await?);
            self.prepared_task.note_control(key, &stored);
        }
        runs.extend(new);
        Ok(runs)
    }

    /// One run of a control in which nothing was done, matched with the required tests.
    pub async fn idle_run(&self, control: Control) -> Result<TestRun, Fault> {
        Ok(self.interpret(self.control_runs(control, 1).await?.swap_remove(0)))
    }

    /// The source files that the stage's solution changes, and that nothing opens while its tests are built and run.
    pub(crate) async fn unread_files(&self) -> Result<Vec<String>, Fault> {
        let (graded, _) = self.control_tree(Control::Solution).await?;
        let is_changed =
            |path: &TreePath| self.stage_start.get(path) != graded.get(path) && self.protection.is_work(path);
        let changed = graded.only(|path, node| !node.is_folder() && is_source(path) && is_changed(path));
        if changed.paths() == 0 {
            return Ok(Vec::new());
        }

        let PreparedTask { runtime, task, .. } = self.prepared_task;
        let _room = runtime.sandboxes.admit_tests(&task.environment, Company::Shared).await;
        let ages = self.file_ages(&graded);
        let mut sandbox = self.prepared_task.open_copy_for_tests(&graded, &ages, &self.rules).await?.sandbox;
        sandbox.watch_workspace().await?;
        test_run::run_command(&mut sandbox, &task.tests).await?;

        let Some(reads) = sandbox.reads().await? else { return Ok(Vec::new()) };
        let reads: BTreeSet<_> = reads.into_iter().flatten().collect();
        Ok(changed
            .iter()
            .filter(|(path, node)| !node.is_folder() && !reads.contains(path))
            .map(|(path, _)| path.to_string())
            .collect())
    }

    /// Has its controls run anew the next time that they are wanted.
    pub(crate) async fn forget_controls(&self) -> Result<(), Fault> {
        for control in [Control::Solution, Control::StageStart, Control::TrialStart] {
            self.prepared_task.runtime.cache.section("controls").remove(self.control_tree(control).await?.1);
        }
        let guard_key = self.guard_key(self.control_tree(Control::Solution).await?.1);
        self.prepared_task.runtime.cache.section("controls").remove(guard_key);
        Ok(())
    }

    /// The key of what was proven of canaries on the solution whose runs have this key.
    pub(super) fn guard_key(&self, solution_key: Digest) -> Digest {
        let tests = &self.prepared_task.task.tests;
        Digest::of_json(json!([
            solution_key,
            "guard",
            tests.protected,
            tests.must_fail,
            tests.must_fail_command,
            tests.skips_canaries
        ]))
    }

    /// Sets the required tests from some runs of the solution, or tells why they cannot set any. `before` is a run from
    /// before the stage's work.
    pub async fn require(
        &mut self,
        runs: &[TestRun],
        before: Option<&TestRun>,
    ) -> Result<Result<(), String>, Fault> {
        if let Some(flaw) = runs.iter().find_map(flaw_of_solution) {
            return Ok(Err(flaw));
        }
        let mut required = Required::of(runs);
        if let Err(flaw) = required.take_out_listed(&self.prepared_task.task.tests.must_fail, runs) {
            return Ok(Err(flaw));
        }
        if let Some(flaw) = flaw_of_solution(&required.run) {
            return Ok(Err(format!("passes its tests only some of the time, and without those it {flaw}")));
        }
        required.leave_out(
            source_tests::find(&self.prepared_task.runtime.blobs, &self.protection, &required.run, before)
                .await?,
        );
        if flaw_of_solution(&required.run).is_some() {
            return Ok(Err(
                "passes only tests that its own source adds. Move them to grading/, or protect them".into(),
            ));
        }
        self.required = Some(required);
        Ok(Ok(()))
    }
}
