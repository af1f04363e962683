//! Does the work of one job.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use loopyard_core::{Ending, Fault, Halt, Model, Outcome, Progress, Stop, TrialWork, Work};
use loopyard_models::Models;
use loopyard_sandbox::Judge;
use loopyard_tasks::TaskRuntime;

use crate::{LeaseHandle, Runners, Trial, judge::JudgeGateway, trial::TrialContext};

/// What a worker provides for one job.
pub struct JobContext<'a> {
    /// The job's lease.
    pub lease: &'a LeaseHandle,
    /// The worker's sandboxes and blobs.
    pub runtime: &'a TaskRuntime,
    /// The models that the job may call.
    pub models: &'a Models,
    /// The one that its task's verifier calls, if that calls one.
    pub judge: Option<&'a Model>,
    /// The loops and runners.
    pub runners: &'a Runners,
    /// How long a round may go on before its work is stored.
    pub checkpoint_interval: Duration,
}

/// Does a job, and returns the update that ends its lease.
pub async fn run_job(work: &Work, context: &JobContext<'_>) -> Progress {
    // A recall waits for a verifier, since breaking that off could buy the whole trial again.
    let models = Models { interrupt: context.lease.revoke.clone(), ..context.models.clone() };
    let judge = context.judge.map(|model| Arc::new(JudgeGateway::new(model, &models)));
    let done = try_job(work, context, judge.clone()).await;

    match done.map_err(|halt| judge.and_then(|judge| judge.halt()).unwrap_or(halt)) {
        Ok(progress) => progress,
        Err(Halt::Suspend(reason)) => Progress::Suspended(reason),
        Err(Halt::Fault(fault)) => Progress::Fault(fault),
        Err(Halt::Stop(Ending { stop: Stop::Invalid, detail })) => {
            Progress::Invalid(detail.unwrap_or_default())
        }
        // A runner grades work that has stopped. A stop that gets this far left nothing to grade.
        Err(stop @ Halt::Stop(_)) => Progress::Fault(Fault::permanent(stop)),
    }
}

async fn try_job(
    work: &Work,
    context: &JobContext<'_>,
    judge: Option<Arc<JudgeGateway>>,
) -> Result<Progress, Halt> {
    let &JobContext { lease, runtime, models, runners, .. } = context;
    let _admission = match work.task() {
        Some(task) => Some(lease.unless_recalled(runtime.sandboxes.admit_trial(task).map(Ok)).await?),
        None => None,
    };

    let outcome = match work {
        Work::Prepare { task, needs } => {
            let judge = judge.map(|judge| judge as Arc<dyn Judge>);
            return Ok(Progress::Prepared(
                lease.unless_recalled(Box::pin(runtime.prepare(task, needs, judge))).await?,
            ));
        }
        Work::Question(question) => {
            runners.asker_of(question.setting)?.ask(question, models, runtime).await?
        }
        Work::Trial(trial) | Work::Regrade(trial) => {
            run_trial(trial, matches!(work, Work::Regrade(_)), context, judge).await?
        }
    };
    Ok(Progress::Outcome(Box::new(outcome)))
}

async fn run_trial(
    work: &TrialWork,
    is_regrade: bool,
    context: &JobContext<'_>,
    judge: Option<Arc<JudgeGateway>>,
) -> Result<Outcome, Halt> {
    let &JobContext { lease, runtime, models, runners, checkpoint_interval, .. } = context;
    let (definition, runner) = runners.runner_of(&work.arm)?;

    let context = TrialContext { definition, is_regrade, lease, runtime, models, judge, checkpoint_interval };
    let mut trial = lease.unless_recalled(Trial::open(work, context)).await?;

    let mut outcome = runner.run(&mut trial).await?;
    for measure in runners.measures {
        outcome = measure.measure(&mut trial, outcome).await?;
    }
    Ok(outcome)
}
