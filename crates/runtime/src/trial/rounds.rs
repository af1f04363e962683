//! Steps a trial's loop in its sandbox, and stores each round and checkpoint.

use loopyard_agent::{StepContext, Toolbox};
use loopyard_core::{
    AgentErrorCounts, Arm, Digest, Ending, Fault, Grade, Halt, Progress, Record, Round, RoundRecord, Shift,
    StageRecord, Stop, Suspension, text,
};
use loopyard_sandbox::{SandboxError, Workspace};
use tracing::{Instrument, Span, field::Empty};

use super::Trial;
use crate::{Resumable, StageInput, Step, loops::GRADE_ROUNDS, recorder::Recorder};

/// How much of a model's words goes into the journal, in bytes. The transcript has them all.
const NOTE_BYTES: usize = 500;

/// The exception of a trial whose diff is partial, or missing.
const NOT_STORED: &str = "workspace not stored";

/// How many of the paths that were too large to be stored are named.
const NAMED_PATHS: usize = 20;

/// The action and note of a round that the sandbox's work is over with, and why its stage's is, if it is.
struct Closing {
    ending: Option<Ending>,
    action: String,
    note: String,
}

impl From<Ending> for Closing {
    fn from(ending: Ending) -> Self {
        Self {
            action: ending.stop.to_string(),
            note: ending.detail.clone().unwrap_or_default(),
            ending: Some(ending),
        }
    }
}

impl<'a> Trial<'a> {
    fn round(&mut self) -> Span {
        let number = i64::from(self.recorder.record.rounds) + 1;
        self.round
            .get_or_insert_with(|| {
                tracing::info_span!("round", round = number, stage = Empty, action = Empty)
            })
            .clone()
    }

    /// The state of the arm's loop, as the record has it.
    pub fn restore_loop(&self) -> Result<Box<dyn Resumable>, Fault> {
        let name = self.definition.name;
        let restore = self.definition.restore;
        let restore =
            restore.ok_or_else(|| Fault::permanent(format!("only its own runner can run `{name}`")))?;
        restore(self.recorder.record.loop_state.clone())
    }

    /// Steps a loop until a stage's work is over. If the arm is tested after each round, it returns after one round.
    ///
    /// `kept` holds the agent's sandbox from one stage to the next.
    pub async fn work(
        &mut self,
        index: usize,
        state: &mut dyn Resumable,
        kept: &mut Option<Workspace>,
    ) -> Result<(), Halt> {
        let name = self.selection.stages[index].name.clone();
        if self.is_regrade {
            let reason = format!(
                "the stages before `{name}` now pass, and it was never run. `loopyard retry` runs it"
            );
            return Err(Fault::permanent(reason).into());
        }
        if self.recorder.record.stages.len() == index {
            self.recorder.record.stages.push(StageRecord { name, ..StageRecord::default() });
        }

        let input = self.input(index).await?;
        let mut workspace = match kept.take() {
            Some(workspace) => workspace,
            None => self.lease.unless_recalled(self.open_workspace(index)).await?,
        };

        if !std::mem::take(&mut self.is_restored)
            && let Err(reason) = input.workspaces.open_stage(&mut workspace).await?
        {
            return Ok(self.fail_to_open(index, reason).await?);
        }

        let mut toolbox = Box::pin(input.workspaces.open_toolbox(&mut workspace)).await?;
        let driven = self.drive(index, &input, state, &mut workspace, &mut toolbox).await;
        if !self.lease.revoke.is_cancelled() {
            Box::pin(self.stop_programs(state, &mut workspace, &mut toolbox)).await?;
        }
        drop(toolbox);
        let closing = match driven {
            Ok(closing) => closing,
            Err(Halt::Stop(ending)) => ending.into(),
            Err(halt) => return Err(self.break_off(index, &*state, &mut workspace, halt).await),
        };
        self.close(index, closing, &*state, &mut workspace).await?;
        let goes_on = self.recorder.stage(index).ending == Some(Ending::FINISHED)
            && index + 1 < self.selection.stages.len();
        *kept = Some(workspace).filter(|_| goes_on || self.awaits_handing_in(index));
        Ok(())
    }

    /// Before the first stage, only the task can be at fault. Before a later one, the work so far may be.
    async fn fail_to_open(&mut self, index: usize, reason: String) -> Result<(), Fault> {
        if index == 0 {
            return Err(Fault::transient(reason));
        }
        let grade = self.prepared_task.unopened(text::shorten(&reason, NOTE_BYTES)).await?;
        let stage = self.recorder.stage(index);
        (stage.ending, stage.grade) = (Some(Ending::FINISHED), Some(grade));
        Ok(())
    }

