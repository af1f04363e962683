//! The scheduler: a pure state machine. A request and the time go in; an answer and events come out.
//!
//! It applies its own events at once. Whoever drives it must make them durable, in order, before passing
//! on any answer that followed them.

mod allowances;
mod assignments;
mod closing;
mod congestion;
mod deletion;
mod demand;
mod imports;
mod leases;
mod months;
mod next_job;
mod placing;
mod races;
mod rulings;
mod runs;
mod schedules;
mod steering;
#[cfg(test)]
mod tests;
mod updates;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use loopyard_core::{Catalog, Change, ControlEvent, Event, Expiry, LeaseId, Offer, SweepId};
use loopyard_telemetry::PastSpan;

pub use self::schedules::check_schedule;
pub(crate) use self::{
    demand::FleetNews,
    runs::{Fetched, ScheduleAction},
    steering::{RequestError, Submission},
};
use crate::state::{Control, Lease, Sweep};

pub(crate) struct Scheduler {
    pub(crate) control: Control,
    /// The sweeps that are not closed, and any that is [loaded](Self::take_back) for a request.
    pub(crate) sweeps: BTreeMap<SweepId, Sweep>,
    catalog: Catalog,
    /// How long a lease lasts without a heartbeat.
    lease_time: Duration,
    now: Timestamp,
    /// The token of each lease that it grants. It grants no number twice, and no other leader has this token.
    token: u64,

    // Heartbeats are not journalled. A new leader gives every lease a whole term to be claimed.
    renewed: BTreeMap<LeaseId, Timestamp>,
    workers: BTreeMap<String, WorkerState>,
    /// The latest workers that fell silent for a whole term, each with when it was last heard from.
    lost: VecDeque<(String, Timestamp)>,
    /// Set if workers are started on demand.
    pub(crate) fleet: Option<FleetNews>,
    congestion: congestion::Congestion,
    races: races::Races,

    output: Output,
}

#[derive(Default)]
struct WorkerState {
    seen: Timestamp,
    offer: Option<Offer>,
    /// What it is waiting for.
    wait_reasons: Vec<String>,
}

/// Events that are waiting to be made durable.
#[derive(Debug, Default)]
pub(crate) struct Output {
    /// These come before the others, so that a crash between the two leaves no event of a sweep unannounced.
    pub(crate) announcements: Vec<ControlEvent>,
    /// The length of each stream that was loaded.
    pub(crate) loaded: Vec<(SweepId, u64)>,
    pub(crate) sweeps: BTreeMap<SweepId, Vec<Event>>,
    /// These come after the others, so that a sweep is never registered before it has a stream.
    pub(crate) control: Vec<ControlEvent>,
    /// The spans that those events end.
    pub(crate) spans: Vec<PastSpan>,
    /// Whether a worker has named a lease that this leader never granted. A newer leader may have, and then
    /// an answer would acknowledge what nobody has stored. So none goes out until the journal says otherwise.
    pub(crate) is_in_doubt: bool,
}

impl Scheduler {
    /// Takes over from the folds of a journal.
    pub(crate) fn new(
        control: Control,
        sweeps: Vec<Sweep>,
        catalog: Catalog,
        lease_time: Duration,
        now: Timestamp,
        token: u64,
    ) -> Self {
        let mut scheduler = Self {
            control,
            sweeps: sweeps.into_iter().map(|sweep| (sweep.id, sweep)).collect(),
            catalog,
            lease_time,
            now,
            token,
            renewed: BTreeMap::new(),
            workers: BTreeMap::new(),
            lost: VecDeque::new(),
            fleet: None,
            congestion: Default::default(),
            races: BTreeMap::new(),
            output: Output::default(),
        };
        let last_alive: BTreeMap<_, _> = scheduler
            .sweeps
            .values()
            .map(|sweep| (sweep.id, allowances::last_alive(sweep).min(now)))
            .collect();
        for lease in scheduler.leases_where(Lease::is_embedded) {
            scheduler.expire(lease, true, last_alive[&lease.sweep]);
        }
        scheduler.renew_all();
        scheduler
    }

