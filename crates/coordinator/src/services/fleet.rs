//! The workers: those that the scheduler has heard from, and those that the journal says hold a lease or lost one.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use loopyard_core::{Job, SweepId, WorkerStatus};
use tonic::Status;

use super::{Authority, Services};
use crate::state::Sweep;

/// A lost worker is told of for so long, and only so many of the latest are.
const LOST_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_LOST: usize = 100;

impl Services {
    pub(super) async fn workers(&self) -> Result<Vec<WorkerStatus>, Status> {
        let mut ids: Vec<_> = self.views.control().await?.state.open_sweeps().collect();
        let present = match &self.authority {
            Authority::Leader { handle, .. } => {
                handle.decide(|scheduler| scheduler.workers_heard_from()).await?
            }
            Authority::Reader(is_running) => {
                ids.retain(|id| is_running(*id));
                Vec::new()
            }
        };

        let mut workers: BTreeMap<_, _> =
            present.into_iter().map(|worker| (worker.name.clone(), worker)).collect();
        for id in ids {
            let sweep = &self.views.sweep(id).await?.state;
            for lease in sweep.leases.values() {
                let unheard = || WorkerStatus { name: lease.worker.clone(), ..WorkerStatus::default() };
                add_job(workers.entry(lease.worker.clone()).or_insert_with(unheard), sweep, lease.job);
            }
        }
        Ok(workers.into_values().collect())
    }

    /// The workers that fell silent for good, the latest first, each with the jobs that were taken back from it.
    pub(super) async fn lost_workers(&self, present: &[WorkerStatus]) -> Result<Vec<WorkerStatus>, Status> {
        let (since, control) = (Timestamp::now() - LOST_FOR, self.views.control().await?);
        let may_have_lost =
            |id: &SweepId| control.state.closed.get(id).is_none_or(|closed| closed.lost_at > Some(since));
        let ids: Vec<_> = control.state.sweeps.iter().map(|sweep| sweep.id).filter(may_have_lost).collect();
        drop(control);

        let remembered = match &self.authority {
            Authority::Leader { handle, .. } => handle.decide(|scheduler| scheduler.lost_workers()).await?,
            Authority::Reader(_) => Vec::new(),
        };

        // The journal has those that held a job, even if another leader lost them.
        let mut lost: BTreeMap<_, _> = remembered.into_iter().map(|it| (it.name.clone(), it)).collect();
        for id in ids {
            let sweep = &self.views.sweep(id).await?.state;
            for lease in sweep.stale.values().filter(|lease| lease.has_vanished) {
                let unheard = || WorkerStatus { name: lease.worker.clone(), ..WorkerStatus::default() };
                let worker = lost.entry(lease.worker.clone()).or_insert_with(unheard);
                worker.seen_at = worker.seen_at.max(Some(lease.heard_at));
                add_job(worker, sweep, lease.job);
            }
        }
        for worker in present.iter().filter(|worker| !worker.is_silent) {
            lost.remove(&worker.name);
        }

        let mut lost: Vec<_> = lost.into_values().filter(|worker| worker.seen_at > Some(since)).collect();
        lost.sort_by_key(|worker| Reverse(worker.seen_at));
        lost.truncate(MAX_LOST);
        Ok(lost)
    }
}

fn add_job(worker: &mut WorkerStatus, sweep: &Sweep, job: Job) {
    match job {
        Job::Prepare(task) => worker.preparing.push(sweep.plan.tasks[task as usize].id.clone()),
        Job::Trial(trial) | Job::Grade(trial) => worker.trials.push(sweep.name_of(trial)),
    }
}
