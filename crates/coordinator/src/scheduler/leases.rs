//! Grants leases, keeps them alive, and takes them back.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use loopyard_core::{Assignment, Change, Expiry, Grant, Job, LeaseId, Model, Offer, SweepId, Wait};

use super::{Scheduler, WorkerState, allowances, assignments, congestion::STALL, next_job};
use crate::state::Sweep;

/// Heartbeats also carry the news of a pause or a cancel, so they are this frequent unless the fleet is large.
const USUAL_HEARTBEAT: Duration = Duration::from_secs(1);

/// What a large fleet's are spread out to, which takes a twentieth of a core.
const HEARTBEATS_A_SECOND: u32 = 400;

/// So many heartbeats can be missed before a lease is lost.
const HEARTBEATS_PER_LEASE: u32 = 6;

/// A worker that has missed so many is shown as silent.
const MISSED_WHEN_SILENT: u32 = 4;

/// How many lost workers are remembered.
const REMEMBERED_LOST: usize = 100;

/// What a worker is told of its leases.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct HeartbeatReply {
    pub(crate) revoked: Vec<LeaseId>,
    pub(crate) recalled: Vec<LeaseId>,
    pub(crate) interval: Duration,
    pub(crate) lease_time: Duration,
    pub(crate) priorities: BTreeMap<SweepId, i32>,
}

impl Scheduler {
    /// Notes that a worker has asked for jobs.
    pub(crate) fn greet(&mut self, offer: &Offer) {
        self.hear_from(&offer.worker).offer = Some(offer.clone());
    }

    /// Notes what a worker is waiting for.
    pub(crate) fn note_wait_reasons(&mut self, worker: &str, wait_reasons: Vec<String>, waits: Vec<Wait>) {
        self.hear_from(worker).wait_reasons = wait_reasons;
        self.congestion.note(worker, waits);
    }

    fn hear_from(&mut self, worker: &str) -> &mut WorkerState {
        let worker_state = self.workers.entry(worker.to_owned()).or_default();
        worker_state.seen = self.now;
        worker_state
    }

    /// Whether a worker has been heard from lately, and has not left. One that has not may still have a
    /// request for jobs open, and a job that it was given would lose an attempt.
    pub(crate) fn is_alive(&self, worker: &str) -> bool {
        self.workers.get(worker).is_some_and(|worker| worker.seen + self.lease_time / 2 >= self.now)
    }

    fn heartbeat_interval(&self) -> Duration {
        let spread = Duration::from_secs(self.workers.len() as u64) / HEARTBEATS_A_SECOND;
        spread.max(USUAL_HEARTBEAT).min(self.lease_time / HEARTBEATS_PER_LEASE)
    }

    pub(super) fn is_silent(&self, worker: &WorkerState) -> bool {
        worker.seen + self.heartbeat_interval() * MISSED_WHEN_SILENT < self.now
    }

    /// The next job for a worker, among the arms whose calls have waited less than so long, if at all.
    ///
    /// Of the sweeps with the highest priority, the one with the fewest running goes first, so they share the fleet evenly.
    fn next_job(&self, offer: &Offer, patience: Duration, freed: Option<SweepId>) -> Option<(&Sweep, Job)> {
        let has_room = |sweep: &Sweep| {
            freed == Some(sweep.id)
                || sweep.controls.concurrency.is_none_or(|most| sweep.leases.len() < most as usize)
        };
        let mut open: Vec<_> =
            self.sweeps.values().filter(|sweep| sweep.finished_at.is_none() && has_room(sweep)).collect();
        open.sort_by_key(|sweep| (Reverse(sweep.controls.priority), sweep.leases.len(), sweep.started_at));

        open.into_iter().find_map(|sweep| {
            let can_call = |model: &Model| {
                self.congestion.is_clear()
                    || self.congestion.longest(sweep.id, &model.name()).is_none_or(|time| time < patience)
            };
            Some((sweep, next_job::next_job(sweep, offer, &self.control, &can_call, self.now)?))
        })
    }

