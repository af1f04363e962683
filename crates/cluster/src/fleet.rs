//! Scales the workers' Deployment with the queue.

use std::time::Duration;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use loopyard_core::Demand;
use serde_json::json;
use tokio::time::Instant;

use crate::{ClusterError, PodProblem, orphans};

/// The label of a fleet's worker pods and of their sandboxes. Its value is the Deployment's name.
const FLEET_LABEL: &str = "loopyard.fleet";

/// When a Deployment shrinks, the pods with the least of this go first.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The annotations that ask Kubernetes' own autoscaler, and Karpenter, to leave a pod where it is.
pub const NO_EVICTION: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

const REAP_INTERVAL: Duration = Duration::from_secs(10);

/// What a fleet is, and how far it may grow.
#[derive(Debug, Clone)]
pub struct FleetSettings {
    /// The workers' Deployment, in the client's namespace.
    pub deployment: String,
    /// The namespace of their sandboxes.
    pub sandbox_namespace: String,
    /// The fewest workers.
    pub least: u32,
    /// The most workers.
    pub most: u32,
    /// How many jobs each takes.
    pub slots: u32,
    /// How long a worker is kept after the queue has stopped needing it.
    pub linger: Duration,
}

/// The worker pods of one installation.
pub struct Fleet {
    settings: FleetSettings,
    deployments: Api<Deployment>,
    workers: Api<Pod>,
    sandboxes: Api<Pod>,
    /// When every worker was last needed.
    needed_at: Instant,
    reaped_at: Option<Instant>,
}

impl FleetSettings {
    /// Enough for the jobs, and never so few that a worker would be stopped in the middle of one.
    fn wanted(&self, demand: &Demand) -> u32 {
        let needed = demand.jobs.div_ceil(self.slots.max(1).into()).max(demand.held.len() as u64);
        needed.max(self.least.into()).min(self.most.into()) as u32
    }
}

impl Fleet {
    /// A fleet that has not been looked at yet.
    pub fn new(client: Client, settings: FleetSettings) -> Self {
        Self {
            deployments: Api::default_namespaced(client.clone()),
            workers: Api::default_namespaced(client.clone()),
            sandboxes: Api::namespaced(client, &settings.sandbox_namespace),
            settings,
            needed_at: Instant::now(),
            reaped_at: None,
        }
    }

    /// Fits the fleet to the demand, and tells why workers that are wanted are not running, if that is so.
    pub async fn tend(&mut self, demand: &Demand) -> Result<Option<String>, ClusterError> {
        let deployment = ClusterError::within(self.deployments.get(&self.settings.deployment)).await?;
        let size = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(0) as u32;
        let wanted = self.settings.wanted(demand);

        if wanted >= size {
            self.needed_at = Instant::now();
        }
        if wanted > size || (wanted < size && self.needed_at.elapsed() >= self.settings.linger) {
            self.resize(size, wanted, demand).await?;
        }
        if self.reaped_at.is_none_or(|at| at.elapsed() >= REAP_INTERVAL) {
            self.spare_the_busy(demand).await?;
            orphans::reap(&self.sandboxes, &self.workers, &self.selector()).await?;
            self.reaped_at = Some(Instant::now());
        }

        if wanted as usize <= demand.held.len() || demand.jobs == 0 {
            return Ok(None);
        }
        let mut conditions = deployment.status.and_then(|status| status.conditions).into_iter().flatten();
        let refusal = conditions
            .find(|it| it.type_ == "ReplicaFailure" && it.status == "True")
            .and_then(|it| it.message);
        let trouble = self.pods().await?.iter().find_map(PodProblem::of).map(|it| it.to_string()).or(refusal);
        Ok(trouble.map(|trouble| format!("A worker pod cannot start: {trouble}")))
    }

    async fn resize(&self, size: u32, wanted: u32, demand: &Demand) -> Result<(), ClusterError> {
        if wanted < size {
            self.spare_the_busy(demand).await?;
        }
        tracing::info!(jobs = demand.jobs, "scaling the workers from {size} to {wanted}");

        let patch = Patch::Merge(json!({"spec": {"replicas": wanted}}));
        let name = &self.settings.deployment;
        ClusterError::within(self.deployments.patch_scale(name, &PatchParams::default(), &patch))
            .await
            .map(drop)
    }

    /// Marks the workers that have jobs, so that neither the Deployment nor an autoscaler stops them first.
    async fn spare_the_busy(&self, demand: &Demand) -> Result<(), ClusterError> {
        for pod in self.pods().await? {
            let name = pod.name_any();
            let held = demand.held.iter().filter(|(worker, _)| worker.starts_with(&format!("{name}-")));
            let jobs = held.map(|(_, jobs)| jobs).sum::<u32>();
            if pod.annotations().get(DELETION_COST).map_or("0", String::as_str) == jobs.to_string() {
                continue;
            }

            let mut annotations = json!({DELETION_COST: jobs.to_string()});
            for (annotation, value) in NO_EVICTION {
                annotations[annotation] = json!((jobs > 0).then_some(value));
            }
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
            match ClusterError::within(self.workers.patch(&name, &PatchParams::default(), &patch)).await {
                Err(error) if error.code() != Some(404) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn pods(&self) -> Result<Vec<Pod>, ClusterError> {
        Ok(ClusterError::within(self.workers.list(&ListParams::default().labels(&self.selector())))
            .await?
            .items)
    }

    fn selector(&self) -> String {
        format!("{FLEET_LABEL}={}", self.settings.deployment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fleet_fits_the_queue_within_its_bounds_and_keeps_every_busy_worker() {
        let (deployment, sandbox_namespace) = Default::default();
        let settings = FleetSettings {
            deployment,
            sandbox_namespace,
            least: 0,
            most: 5,
            slots: 8,
            linger: Duration::ZERO,
        };
        let demand =
            |jobs, busy| Demand { jobs, held: (0..busy).map(|it: u32| (it.to_string(), 1)).collect() };

        let wanted = [(0, 0), (1, 0), (8, 1), (9, 1), (1_000_000, 0), (3, 3)]
            .map(|(jobs, busy)| settings.wanted(&demand(jobs, busy)));

        assert_eq!(wanted, [0, 1, 1, 2, 5, 3]);
        assert_eq!(FleetSettings { least: 2, ..settings }.wanted(&demand(0, 0)), 2);
    }
}
