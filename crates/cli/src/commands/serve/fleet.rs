//! Keeps a Deployment of workers as large as the queue needs.

use std::{convert::Infallible, time::Duration};

use clap::Args;
use loopyard_cluster::{Fleet, FleetSettings};
use loopyard_coordinator::LeaderHandle;
use loopyard_core::InputError;

use crate::values;

const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(next_help_heading = "Worker pods, in Kubernetes")]
pub(super) struct FleetFlags {
    /// Scale this Deployment of workers to match the number of jobs
    #[arg(long, requires = "sandbox_namespace", value_name = "NAME")]
    fleet: Option<String>,
    /// The namespace of the workers' sandbox pods, so that the pods of lost workers can be removed
    #[arg(long, requires = "fleet", value_name = "NAME")]
    sandbox_namespace: Option<String>,
    /// The minimum number of workers
    #[arg(long, requires = "fleet", default_value_t = 0, value_name = "N")]
    min_workers: u32,
    /// The maximum number of workers
    #[arg(long, requires = "fleet", default_value_t = 10, value_name = "N")]
    max_workers: u32,
    /// How many trials each worker runs at once (the worker's --slots)
    #[arg(long, requires = "fleet", default_value_t = 16, value_name = "N")]
    worker_slots: u32,
    /// How long to keep a worker that is no longer needed
    #[arg(long, requires = "fleet", default_value = "60s", value_name = "TIME", value_parser = values::time)]
    worker_linger: Duration,
}

impl FleetFlags {
    pub(super) async fn connect(&self) -> Result<Option<Fleet>, InputError> {
        let Some((deployment, sandbox_namespace)) = self.fleet.clone().zip(self.sandbox_namespace.clone())
        else {
            return Ok(None);
        };
        let settings = FleetSettings {
            deployment,
            sandbox_namespace,
            least: self.min_workers,
            most: self.max_workers,
            slots: self.worker_slots,
            linger: self.worker_linger,
        };
        Ok(Some(Fleet::new(loopyard_cluster::connect(None).await.map_err(InputError::new)?, settings)))
    }
}

pub(super) async fn keep(fleet: Option<Fleet>, leader_handle: &LeaderHandle) -> Infallible {
    let Some(mut fleet) = fleet else { return std::future::pending().await };
    let mut trouble = None;
    loop {
        // While the journal is away, the fleet stays as it is.
        if let Ok(demand) = leader_handle.demand(trouble.clone()).await {
            let found = fleet
                .tend(&demand)
                .await
                .unwrap_or_else(|error| Some(format!("The workers cannot be scaled: {error}")));
            if let Some(found) = found.as_ref().filter(|_| found != trouble) {
                tracing::warn!("{found}");
            }
            trouble = found;
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
