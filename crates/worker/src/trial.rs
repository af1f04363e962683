//! Takes a trial through its stages: work, grade, and go on or end.
//!
//! All that it does follows from the record, so a fresh trial, a resumed one and a regrade are one path.

mod audit;
mod evolution;
mod grading;
mod outcome;
mod rounds;

use std::{sync::Arc, time::Duration};

use loopyard_core::{
    Arm, Assignment, Course, Digest, Fault, GRADER_VERSION, Job, Outcome, Policy, Prepared, Procedure,
    Record, Setting, Stage, Stop, Suspension, Task, Verdict,
};
use loopyard_loops::Definition;
use loopyard_models::Models;
use loopyard_tasks::{Lab, Needs, Site, reward};
use tracing::{Instrument, Span};

use self::grading::make_room;
use crate::{lease::Lease, recorder::Recorder};

/// Handing a trial back costs no attempt, so only this keeps one that restarts from buying its work for ever.
const MAX_RESTARTS: u32 = 4;

/// Why a trial ends its lease without an outcome.
pub(crate) enum Break {
    Suspend(Suspension),
    Fault(Fault),
    /// This control of an audit failed.
    Invalid(String),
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
    setting: Setting,
    course: Course<'a>,
    /// The blob of the tree that the course starts from on this worker.
    start: Digest,
    /// All the setting's stages, of which the course may have only some.
    stages: &'a [Stage],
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
        let stages = course.stages;
        if arm.evolves() {
            course = course.as_one_stage();
        }
        let definition = loopyard_loops::of_arm(arm).ok_or_else(|| {
            Fault::passing(format!(
                "this worker lacks version {} of the loop `{}`",
                arm.loop_version, arm.loop_name
            ))
        })?;

        let prepared = Box::pin(lab.adopt(task, Needs::of(assignment), prepared)).await?;
        let mut site = lab.site(task, &prepared).await?;
        if let Some(program) = arm.program.as_ref().filter(|_| matches!(assignment.job, Job::Trial(_))) {
            site.add_program(program).await?;
        }
        let start = site.start_of(course)?;
        let site = Arc::new(site);

        let graded_by = Digest::of(format!("{} {GRADER_VERSION}", task.grading_key(setting)));
        let origin = assignment.origin.as_ref().filter(|_| assignment.record.is_none());
        let stored = assignment.record.or(origin.map(|origin| origin.point.record));
        let mut recorder = Recorder::open(lab, stored, Record::new(start, graded_by)).await?;
        if let Some(origin) = origin {
            recorder.branch(origin, arm, &models)?;
        }
        recorder.record.reviews.extend(assignment.review.clone());
        if let Some(stages) = assignment.origin.as_ref().and_then(|origin| origin.stages) {
            let stages = (stages as usize).max(recorder.record.stages.len());
            course.stages = course.stages.get(..stages).unwrap_or(course.stages);
        }
        let grades = recorder.record.stages.iter().flat_map(|stage| &stage.grade);
        let met_flaky =
            !arm.evolves() && grades.flat_map(|it| &it.not_passed).any(|id| assignment.flaky.contains(id));
        if recorder.record.graded_by != graded_by || met_flaky || matches!(assignment.job, Job::Grade(_)) {
            recorder.record.graded_by = graded_by;
            // A reward that was given in the agent's own sandbox cannot be given again, and stands.
            let is_rewarded = task.procedures().any(Procedure::is_rewarded);
            for stage in
                recorder.record.stages.iter_mut().filter(|stage| !is_rewarded || stage.artifacts.is_some())
            {
                (stage.initial, stage.grade) = (None, None);
                stage.history.iter_mut().for_each(|round| round.grade = None);
            }
        }
        Ok(Self {
            assignment,
            task,
            arm,
            definition,
            setting,
            course,
            start,
            stages,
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
        let outcome = match self.arm.method() {
            Some(method) if self.arm.audits() => return self.audit_task(method).await,
            _ if self.arm.evolves() => self.evolve().await?,
            _ => self.go_through_stages().await?,
        };
        match self.arm.method() {
            Some(method) => self.audit_work(method, outcome).await,
            None => Ok(outcome),
        }
    }

    async fn go_through_stages(&mut self) -> Result<Outcome, Break> {
        // The agent's sandbox lasts from one stage to the next.
        let (mut index, mut kept) = (0, None);
        loop {
            let ending = match self.recorder.record.stages.get(index).and_then(|stage| stage.ending.clone()) {
                Some(ending) if kept.is_some() || !self.awaits_handing_in(index) => ending,
                _ if kept.is_none() && self.must_start_again() => {
                    self.start_again().await?;
                    index = 0;
                    continue;
                }
                _ => {
                    self.work(index, None, &mut kept).await?;
                    continue;
                }
            };
            let (site, round) = (Arc::clone(&self.site), self.round.clone().unwrap_or_else(Span::current));
            self.hand_in(index, &mut kept).instrument(round.clone()).await?;
            let (grade, record) = tokio::select! {
                graded = self.grade(index).instrument(round) => graded?,
                never = make_room(&site, &mut kept) => match never {},
            };

            let goes_on = match &self.course.stages[index].procedure {
                Some(procedure) => reward::goes_on(procedure, &grade),
                // It goes on while any policy passes, so that a report can switch among them.
                None => grade.verdict_under(Policy::Core) == Verdict::Passed && ending.stop == Stop::Finished,
            };
            if !goes_on || index + 1 == self.course.stages.len() {
                let mut endings =
                    self.recorder.record.stages[..index].iter().filter_map(|stage| stage.ending.clone());
                let ending = endings.find(|earlier| earlier.stop != Stop::Finished).unwrap_or(ending);
                let (outcome, rule) =
                    (self.outcome(index, ending, &grade, record), &self.task.tests.reward_rule);
                // Work that does not build may be given none of the chosen reward, and has then failed.
                if rule.reward.is_none() || !self.prepared.is_proven {
                    self.require_decidable(&outcome).await?;
                }
                return Ok(outcome);
            }
            index += 1;
        }
    }

    /// Fails if the sweep's rule cannot decide on a trial's rewards. They are kept, so a retry buys nothing again.
    async fn require_decidable(&mut self, outcome: &Outcome) -> Result<(), Fault> {
        let decidable = reward::require_decidable(&self.task.tests.reward_rule, &outcome.rewards);
        if decidable.is_err() {
            self.checkpoint().await?;
        }
        decidable
    }

    /// Whether work that was begun in another sandbox may not go on in a new one.
    fn must_start_again(&self) -> bool {
        let (environment, record) = (&self.task.environment, &self.recorder.record);
        // A solution's script calls no model, and may still have changed more than the workspace.
        let has_begun = record.tally.turns() > 0 || (environment.from_image && !record.stages.is_empty());
        let is_bound = environment.restart || self.task.procedures().any(Procedure::is_rewarded);
        is_bound && matches!(self.assignment.job, Job::Trial(_)) && has_begun
    }

    async fn start_again(&mut self) -> Result<(), Fault> {
        let restarts = self.recorder.record.restarts + 1;
        if restarts <= MAX_RESTARTS {
            self.recorder.start_again(self.start, restarts);
            return Ok(());
        }

        // A retry starts from this record, and so has all its restarts again.
        self.recorder.start_again(self.start, 0);
        self.checkpoint().await?;
        Err(Fault::lasting(format!(
            "it was broken off again after starting afresh {MAX_RESTARTS} times, since it keeps state outside its workspace"
        )))
    }
}
