//! Does one leased job, and ends its lease with exactly one last update whatever happens.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use loopyard_core::{Assignment, Fault, Job, Progress, Suspension, WORKER_REVISION};
use loopyard_models::{Endpoints, Models};
use loopyard_tasks::{Lab, Needs};

use crate::{
    lease::Lease,
    question,
    trial::{Break, Trial},
};

/// How long a recalled job's step may run on. Most commands and many calls end within it.
const GRACE: Duration = Duration::from_secs(3);

/// How long a job of an older coordinator's is held before it is handed back, so that it is not taken again at once.
const UPGRADE_PAUSE: Duration = Duration::from_secs(15);

/// What a worker's jobs share.
pub(crate) struct Means {
    pub(crate) lab: Arc<Lab>,
    pub(crate) endpoints: Endpoints,
    pub(crate) checkpoint_interval: Duration,
}

impl Means {
    pub(crate) fn new(lab: Arc<Lab>, checkpoint_interval: Duration) -> Arc<Self> {
        Arc::new(Self { lab, endpoints: Endpoints::default(), checkpoint_interval })
    }
}

pub(crate) async fn run(assignment: Assignment, lease: Arc<Lease>, means: Arc<Means>) {
    let interrupter = async {
        lease.recall.cancelled().await;
        tokio::time::sleep(GRACE).await;
        lease.interrupt.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = AssertUnwindSafe(work(&assignment, &lease, &means)).catch_unwind() => ended,
        never = interrupter => never,
    };

    let progress = match ended {
        Ok(Ok(progress)) => progress,
        Ok(Err(Break::Suspend(why))) => Progress::Suspended(why),
        Ok(Err(Break::Fault(fault))) => Progress::Fault(fault),
        Ok(Err(Break::Invalid(reason))) => Progress::Invalid(reason),
        Err(_) => {
            Progress::Fault(Fault::passing("the worker met a bug in Loopyard; its log has the particulars"))
        }
    };
    if let Progress::Fault(fault) = &progress {
        tracing::info!(task = assignment.subject(), job = ?assignment.job, "{fault}");
    }
    lease.close(progress).await;
}

async fn work(assignment: &Assignment, lease: &Arc<Lease>, means: &Means) -> Result<Progress, Break> {
    if assignment.revision < WORKER_REVISION {
        tracing::warn!(
            "the coordinator is of an earlier release, so this worker runs nothing until that is upgraded"
        );
        lease.recall.run_until_cancelled(tokio::time::sleep(UPGRADE_PAUSE)).await;
        return Err(Break::Suspend(Suspension::Drained));
    }
    let mut _room = None;
    if let Some(task) = &assignment.task {
        _room = Some(lease.unless_recalled(means.lab.sandboxes.admit_trial(task).map(Ok)).await?);
    }
    if let (Job::Prepare(_), Some(task)) = (assignment.job, &assignment.task) {
        let needs = Needs::of(assignment);
        return Ok(Progress::Prepared(
            lease.unless_recalled(Box::pin(means.lab.prepare(task, &needs))).await?,
        ));
    }

    let mut endpoints = BTreeMap::new();
    for (name, provider) in &assignment.providers {
        let unusable = |reason| Break::Suspend(Suspension::Provider { name: name.clone(), reason });
        endpoints
            .insert(name.clone(), means.endpoints.get(name, provider).map_err(|error| unusable(error.0))?);
    }
    let models = Models { endpoints, meter: Arc::<Lease>::clone(lease), interrupt: lease.interrupt.clone() };

    if let (Some(question), Some(arm)) = (&assignment.question, &assignment.arm) {
        return Ok(Progress::Outcome(Box::new(question::ask(question, arm, &models, &means.lab).await?)));
    }
    let trial = lease
        .unless_recalled(Trial::open(assignment, lease, &means.lab, models, means.checkpoint_interval))
        .await?;
    Ok(Progress::Outcome(Box::new(trial.run().await?)))
}

impl Lease {
    /// Does work that costs nothing to do again, and so is simply dropped if the lease is recalled.
    pub(crate) async fn unless_recalled<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Break> {
        Ok(self.recall.run_until_cancelled(work).await.ok_or(Break::Suspend(Suspension::Drained))??)
    }
}
