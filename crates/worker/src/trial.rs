//! Takes a trial through its stages: step the loop, store each round, grade, and go on or end.
//!
//! All that it does follows from the record, so a fresh trial, a resumed one and a regrade are one path.

mod grading;
mod outcome;

use std::{sync::Arc, time::Duration};

use loopyard_agent::{Desk, Halt};
use loopyard_core::{
    Arm, Assignment, Course, Digest, Ending, Fault, Grade, Job, Outcome, Policy, Prepared, Progress, Record,
    Round, RoundRecord, StageRecord, Stop, Suspension, Task, Verdict, text,
};
use loopyard_loops::{Brief, Definition, GRADE_ROUNDS, Resumable, Step};
use loopyard_models::Models;
use loopyard_sandbox::{SandboxError, Workspace};
use loopyard_tasks::{Lab, Site};
use serde_json::json;
use tracing::{Instrument, Span, field::Empty};

use self::grading::make_room;
use crate::{lease::Lease, recorder::Recorder};

/// Handing a trial back costs no attempt, so only this keeps one that restarts from buying its work for ever.
const MAX_RESTARTS: u32 = 4;

/// How much of a model's words goes into the journal, in bytes. The transcript has them all.
const NOTE_BYTES: usize = 500;

/// Why a trial ends its lease without an outcome.
pub(crate) enum Break {
    Suspend(Suspension),
    Fault(Fault),
}

impl From<Fault> for Break {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub(crate) struct Trial<'a> {
    assignment: &'a Assignment,
    task: &'a Task,
    arm: &'a Arm,
    definition: &'static Definition,
    course: Course<'a>,
    lease: &'a Lease,
    lab: &'a Lab,
    prepared: Arc<Prepared>,
    site: Arc<Site<'a>>,
    models: Models,
    recorder: Recorder<'a>,
    checkpoint_interval: Duration,
    /// The span of the round that is under way.
    round: Option<Span>,
    /// Whether it is a fork that has not yet had a sandbox, so that opening one is no resumption.
    is_branching: bool,
}

/// How a stage's work ended, with the action and note of its last round.
struct Closing {
    ending: Ending,
    action: &'static str,
    note: String,
}

impl From<Ending> for Closing {
    fn from(ending: Ending) -> Self {
        Self { action: ending.stop.as_str(), note: ending.detail.clone().unwrap_or_default(), ending }
    }
}

impl<'a> Trial<'a> {
    pub(crate) async fn open(
        assignment: &'a Assignment,
        lease: &'a Lease,
        lab: &'a Lab,
        models: Models,
        checkpoint_interval: Duration,
    ) -> Result<Self, Fault> {
        let Assignment { task: Some(task), arm: Some(arm), prepared: Some(prepared), settings, .. } =
            assignment
        else {
            return Err(Fault::lasting("the trial has no arm, or its task is not prepared"));
        };
        let (setting, mut course) =
            (settings.first().and_then(|setting| Some((*setting, task.course(*setting)?))))
                .ok_or_else(|| Fault::lasting("the task has nothing to run in this setting"))?;
        let definition = loopyard_loops::of_arm(arm).ok_or_else(|| {
            Fault::passing(format!(
                "this worker lacks version {} of the loop `{}`",
                arm.loop_version, arm.loop_name
            ))
        })?;

        let prepared = lab.adopt(task, setting, prepared).await?;
        let site = Arc::new(lab.site(task, &prepared.env).await?);

        let graded_by = task.grading_key(setting);
        let origin = assignment.origin.as_ref().filter(|_| assignment.record.is_none());
        let stored = assignment.record.or(origin.map(|origin| origin.point.record));
        let mut recorder = Recorder::open(lab, stored, Record::new(course.start, graded_by)).await?;
        if let Some(origin) = origin {
            recorder.branch(origin, arm, &models)?;
        }
        if let Some(stages) = assignment.origin.as_ref().and_then(|origin| origin.stages) {
            let stages = (stages as usize).max(recorder.record.stages.len());
            course.stages = course.stages.get(..stages).unwrap_or(course.stages);
        }
        if recorder.record.graded_by != graded_by || matches!(assignment.job, Job::Grade(_)) {
            recorder.record.graded_by = graded_by;
            for stage in &mut recorder.record.stages {
                stage.grade = None;
                stage.history.iter_mut().for_each(|round| round.grade = None);
            }
        }
        Ok(Self {
            assignment,
            task,
            arm,
            definition,
            course,
            lease,
            lab,
            prepared,
            site,
            models,
            recorder,
            checkpoint_interval,
            round: None,
            is_branching: origin.is_some(),
        })
    }

