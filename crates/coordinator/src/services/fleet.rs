//! The workers: those that the scheduler has heard from, and those that the journal says hold a lease.

use std::collections::BTreeMap;

use loopyard_core::{Job, WorkerStatus};
use tonic::Status;

use super::{Authority, Services};

impl Services {
    pub(super) async fn workers(&self) -> Result<Vec<WorkerStatus>, Status> {
        let mut ids: Vec<_> = self.views.control().await?.state.sweeps.iter().map(|sweep| sweep.id).collect();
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
                let worker = workers.entry(lease.worker.clone()).or_insert_with(unheard);
                match lease.job {
                    Job::Prepare(task) => worker.preparing.push(sweep.plan.tasks[task as usize].id.clone()),
                    Job::Trial(trial) | Job::Grade(trial) => worker.trials.push(sweep.name_of(trial)),
                }
            }
        }
        Ok(workers.into_values().collect())
    }
}