    async fn open_workspace(&mut self, index: usize) -> Result<Workspace, Fault> {
        let is_branching = std::mem::take(&mut self.is_branching);
        self.recorder.record.resumed |=
            self.recorder.record.tally.turns() > 0 && !is_branching && !self.arm.is_tested_each_round();
        let work = self.recorder.tree_after(index + 1).await?;
        let workspace = self.workspaces(index).open(work).await?;
        self.recorder.record.unsealed |= self.runtime.sandboxes.is_unsealed();
        Ok(workspace)
    }

    /// `uncounted` takes the agent's errors, if the trial was begun before those were counted.
    fn step_context<'s>(
        &'s mut self,
        workspace: &'s mut Workspace,
        toolbox: &'s mut Toolbox,
        uncounted: &'s mut AgentErrorCounts,
    ) -> StepContext<'s> {
        let Recorder { transcript, record, .. } = &mut self.recorder;
        StepContext {
            workspace,
            toolbox,
            models: self.models,
            transcript,
            tally: &mut record.tally,
            cost_limit: self.arm.limits.cost,
            summarised: &mut record.summarised,
            agent_errors: record.agent_errors.as_mut().unwrap_or(uncounted),
            waived: &mut record.waived,
            outputs: &mut record.outputs,
        }
    }

    /// A loop or an outside agent that was stopped by a limit would otherwise work on.
    async fn stop_programs(
        &mut self,
        state: &mut dyn Resumable,
        workspace: &mut Workspace,
        toolbox: &mut Toolbox,
    ) -> Result<(), Fault> {
        let (arm, mut uncounted) = (self.arm, AgentErrorCounts::default());
        let mut context = self.step_context(workspace, toolbox, &mut uncounted);
        if let Some(program) = &arm.program {
            // If this fails, so does the snapshot that follows.
            context.stop_program(program).await.unwrap_or_default();
        }
        state.stop(&mut context).await
    }

    async fn drive(
        &mut self,
        index: usize,
        input: &StageInput<'_>,
        state: &mut dyn Resumable,
        workspace: &mut Workspace,
        toolbox: &mut Toolbox,
    ) -> Result<Closing, Halt> {
        loop {
            if let Some((action, note)) = self.recorder.stage(index).closing.take() {
                let grade = self.grade_while_working(index).await;
                self.end_round(index, action, &note, grade, None).await?;
            }
            if self.lease.recall.is_cancelled() {
                return Err(Halt::Suspend(Suspension::Drained));
            }
            let round = self.round();
            let mut uncounted = AgentErrorCounts::default();
            let mut context = self.step_context(workspace, toolbox, &mut uncounted);
            let step = state.step(input, &mut context).instrument(round).await?;
            if context.is_overspent() {
                return Err(Halt::limit("cost_usd"));
            }
            if let Some(turns) = self.recorder.fresh_turns() {
                self.lease.progress.show(turns);
            }

            match step {
                Step::Finished { note } => {
                    return Ok(Closing { ending: Some(Ending::FINISHED), action: "stop".into(), note });
                }
                Step::Round { action, note } if self.arm.is_tested_each_round() => {
                    return Ok(Closing { ending: None, action, note });
                }
                Step::Round { action, note }
                    if self.recorder.stage(index).rounds + 1 >= self.arm.limits.rounds =>
                {
                    return Ok(Closing { ending: Some(Ending::new(Stop::Limit, "rounds")), action, note });
                }
                Step::Round { action, note } => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.recorder.stage(index).closing = Some((action, note));

                    // Tests can take long, and a crash in them must not buy the round again.
                    if self.arm.is_set(GRADE_ROUNDS.name) {
                        self.checkpoint().await?;
                    }
                }
                Step::Review => {
                    // Unlike other suspensions, this one must not go ahead with its work unstored.
                    self.snapshot(index, Some(state), workspace).await?;
                    self.checkpoint().await?;
                    return Err(Halt::Suspend(Suspension::Review));
                }
                Step::ControlPoint => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.recorder.record.control_point = Some(self.recorder.save().await?);
                }
                Step::Working if self.recorder.saved_at.elapsed() < self.checkpoint_interval => {}
                Step::Working | Step::Checkpoint => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.checkpoint().await?;
                }
            }
        }
    }

    /// Puts the workspace and the loop's state into the record.
    async fn snapshot(
        &mut self,
        index: usize,
        state: Option<&dyn Resumable>,
        workspace: &mut Workspace,
    ) -> Result<(), Halt> {
        let blobs = state.map(|state| state.blobs()).unwrap_or_default();
        let state = state.map(Resumable::save).transpose().map_err(Fault::permanent)?;
        let looked = workspace.look().await.map(drop);

        // Even a sandbox that was destroyed leaves what was last seen in it.
        if let Ok(()) | Err(SandboxError::Destroyed(_)) = looked {
            self.recorder.add_layer(index, &workspace.take_layer()).await?;
        }
        if !workspace.is_mirrored() {
            self.recorder.record.waived.insert(NOT_STORED.into());
        }
        self.recorder.record.left_out =
            workspace.left_out().iter().take(NAMED_PATHS).map(ToString::to_string).collect();
        self.recorder.record.loop_state = state;
        self.recorder.record.loop_blobs = blobs;
        self.note_use();
        Ok(looked?)
    }

    /// Puts the hosts that have been asked for, and the judge's calls, into the record.
    pub(super) fn note_use(&mut self) {
        self.recorder.record.traffic.add(&self.prepared_task.traffic());
        if let Some(judge) = &self.judge {
            self.recorder.record.judging.add(judge.take_tally());
        }
    }

    /// Stores the record, so that a later lease goes on from here.
    pub async fn checkpoint(&mut self) -> Result<(), Fault> {
        self.lease.progress.send(Progress::Checkpoint(self.recorder.save().await?)).await;
        Ok(())
    }

    /// Stores what has been paid for, if the sandbox still lets it, so that the next lease goes on from here.
    async fn break_off(
        &mut self,
        index: usize,
        state: &dyn Resumable,
        workspace: &mut Workspace,
        why: Halt,
    ) -> Halt {
        if self.lease.revoke.is_cancelled() || self.recorder.record.tally.turns() == 0 {
            return why;
        }
        let stored = async {
            self.snapshot(index, Some(state), workspace).await?;
            Ok::<_, Halt>(self.checkpoint_with_container(workspace).await?)
        };
        if let Err(halt) = stored.await {
            tracing::info!("the trial will go on from its last checkpoint: {halt:?}");
        }
        why
    }

    async fn close(
        &mut self,
        index: usize,
        mut closing: Closing,
        state: &dyn Resumable,
        workspace: &mut Workspace,
    ) -> Result<(), Halt> {
        let is_sound = closing.ending.as_ref().is_none_or(|ending| ending.stop == Stop::Finished);
        match self.snapshot(index, closing.ending.is_none().then_some(state), workspace).await {
            Err(Halt::Stop(destroyed)) if is_sound => closing = destroyed.into(),
            Ok(()) | Err(Halt::Stop(_)) => {}
            Err(halt) => return Err(halt),
        }

        let shortened = |Ending { stop, detail }| Ending {
            stop,
            detail: detail.map(|it| text::shorten(&it, NOTE_BYTES)),
        };
        let stage = self.recorder.stage(index);
        stage.ending = closing.ending.map(shortened);
        stage.closing = Some((closing.action, closing.note));

        // From here on, a fault in grading does not buy the work again.
        if !self.arm.models.is_empty() {
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// Ends a round, stores the record, and streams the round's result.
    ///
    /// A runner may already have readied the workspace for the next round. `tested` then holds how many layers this
    /// round left, and what it changed among the tests.
    pub async fn end_round(
        &mut self,
        index: usize,
        action: String,
        note: &str,
        grade: Option<Grade>,
        tested: Option<(usize, Shift)>,
    ) -> Result<Digest, Fault> {
        let stage = self.recorder.stage(index);
        stage.rounds += 1;
        let tests = grade.as_ref().map(|grade| (grade.passed, grade.required)).unzip();
        let (layers, shift) = tested.unzip();
        stage.history.push(RoundRecord {
            action: action.clone(),
            from: std::mem::replace(&mut stage.settled, stage.layers.len()),
            rolled_back: shift.as_ref().is_some_and(|shift| shift.rolled_back),
            layers: layers.unwrap_or(stage.layers.len()),
            grade,
        });

        let Record { rounds, tally, tally_at_round, control_point, .. } = &mut self.recorder.record;
        let before = std::mem::replace(tally_at_round, tally.clone());
        *rounds += 1;

        let round = Round {
            number: *rounds,
            stage: self.selection.stages[index].name.clone(),
            action,
            note: text::shorten(note.trim(), NOTE_BYTES),
            turns: tally.turns_of(Arm::AGENT) - before.turns_of(Arm::AGENT),
            cost: tally.cost().zip(before.cost()).map(|(now, before)| now - before),
            tests_passed: tests.0,
            tests_required: tests.1,
            shift,
            control_point: control_point.take(),
            record: self.recorder.save().await?,
        };
        if let Some(span) = self.round.take() {
            span.record("stage", &round.stage).record("action", &round.action);
        }

        let record = round.record;
        self.lease.progress.send(Progress::Round(round)).await;
        Ok(record)
    }
}
