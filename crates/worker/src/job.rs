//! Runs one leased job, and ends its lease with exactly one last update whatever happens.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use loopyard_core::{Assignment, Fault, Progress, Suspension};
use loopyard_models::{Endpoints, Models};
use loopyard_runtime::{JobContext, Runners, run_job};
use loopyard_tasks::TaskRuntime;

use crate::lease::Lease;

/// How long a recalled job's step may run on. Most commands and many calls end within it.
const GRACE: Duration = Duration::from_secs(3);

/// What a worker's jobs share.
pub(crate) struct WorkerContext {
    pub(crate) runtime: Arc<TaskRuntime>,
    pub(crate) runners: &'static Runners,
    pub(crate) endpoints: Endpoints,
    pub(crate) checkpoint_interval: Duration,
}

pub(crate) async fn run(assignment: Assignment, lease: Arc<Lease>, context: Arc<WorkerContext>) {
    let interrupter = async {
        lease.recall.cancelled().await;
        tokio::time::sleep(GRACE).await;
        lease.interrupt.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = AssertUnwindSafe(work(&assignment, &lease, &context)).catch_unwind() => ended,
        never = interrupter => never,
    };

    let progress = ended.unwrap_or_else(|_| {
        Progress::Fault(Fault::transient("the worker met a bug in Loopyard; its log has the particulars"))
    });
    if let Progress::Fault(fault) = &progress {
        tracing::info!(task = assignment.work.subject(), job = ?assignment.job, "{fault}");
    }
    lease.close(progress).await;
}

async fn work(assignment: &Assignment, lease: &Arc<Lease>, context: &WorkerContext) -> Progress {
    let mut endpoints = BTreeMap::new();
    for (name, provider) in &assignment.providers {
        match context.endpoints.get(name, provider) {
            Ok(endpoint) => endpoints.insert(name.clone(), endpoint),
            Err(error) => {
                return Progress::Suspended(Suspension::Provider { name: name.clone(), reason: error.0 });
            }
        };
    }

    let job = JobContext {
        lease: &lease.handle(),
        runtime: &context.runtime,
        models: &Models { endpoints, meter: Arc::<Lease>::clone(lease), interrupt: lease.interrupt.clone() },
        judge: assignment.judge.as_ref(),
        runners: context.runners,
        checkpoint_interval: context.checkpoint_interval,
    };
    run_job(&assignment.work, &job).await
}
