//! Grades a trial's stages, and where its arm asks, each of its rounds. No loop is told of either.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures::FutureExt;
use loopyard_core::{Digest, Fault, Grade, Halt, Suspension};
use loopyard_sandbox::Workspace;
use loopyard_tasks::{CollectedWork, PreparedTask, stage_key};

use super::Trial;
use crate::{loops::GRADE_ROUNDS, workspaces::crowding};

impl Trial<'_> {
    /// Whether a stage's verifier still needs something that only the agent's sandbox has.
    pub(crate) fn awaits_handing_in(&self, index: usize) -> bool {
        let stage = &self.recorder.record.stages[index];
        let is_rewarded = self.selection.stages[index].scripts.as_ref().is_some_and(|it| it.is_rewarded());
        is_rewarded && stage.grade.is_none() && stage.artifacts.is_none()
    }

    /// Runs such a verifier in that sandbox, or takes its artifacts from there.
    pub(crate) async fn hand_in(&mut self, index: usize, kept: &mut Option<Workspace>) -> Result<(), Halt> {
        let scripts = self.selection.stages[index].scripts.as_ref().filter(|_| self.awaits_handing_in(index));
        let Some((scripts, workspace)) = scripts.zip(kept.as_mut()) else { return Ok(()) };

        // Breaking off here would buy the whole trial again, so a recall waits for the last stage's verifier.
        let is_last = index + 1 == self.selection.stages.len();
        let stop = if is_last { &self.lease.revoke } else { &self.lease.recall };
        workspace.sandbox.interrupt_on(if is_last { stop } else { &self.lease.interrupt }.clone());

        let handed = stop
            .run_until_cancelled(Box::pin(self.prepared_task.hand_in_finally(
                self.selection,
                scripts,
                workspace,
            )))
            .await;
        let handed = handed.ok_or(Halt::Suspend(Suspension::Drained))?;
        if handed.is_err() && self.judge.as_ref().is_some_and(|judge| judge.halt().is_some()) {
            self.checkpoint_with_container(workspace).await?;
        }
        match handed? {
            CollectedWork::Graded(grade) => self.recorder.stage(index).grade = Some(grade),
            CollectedWork::Stored(artifacts) => {
                self.recorder.stage(index).artifacts = artifacts;
                self.checkpoint().await?;
            }
        }
        kept.take_if(|_| is_last);
        Ok(())
    }

    /// Grades a stage, unless that has been done, and stores the record.
    pub(crate) async fn grade(&mut self, index: usize) -> Result<(Grade, Digest), Halt> {
        let layers = self.recorder.stage(index).layers.len();
        let grade = match self.recorder.stage(index).grade.clone() {
            Some(grade) => grade,
            None => self.lease.unless_recalled(self.run_tests(index, layers, true)).await?,
        };
        self.recorder.stage(index).grade = Some(grade.clone());
        self.note_use();

        if self.arm.is_set(GRADE_ROUNDS.name) {
            self.grade_earlier_rounds(index).await?;
        }

        let record = match self.recorder.stage(index).closing.take() {
            Some((action, note)) => self.end_round(index, action, &note, Some(grade.clone()), None).await?,
            None => self.recorder.save().await?,
        };
        Ok((grade, record))
    }

    /// Grades the rounds that could not be as they ended, or in a regrade, all of them. A verdict is worth
    /// more than they are, so one that still cannot be graded stays unknown.
    async fn grade_earlier_rounds(&mut self, index: usize) -> Result<(), Halt> {
        for round in 0..self.recorder.stage(index).history.len() {
            let layers = self.recorder.stage(index).history[round].layers;
            let grade = self.lease.unless_recalled(self.grade_round(index, layers).map(Ok)).await?;
            self.recorder.stage(index).history[round].grade = grade;
        }
        Ok(())
    }

    /// Grades the round that is ending, if the arm asks. The work must not wait long for that, nor fail
    /// because of it, so in any trouble it is left until the stage is graded.
    pub(super) async fn grade_while_working(&mut self, index: usize) -> Option<Grade> {
        if !self.arm.is_set(GRADE_ROUNDS.name) {
            return None;
        }
        let (layers, prepared_task) =
            (self.recorder.stage(index).layers.len(), Arc::clone(&self.prepared_task));
        tokio::select! {
            grade = self.lease.recall.run_until_cancelled(self.grade_round(index, layers)) => grade?,
            () = crowding(&prepared_task) => None,
        }
    }

    /// How a stage's workspace of so many layers grades. The same files are not tested twice.
    async fn grade_round(&self, index: usize, layers: usize) -> Option<Grade> {
        let stage = &self.recorder.record.stages[index];
        let alike =
            stage.history.iter().filter(|round| round.layers == layers).flat_map(|round| &round.grade);
        if let Some(known) = stage.grade.iter().filter(|_| layers == stage.layers.len()).chain(alike).next() {
            return Some(known.clone());
        }
        let graded = self.run_tests(index, layers, false).await;
        graded.inspect_err(|fault| tracing::info!("a round cannot be graded: {fault}")).ok()
    }

    /// Only a grade that `is_final` gives a verdict, so only its failures are looked into.
    async fn run_tests(&self, index: usize, layers: usize, is_final: bool) -> Result<Grade, Fault> {
        let work = self.recorder.tree_within(index, layers).await?;
        if let Some(scripts) = &self.selection.stages[index].scripts {
            return Box::pin(self.prepared_task.grade_apart_finally(
                self.selection,
                scripts,
                self.recorder.record.stages[index].artifacts,
                &work,
            ))
            .await;
        }
        let before = self.recorder.tree_after(index).await?;
        let required = self
            .prepared
            .references
            .get(&stage_key(self.assignment.setting, &self.selection.stages[index].name));
        let (mut grader, flaky) =
            (self.prepared_task.grader(self.selection, index, required.copied()).await?, self.flaky());
        if is_final {
            return Box::pin(grader.grade_finally(&before, &work, &flaky)).await;
        }
        if let Some(required) = &mut grader.required {
            required.set_aside(&flaky);
        }
        Box::pin(grader.grade(&before, &work)).await
    }

    /// The tests that this trial or another has found to be flaky.
    pub(super) fn flaky(&self) -> BTreeSet<String> {
        let grades = self.recorder.record.stages.iter().flat_map(|stage| &stage.grade);
        grades.flat_map(|grade| &grade.found_flaky).chain(&self.assignment.flaky).cloned().collect()
    }
}

/// Gives up an agent's sandbox if its own grader keeps waiting for room. Under a full quota, trials that each
/// held one pod and needed another would wait for ever.
pub(crate) async fn make_room(prepared_task: &PreparedTask<'_>, kept: &mut Option<Workspace>) -> Infallible {
    if kept.is_some() {
        crowding(prepared_task).await;
        *kept = None;
    }
    std::future::pending().await
}