    pub(crate) async fn run(mut self) -> Result<Outcome, Break> {
        // The agent's sandbox lasts from one stage to the next.
        let (mut index, mut kept) = (0, None);
        loop {
            let ending = match self.recorder.record.stages.get(index).and_then(|stage| stage.ending.clone()) {
                Some(ending) => ending,
                None if kept.is_none() && self.must_start_again() => {
                    self.start_again().await?;
                    index = 0;
                    continue;
                }
                None => self.work(index, &mut kept).await?,
            };
            let (site, round) = (Arc::clone(&self.site), self.round.clone().unwrap_or_else(Span::current));
            let (grade, record) = tokio::select! {
                graded = self.grade(index).instrument(round) => graded?,
                never = make_room(&site, &mut kept) => match never {},
            };

            // It goes on while any policy passes, so that a report can switch among them.
            let may_succeed =
                grade.verdict_under(Policy::Core) == Verdict::Passed && ending.stop == Stop::Finished;
            if !may_succeed || index + 1 == self.course.stages.len() {
                return Ok(self.outcome(index, ending, &grade, record));
            }
            index += 1;
        }
    }

    /// Whether work that was begun in another sandbox may not go on in a new one.
    fn must_start_again(&self) -> bool {
        self.task.environment.restart
            && matches!(self.assignment.job, Job::Trial(_))
            && self.recorder.record.tally.turns() > 0
    }

    async fn start_again(&mut self) -> Result<(), Fault> {
        let restarts = self.recorder.record.restarts + 1;
        if restarts <= MAX_RESTARTS {
            self.recorder.start_again(restarts);
            return Ok(());
        }

        // A retry starts from this record, and so has all its restarts again.
        self.recorder.start_again(0);
        self.checkpoint().await?;
        Err(Fault::lasting(format!(
            "it was broken off again after starting afresh {MAX_RESTARTS} times, as `restart` asks"
        )))
    }

    fn round(&mut self) -> Span {
        let number = i64::from(self.recorder.record.rounds) + 1;
        self.round
            .get_or_insert_with(|| {
                tracing::info_span!("round", round = number, stage = Empty, action = Empty)
            })
            .clone()
    }

    /// Runs the loop on one stage, until its work is over.
    async fn work(&mut self, index: usize, kept: &mut Option<Workspace>) -> Result<Ending, Break> {
        let name = self.course.stages[index].name.clone();
        if let Job::Grade(_) = self.assignment.job {
            let reason = format!(
                "the stages before `{name}` now pass, and it was never run. `loopyard retry` runs it"
            );
            return Err(Fault::lasting(reason).into());
        }
        if self.recorder.record.stages.len() == index {
            self.recorder.record.stages.push(StageRecord { name, ..StageRecord::default() });
        }

        let brief = self.brief(index).await?;
        let state = (self.definition.restore)(self.recorder.record.loop_state.take());
        let mut state = state.map_err(|error| Fault::lasting(format!("cannot restore the loop: {error}")))?;
        let mut workspace = match kept.take() {
            Some(workspace) => workspace,
            None => self.lease.unless_recalled(self.open_workspace(index)).await?,
        };

        let closing = match self.drive(index, &brief, &mut *state, &mut workspace).await {
            Ok(closing) => closing,
            Err(Halt::Stop(ending)) => ending.into(),
            Err(Halt::Suspend(why)) => {
                return Err(self.break_off(index, &*state, &mut workspace, Break::Suspend(why)).await);
            }
            Err(Halt::Fault(fault)) => {
                return Err(self.break_off(index, &*state, &mut workspace, fault.into()).await);
            }
        };
        let ending = self.close(index, closing, &mut workspace).await?;
        *kept =
            Some(workspace).filter(|_| ending.stop == Stop::Finished && index + 1 < self.course.stages.len());
        Ok(ending)
    }