    /// Moves the clock on. It must be called often, whether or not there is a request.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        // After a stall of our own, such as an outage of the journal, silence says nothing about a worker.
        let has_stalled = now > self.now + self.lease_time / 2;
        self.now = now;
        if has_stalled {
            self.renew_all();
        }
    }

    pub(crate) fn output(&self) -> &Output {
        &self.output
    }

    pub(crate) fn take_output(&mut self) -> Output {
        std::mem::take(&mut self.output)
    }

    fn renew_all(&mut self) {
        self.renewed = self.leases_where(|_| true).into_iter().map(|lease| (lease, self.now)).collect();
    }

    fn leases_where(&self, condition: impl Fn(&Lease) -> bool) -> Vec<LeaseId> {
        let all = self.sweeps.values().flat_map(|sweep| sweep.leases.iter().map(|lease| (sweep.id, lease)));
        (all.filter(|(_, (_, lease))| condition(lease)))
            .map(|(sweep, (&number, lease))| LeaseId { sweep, number, token: lease.token })
            .collect()
    }

    fn doubt_if_unknown(&mut self, id: LeaseId) {
        let is_anothers = |sweep: &Sweep| {
            id.number > sweep.last_lease || (id.token != self.token && sweep.lease_of(id).is_none())
        };
        self.output.is_in_doubt |= self.sweeps.get(&id.sweep).is_none_or(is_anothers);
    }

    fn emit(&mut self, id: SweepId, change: Change) {
        if self.control.closed.contains_key(&id) {
            self.announce(ControlEvent::Reopened(id));
        }
        let sweep = self.sweeps.entry(id).or_insert_with(|| Sweep::new(id));
        let of_lease = |number: &u64| sweep.leases.get(number).or(sweep.stale.get(number))?.job.trial();
        let trial = match &change {
            Change::Leased(grant) => grant.job.trial(),
            Change::Allowed { lease, .. } | Change::Expired(Expiry { lease, .. }) => of_lease(lease),
            Change::Delivered(update) => of_lease(&update.lease.number),
            Change::Ungraded(ungraded) => Some(ungraded.trial),
            Change::Reviewed { trial, .. } | Change::Ruled { trial, .. } | Change::Scanned { trial, .. } => {
                Some(*trial)
            }
            Change::Reused(reuse) => Some(reuse.trial),
            _ => None,
        };

        // These change results that a race has taken in, or who is in it.
        if matches!(
            change,
            Change::Cancelled(_)
                | Change::Extended(_)
                | Change::Retried
                | Change::Regraded { .. }
                | Change::Finished
        ) {
            self.races.remove(&id);
        }

        let event = Event { at: self.now, trial, change };
        self.output.spans.append(&mut sweep.spans_ended_by(&event));
        sweep.apply(&event);
        self.output.sweeps.entry(id).or_default().push(event);
    }

    fn emit_control(&mut self, event: ControlEvent) {
        self.control.apply(event.clone());
        self.output.control.push(event);
    }

    fn announce(&mut self, event: ControlEvent) {
        self.control.apply(event.clone());
        self.output.announcements.push(event);
    }

    /// Acts on a sweep's latest results: drops the arms that they rule out, and ends it if no trial is left to run.
    fn act_on_results(&mut self, id: SweepId) {
        if self.sweeps.get(&id).is_none_or(|sweep| sweep.finished_at.is_some()) {
            return;
        }
        self.run_races(id);
        let sweep = &self.sweeps[&id];
        if sweep.open_trials() > 0 {
            return;
        }

        // A task may still be in preparation for trials that were cancelled.
        for lease in sweep.leases.keys().copied().collect::<Vec<_>>() {
            self.emit(id, Change::Expired(Expiry { lease, vanished: false, written_off: None }));
        }
        self.emit(id, Change::Finished);
    }
}