    /// Leases one job. An arm whose calls are waiting gets only a slot that no other wants.
    pub(crate) fn lease(&mut self, offer: &Offer) -> Option<Assignment> {
        let waiting = || (!self.congestion.is_clear()).then(|| self.next_job(offer, STALL, None))?;
        let (sweep, job) = self.next_job(offer, Duration::ZERO, None).or_else(waiting)?;

        let lease = LeaseId { sweep: sweep.id, number: sweep.last_lease + 1, token: self.token };
        let assignment = assignments::assignment(sweep, &self.catalog, lease, job)?;
        self.emit(
            lease.sweep,
            Change::Leased(Grant {
                lease: lease.number,
                job,
                worker: offer.worker.clone(),
                token: lease.token,
            }),
        );
        self.renewed.insert(lease, self.now);
        Some(assignment)
    }

    pub(crate) fn heartbeat(&mut self, worker: &str, leases: &[LeaseId]) -> HeartbeatReply {
        self.hear_from(worker);

        let interval = self.heartbeat_interval();
        let mut orders =
            HeartbeatReply { interval, lease_time: self.lease_time, ..HeartbeatReply::default() };
        for &id in leases {
            self.doubt_if_unknown(id);
            let sweep = self.sweeps.get(&id.sweep);
            let Some((sweep, lease)) = sweep.and_then(|sweep| Some((sweep, sweep.live_lease(id)?))) else {
                orders.revoked.push(id);
                continue;
            };

            self.renewed.insert(id, self.now);
            orders.priorities.insert(id.sweep, sweep.controls.priority);
            // A lease from before there was a budget would not keep to it.
            if sweep.is_paused || (sweep.controls.budget.is_some() && !lease.is_budgeted) {
                orders.recalled.push(id);
            }
            self.date_journal(id);
        }
        orders.recalled.extend(self.stalled_in_the_way(worker));
        orders
    }

    /// A lease of this worker's that is stalled at a provider, while a job that could get on has no slot.
    fn stalled_in_the_way(&self, worker: &str) -> Option<LeaseId> {
        let offer = self.workers.get(worker)?.offer.as_ref()?;
        let loses_nothing = |id: &LeaseId| {
            let Some(sweep) = self.sweeps.get(&id.sweep) else { return false };
            let task =
                sweep.live_lease(*id).and_then(|lease| sweep.grid.cell(lease.job.trial()?).subject.task());
            task.is_none_or(|task| !sweep.plan.tasks[task].environment.restart)
        };
        // The newest goes, and is named again until it has gone.
        let id = self.congestion.spare(worker).filter(loses_nothing).max()?;
        self.next_job(offer, Duration::ZERO, Some(id.sweep)).map(|_| id)
    }

    /// Frees the leases that were granted to a worker as it stopped.
    pub(crate) fn leave(&mut self, worker: &str) {
        for lease in self.leases_where(|lease| lease.worker == worker) {
            self.expire(lease, false, self.now);
        }
        self.workers.remove(worker);
        self.lost.retain(|(name, _)| name != worker);
        self.congestion.note(worker, Vec::new());
    }

    /// Takes back the leases whose time is up.
    pub(crate) fn expire_overdue(&mut self) {
        let (now, term) = (self.now, self.lease_time);
        let overdue: Vec<_> =
            self.renewed.extract_if(.., |_, renewed| *renewed + term < now).map(|(id, _)| id).collect();

        // A worker that is alive, and does not claim a lease, never received it.
        for id in overdue {
            let holder = self.sweeps.get(&id.sweep).and_then(|sweep| sweep.live_lease(id));
            self.expire(id, holder.is_some_and(|lease| !self.is_alive(&lease.worker)), now);
        }
        for (worker, state) in self.workers.extract_if(.., |_, worker| worker.seen + term < now) {
            self.congestion.note(&worker, Vec::new());
            self.lost.push_front((worker, state.seen));
        }
        self.lost.truncate(REMEMBERED_LOST);
    }

    /// Takes back a lease whose calls had all ended by some time. Of a cancelled one, only its money is left to take.
    pub(super) fn expire(&mut self, id: LeaseId, vanished: bool, until: Timestamp) {
        let Some(sweep) = self.sweeps.get(&id.sweep) else { return };
        let Some(lease) = sweep.lease_of(id) else { return };
        let (job, is_live, written_off) =
            (lease.job, sweep.live_lease(id).is_some(), allowances::unreported(lease, until));

        if is_live || written_off.is_some_and(|sum| sum < lease.unspent()) {
            self.emit(id.sweep, Change::Expired(Expiry { lease: id.number, vanished, written_off }));
        }
        if is_live {
            self.give_up_if_exhausted(id.sweep, job, None);
        }
    }
}