    async fn brief(&self, index: usize) -> Result<Brief<'a>, Fault> {
        let (Assignment { seed, repeat, .. }, stage) = (self.assignment, &self.course.stages[index]);
        let solution = match stage.solution.filter(|_| self.definition.sees_solution) {
            Some(solution) => Some(self.lab.tree(solution).await?),
            None => None,
        };
        let seed = Digest::of_json(json!([seed, self.task.id, stage.name, repeat]));
        Ok(Brief { arm: self.arm, goal: Brief::goal_of(self.course, index), solution, seed })
    }

    async fn open_workspace(&mut self, index: usize) -> Result<Workspace, Fault> {
        let is_branching = std::mem::take(&mut self.is_branching);
        self.recorder.record.resumed |= self.recorder.record.tally.turns() > 0 && !is_branching;
        let mut workspace = self.site.workspace(self.recorder.tree_after(index + 1).await?).await?;
        self.recorder.record.unsealed |= self.lab.sandboxes.is_unsealed();
        workspace.sandbox.interrupt_on(self.lease.interrupt.clone());
        Ok(workspace)
    }

    async fn drive(
        &mut self,
        index: usize,
        brief: &Brief<'_>,
        state: &mut dyn Resumable,
        workspace: &mut Workspace,
    ) -> Result<Closing, Halt> {
        loop {
            if let Some((action, note)) = self.recorder.stage(index).closing.take() {
                let grade = self.grade_while_working(index).await;
                self.end_round(index, action, &note, grade).await?;
            }
            if self.lease.recall.is_cancelled() {
                return Err(Halt::Suspend(Suspension::Drained));
            }
            let round = self.round();
            let Recorder { transcript, record, .. } = &mut self.recorder;
            let mut desk = Desk {
                workspace,
                models: &self.models,
                transcript,
                tally: &mut record.tally,
                cost_limit: self.arm.limits.cost,
                summarised: &mut record.summarised,
            };
            let step = state.step(brief, &mut desk).instrument(round).await?;
            if desk.is_overspent() {
                return Err(Halt::limit("cost_usd"));
            }

            match step {
                Step::Finished { note } => {
                    return Ok(Closing { ending: Ending::FINISHED, action: "stop", note });
                }
                Step::Round { action, note }
                    if self.recorder.stage(index).rounds + 1 >= self.arm.limits.rounds =>
                {
                    return Ok(Closing { ending: Ending::new(Stop::Limit, "rounds"), action, note });
                }
                Step::Round { action, note } => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.recorder.stage(index).closing = Some((action.into(), note));

                    // Tests can take long, and a crash in them must not buy the round again.
                    if self.arm.is_set(GRADE_ROUNDS.name) {
                        self.checkpoint().await?;
                    }
                }
                Step::ControlPoint => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.recorder.record.control_point = Some(self.recorder.save().await?);
                }
                Step::Working if self.recorder.saved_at.elapsed() >= self.checkpoint_interval => {
                    self.snapshot(index, Some(state), workspace).await?;
                    self.checkpoint().await?;
                }
                Step::Working => {}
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
        let state = state.map(Resumable::save).transpose().map_err(Fault::lasting)?;
        self.lab.require_room()?;
        let looked = workspace.look().await.map(drop);

        // Even a sandbox that was destroyed leaves what was last seen in it.
        if let Ok(()) | Err(SandboxError::Destroyed(_)) = looked {
            self.recorder.add_layer(index, &workspace.take_layer()).await?;
        }
        self.recorder.record.loop_state = state;
        Ok(looked?)
    }

    async fn checkpoint(&mut self) -> Result<(), Fault> {
        self.lease.tell(Progress::Checkpoint(self.recorder.save().await?)).await;
        Ok(())
    }

    /// Stores what has been paid for, if the sandbox still lets it, so that the next lease goes on from here.
    async fn break_off(
        &mut self,
        index: usize,
        state: &dyn Resumable,
        workspace: &mut Workspace,
        why: Break,
    ) -> Break {
        if self.lease.revoke.is_cancelled() || self.recorder.record.tally.turns() == 0 {
            return why;
        }
        let stored = async {
            self.snapshot(index, Some(state), workspace).await?;
            Ok::<_, Halt>(self.checkpoint().await?)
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
        workspace: &mut Workspace,
    ) -> Result<Ending, Break> {
        match self.snapshot(index, None, workspace).await {
            Err(Halt::Stop(destroyed)) if closing.ending.stop == Stop::Finished => closing = destroyed.into(),
            Ok(()) | Err(Halt::Stop(_)) => {}
            Err(Halt::Suspend(why)) => return Err(Break::Suspend(why)),
            Err(Halt::Fault(fault)) => return Err(fault.into()),
        }

        let ending = Ending {
            detail: closing.ending.detail.map(|detail| text::shorten(&detail, NOTE_BYTES)),
            ..closing.ending
        };
        let stage = self.recorder.stage(index);
        stage.ending = Some(ending.clone());
        stage.closing = Some((closing.action.into(), closing.note));

        // From here on, a fault in grading does not buy the work again.
        if !self.arm.models.is_empty() {
            self.checkpoint().await?;
        }
        Ok(ending)
    }

    async fn end_round(
        &mut self,
        index: usize,
        action: String,
        note: &str,
        grade: Option<Grade>,
    ) -> Result<Digest, Fault> {
        let stage = self.recorder.stage(index);
        stage.rounds += 1;
        let tests = grade.as_ref().map(|grade| (grade.passed, grade.required)).unzip();
        stage.history.push(RoundRecord { action: action.clone(), layers: stage.layers.len(), grade });

        let Record { rounds, tally, tally_at_round, control_point, .. } = &mut self.recorder.record;
        let before = std::mem::replace(tally_at_round, tally.clone());
        *rounds += 1;

        let round = Round {
            number: *rounds,
            stage: self.course.stages[index].name.clone(),
            action,
            note: text::shorten(note.trim(), NOTE_BYTES),
            turns: tally.turns_of("agent") - before.turns_of("agent"),
            cost: tally.cost().zip(before.cost()).map(|(now, before)| now - before),
            tests_passed: tests.0,
            tests_required: tests.1,
            control_point: control_point.take(),
            record: self.recorder.save().await?,
        };
        if let Some(span) = self.round.take() {
            span.record("stage", &round.stage).record("action", &round.action);
        }

        let record = round.record;
        self.lease.tell(Progress::Round(round)).await;
        Ok(record)
    }
}
