//! One trial, and the operations that a runner takes it through.
//!
//! All that a trial does follows from its record, so a fresh trial, a resumed one and a regrade are one path.

mod grading;
mod input;
mod outcome;
mod rounds;
mod saving;

use std::{sync::Arc, time::Duration};

use loopyard_core::{
    Arm, Digest, Fault, GRADER_VERSION, Prepared, Record, Stage, StageScripts, StageSelection, Task,
    TrialWork,
};
use loopyard_models::Models;
use loopyard_sandbox::Judge;
use loopyard_tasks::{PreparedTask, TaskRuntime};
use tracing::Span;

use crate::{LeaseHandle, LoopDefinition, Recorder, judge::JudgeGateway};

pub(crate) use self::grading::make_room;

/// What a trial is opened with, beside its work.
pub(crate) struct TrialContext<'a> {
    pub(crate) definition: &'static LoopDefinition,
    pub(crate) is_regrade: bool,
    pub(crate) lease: &'a LeaseHandle,
    pub(crate) runtime: &'a TaskRuntime,
    pub(crate) models: &'a Models,
    pub(crate) judge: Option<Arc<JudgeGateway>>,
    pub(crate) checkpoint_interval: Duration,
}

/// A trial that is under way on this worker.
pub struct Trial<'a> {
    /// What the coordinator assigned.
    pub assignment: &'a TrialWork,
    /// The task.
    pub task: &'a Task,
    /// The arm.
    pub arm: &'a Arm,
    /// The arm's loop.
    pub definition: &'static LoopDefinition,
    /// Whether stored work is only to be graded again. No model may then be called.
    pub is_regrade: bool,
    /// The stages that the trial runs.
    pub selection: StageSelection<'a>,
    /// The blob of the tree that those stages start from on this worker.
    pub start: Digest,
    /// All the setting's stages, of which the trial may run only some.
    pub stages: &'a [Stage],
    /// The lease.
    pub lease: &'a LeaseHandle,
    /// The worker's sandboxes and blobs.
    pub runtime: &'a TaskRuntime,
    /// The result of preparing the task for this worker.
    pub prepared: Arc<Prepared>,
    /// The task, ready for sandboxes.
    pub prepared_task: Arc<PreparedTask<'a>>,
    /// The models that the trial may call.
    pub models: &'a Models,
    /// The trial's record.
    pub recorder: Recorder<'a>,
    /// How long a round may go on before its work is stored.
    pub checkpoint_interval: Duration,
    /// Paths that a runner writes into the workspace. Snapshots have them, whatever the ignore rules say.
    pub always_tracked: &'static [&'static str],
    /// The span of the round that is under way.
    pub(crate) round: Option<Span>,
    /// Whether it is a fork that has not yet had a sandbox, so that opening one is no resumption.
    is_branching: bool,
    judge: Option<Arc<JudgeGateway>>,
    /// Whether its agent's sandbox has just come from a saved container, in which the present stage is already open.
    is_restored: bool,
}

impl<'a> Trial<'a> {
    pub(crate) async fn open(assignment: &'a TrialWork, context: TrialContext<'a>) -> Result<Self, Fault> {
        let TrialContext { definition, is_regrade, lease, runtime, models, judge, checkpoint_interval } =
            context;
        let TrialWork { task, arm, setting, .. } = assignment;

        let mut selection = task
            .select_stages(*setting)
            .ok_or_else(|| Fault::permanent("the task has nothing to run in this setting"))?;
        let stages = selection.stages;
        if arm.is_tested_each_round() {
            selection = selection.as_one_stage();
        }

        let gateway = judge.clone().map(|judge| judge as Arc<dyn Judge>);
        let prepared =
            Box::pin(runtime.adopt(task, assignment.needs.clone(), &assignment.prepared, gateway.clone()))
                .await?;
        // The controls of a task that had to be prepared again are no part of this trial.
        judge.iter().for_each(|judge| drop(judge.take_tally()));
        let mut prepared_task = runtime.open_task(task, &prepared).await?.with_judge(gateway);
        if !is_regrade && let Some(program) = &arm.program {
            prepared_task.add_program(program).await?;
        }
        let start = prepared_task.start_of(selection)?;

        let graded_by = Digest::of(format!("{} {GRADER_VERSION}", task.grading_key(*setting)));
        let origin = if assignment.record.is_none() { assignment.origin.as_ref() } else { None };
        let stored = assignment.record.or(origin.map(|origin| origin.point.record));
        let mut recorder = Recorder::open(runtime, stored, Record::new(start, graded_by)).await?;
        if let Some(origin) = origin {
            recorder.branch(origin, arm, models)?;
        }
        recorder.record.reviews.extend(assignment.review.clone());

        if let Some(stages) = assignment.origin.as_ref().and_then(|origin| origin.stages) {
            let stages = (stages as usize).max(recorder.record.stages.len());
            selection.stages = selection.stages.get(..stages).unwrap_or(selection.stages);
        }
        if is_regrade
            || recorder.record.graded_by != graded_by
            || has_failed_flaky_test(&recorder.record, assignment)
        {
            recorder.record.graded_by = graded_by;
            forget_grades(&mut recorder.record, task);
        }

        Ok(Self {
            assignment,
            task,
            arm,
            definition,
            is_regrade,
            selection,
            start,
            stages,
            lease,
            runtime,
            prepared,
            prepared_task: Arc::new(prepared_task),
            models,
            recorder,
            checkpoint_interval,
            always_tracked: &[],
            round: None,
            is_branching: origin.is_some(),
            judge,
            is_restored: false,
        })
    }
}

/// A trial that is tested after each round keeps the required tests that it began with.
fn has_failed_flaky_test(record: &Record, assignment: &TrialWork) -> bool {
    let grades = record.stages.iter().flat_map(|stage| &stage.grade);
    let mut failed = grades.flat_map(|grade| &grade.not_passed);
    !assignment.arm.is_tested_each_round() && failed.any(|id| assignment.flaky.contains(id))
}

/// A reward that was given in the agent's own sandbox cannot be given again, and stays.
fn forget_grades(record: &mut Record, task: &Task) {
    if task.stage_scripts().all(|scripts| !scripts.is_in_place()) {
        record.judging = Default::default();
    }
    let is_rewarded = task.stage_scripts().any(StageScripts::is_rewarded);
    for stage in record.stages.iter_mut().filter(|stage| !is_rewarded || stage.artifacts.is_some()) {
        stage.initial = None;
        stage.grade = None;
        stage.history.iter_mut().for_each(|round| round.grade = None);
    }
}
