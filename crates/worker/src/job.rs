//! Runs one leased job, and ends its lease with exactly one last update whatever happens.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use loopyard_core::{Assignment, Fault, Progress, Suspension};
use loopyard_models::{Endpoints, Models};
use loopyard_runtime::{JobContext, Runners, run_job};
use loopyard_tasks::Lab;

use crate::lease::Lease;

/// How long a recalled job's step may run on. Most commands and many calls end within it.
const GRACE: Duration = Duration::from_secs(3);

/// What a worker's jobs share.
pub(crate) struct Means {
    pub(crate) lab: Arc<Lab>,
    pub(crate) runners: &'static Runners,
    pub(crate) endpoints: Endpoints,
    pub(crate) checkpoint_interval: Duration,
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

    let progress = ended.unwrap_or_else(|_| {
        Progress::Fault(Fault::passing("the worker met a bug in Loopyard; its log has the particulars"))
    });
    if let Progress::Fault(fault) = &progress {
        tracing::info!(task = assignment.work.subject(), job = ?assignment.job, "{fault}");
    }
    lease.close(progress).await;
}

async fn work(assignment: &Assignment, lease: &Arc<Lease>, means: &Means) -> Progress {
    let mut endpoints = BTreeMap::new();
    for (name, provider) in &assignment.providers {
        match means.endpoints.get(name, provider) {
            Ok(endpoint) => endpoints.insert(name.clone(), endpoint),
            Err(error) => {
                return Progress::Suspended(Suspension::Provider { name: name.clone(), reason: error.0 });
            }
        };
    }

    let context = JobContext {
        lease: &lease.handle(),
        lab: &means.lab,
        models: &Models { endpoints, meter: Arc::<Lease>::clone(lease), interrupt: lease.interrupt.clone() },
        runners: means.runners,
        checkpoint_interval: means.checkpoint_interval,
    };
    run_job(&assignment.work, &context).await
}
