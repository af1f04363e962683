//! Which sweeps' calls are waiting for which models, as the workers last told.

use std::{collections::BTreeMap, time::Duration};

use loopyard_core::{LeaseId, SweepId, Wait};

/// A call that has waited so long shows that its provider has more trials than it can serve.
pub(super) const STALL: Duration = Duration::from_secs(30);

/// A shorter wait is a limit doing its work, and no news to a user.
const NOTABLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Congestion {
    by_worker: BTreeMap<String, Vec<Wait>>,
    /// The same waits, for each sweep and model.
    by_sweep: BTreeMap<SweepId, BTreeMap<String, ByWorker>>,
}

/// Each worker's longest wait, and its oldest lease that waits.
type ByWorker = BTreeMap<String, (Duration, LeaseId)>;

impl Congestion {
    pub(super) fn note(&mut self, worker: &str, waits: Vec<Wait>) {
        if self.by_worker.remove(worker).is_some() {
            self.by_sweep.retain(|_, models| {
                models.retain(|_, workers| {
                    workers.remove(worker);
                    !workers.is_empty()
                });
                !models.is_empty()
            });
        }

        for Wait { lease, model, time } in &waits {
            let workers = self.by_sweep.entry(lease.sweep).or_default().entry(model.clone()).or_default();
            let (longest, oldest) = workers.entry(worker.into()).or_insert((*time, *lease));
            (*longest, *oldest) = (*time.max(longest), *lease.min(oldest));
        }
        if !waits.is_empty() {
            self.by_worker.insert(worker.into(), waits);
        }
    }

    pub(super) fn is_clear(&self) -> bool {
        self.by_worker.is_empty()
    }

    /// How long a sweep's calls have waited for a model, if any is waiting.
    pub(super) fn longest(&self, sweep: SweepId, model: &str) -> Option<Duration> {
        self.by_sweep.get(&sweep)?.get(model)?.values().map(|(time, _)| *time).max()
    }

    /// A worker's stalled leases. A sweep's oldest at each model is never among them, so that one always gets on,
    /// or finds the provider dead.
    pub(super) fn spare(&self, worker: &str) -> impl Iterator<Item = LeaseId> {
        let has_older = |Wait { lease, model, .. }: &Wait| {
            self.by_sweep[&lease.sweep][model].values().any(|(_, oldest)| oldest < lease)
        };
        let waits = self.by_worker.get(worker).into_iter().flatten();
        waits.filter(move |wait| wait.time >= STALL && has_older(wait)).map(|wait| wait.lease)
    }

    /// The models that a sweep's users should know that it waits for.
    pub(super) fn notable(&self, sweep: SweepId) -> impl Iterator<Item = &String> {
        let models = self.by_sweep.get(&sweep).into_iter().flat_map(BTreeMap::keys);
        models.filter(move |model| self.longest(sweep, model) >= Some(NOTABLE))
    }
}
