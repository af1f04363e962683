//! How much work there is for workers, and what keeps them from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use loopyard_core::{Demand, Phase, SandboxKind, SweepId, WorkerStatus};
use loopyard_telemetry::Load;

use super::{Scheduler, WorkerState, next_job};
use crate::state::{Sweep, TrialState};

/// A worker that has just started may not have called yet.
const GRACE_FOR_WORKERS: Duration = Duration::from_secs(3);

/// What the keeper of a fleet last said of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct FleetNews {
    pub(crate) trouble: Option<String>,
}

impl Scheduler {
    fn unfinished(&self) -> impl Iterator<Item = &Sweep> {
        self.sweeps.values().filter(|sweep| sweep.finished_at.is_none())
    }

    /// The work for workers whose sandboxes are pods.
    pub(crate) fn demand(&self) -> Demand {
        let mut demand = Demand::default();
        for sweep in self.unfinished().filter(|sweep| suits_pods(sweep)) {
            // A blocked sweep keeps its workers, since its provider is tried again each minute.
            let waiting = match sweep.phase(&self.control, self.now) {
                Phase::Paused => 0,
                _ => sweep.queue.count(TrialState::Waiting),
            };
            let most = sweep.controls.concurrency.map_or(u64::MAX, u64::from);
            demand.jobs += most.min(waiting + sweep.leases.len() as u64);

            for lease in sweep.leases.values() {
                *demand.held.entry(lease.worker.clone()).or_default() += 1;
            }
        }
        demand
    }

    pub(crate) fn load(&self) -> Load {
        let going = self.unfinished().filter(|sweep| !sweep.is_paused);
        Load {
            queued: going.map(|sweep| sweep.queue.count(TrialState::Waiting)).sum(),
            leases: self.unfinished().map(|sweep| sweep.leases.len() as u64).sum(),
            workers: self.workers.len() as u64,
        }
    }

    /// The workers that have called lately, without their jobs.
    pub(crate) fn workers_heard_from(&self) -> Vec<WorkerStatus> {
        let status = |(name, worker_state): (&String, &WorkerState)| WorkerStatus {
            name: name.clone(),
            sandbox: worker_state.offer.as_ref().map(|offer| offer.sandbox),
            seen_at: Some(worker_state.seen),
            wait_reasons: worker_state.wait_reasons.clone(),
            is_silent: self.is_silent(worker_state),
            ..WorkerStatus::default()
        };
        self.workers.iter().map(status).collect()
    }

    /// The workers that this leader has lost, the earliest first, without their jobs.
    pub(crate) fn lost_workers(&self) -> Vec<WorkerStatus> {
        let lost = self.lost.iter().rev().cloned();
        lost.map(|(name, seen)| WorkerStatus { name, seen_at: Some(seen), ..WorkerStatus::default() })
            .collect()
    }

    /// What holds up all of one worker's jobs.
    pub(crate) fn wait_reasons_of(&self, worker: &str) -> Vec<String> {
        match self.workers.get(worker) {
            Some(state) if self.is_silent(state) => {
                let silence = self.now.duration_since(state.seen).as_secs();
                vec![format!("Its worker has been silent for {silence} s, and may be lost.")]
            }
            Some(state) => state.wait_reasons.clone(),
            None => Vec::new(),
        }
    }

    /// What a sweep's workers are waiting for.
    pub(crate) fn wait_reasons(&self, id: SweepId) -> Vec<String> {
        // Most often none is waiting, and then the leases need not be gone through for each watcher.
        let waiting: BTreeMap<_, _> =
            self.workers.iter().filter(|(_, worker)| !worker.wait_reasons.is_empty()).collect();
        let sweep = self.sweeps.get(&id).filter(|_| !waiting.is_empty());
        let leases = sweep.into_iter().flat_map(|sweep| sweep.leases.values());
        let workers = leases.filter_map(|lease| waiting.get(&lease.worker));
        let wait_reasons: BTreeSet<_> = workers.flat_map(|worker| &worker.wait_reasons).collect();
        let waits = self.congestion.notable(id).map(|name| {
            let own = self.catalog.models.get(name).map(|listing| listing.limits);
            let shared = name.split_once('/').and_then(|(provider, _)| self.catalog.providers.get(provider));
            let cause = match own.into_iter().chain(shared.map(|it| it.limits)).find(|it| it.are_set()) {
                Some(limits) => format!("is held to {limits}"),
                None => "is throttled or failing".into(),
            };
            format!("Calls are waiting for `{name}`, which {cause}.")
        });
        wait_reasons.into_iter().cloned().chain(waits).collect()
    }

    /// Why a sweep that could run has too few workers, or none that suits it.
    pub(crate) fn lack_of_workers(&self, id: SweepId) -> Option<String> {
        let sweep = self.sweeps.get(&id)?;
        let fleet = self.fleet.as_ref().filter(|_| suits_pods(sweep));
        if let Some(trouble) = fleet.and_then(|fleet| fleet.trouble.clone()) {
            return Some(trouble);
        }

        let mut offers = self.workers.values().filter_map(|worker| worker.offer.as_ref());
        if !sweep.leases.is_empty()
            || self.now < sweep.started_at + GRACE_FOR_WORKERS
            || offers.any(|offer| next_job::suits(sweep, offer))
        {
            return None;
        }
        Some(match (self.workers.is_empty(), fleet, &self.fleet) {
            (true, Some(_), _) => "Waiting for worker pods to start.".into(),
            (true, None, None) => "No worker is connected. Start one with `loopyard worker`.".into(),
            _ => format!(
                "No worker is free that runs this release, and has this sweep's loop versions and sandbox ({}).",
                match sweep.plan.sandbox {
                    SandboxKind::Auto if sweep.plan.needs_containers() => "docker or kubernetes",
                    kind => kind.as_str(),
                }
            ),
        })
    }
}

fn suits_pods(sweep: &Sweep) -> bool {
    sweep.plan.tasks.is_empty() || matches!(sweep.plan.sandbox, SandboxKind::Auto | SandboxKind::Kubernetes)
}
