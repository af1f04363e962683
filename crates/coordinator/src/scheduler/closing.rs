//! Lets finished sweeps leave memory, and takes one back when a request needs it.

use jiff::Timestamp;
use loopyard_core::{ClosedSweep, ControlEvent, SweepId};

use super::Scheduler;
use crate::state::Sweep;

impl Scheduler {
    /// Closes the finished sweeps, and returns their ids. All their events must be durable.
    pub(crate) fn close_finished(&mut self, length_of: impl Fn(SweepId) -> u64) -> Vec<SweepId> {
        // A cancelled lease holds money until its worker reports, or its term is over.
        let awaits_worker = |sweep: &Sweep| {
            !sweep.stale.is_empty()
                && self
                    .renewed
                    .keys()
                    .any(|lease| lease.sweep == sweep.id && sweep.lease_of(*lease).is_some())
        };
        let finished =
            self.sweeps.values().filter(|sweep| sweep.finished_at.is_some() && !awaits_worker(sweep));
        let closing: Vec<_> = finished.filter_map(|sweep| sweep.closed(length_of(sweep.id))).collect();

        let ids = closing.iter().map(|closed| closed.id).collect();
        for closed in closing {
            self.sweeps.remove(&closed.id);
            if !self.control.closed.contains_key(&closed.id) {
                self.emit_control(ControlEvent::Closed(closed));
            }
        }
        ids
    }

    /// Whether a request about a sweep must [load](Self::take_back) it first.
    pub(crate) fn needs_loading(&self, id: SweepId) -> bool {
        self.control.closed.contains_key(&id) && !self.sweeps.contains_key(&id)
    }

    /// Takes back a closed sweep as so many entries left it, unless it has had more since. It is reopened only if it changes.
    pub(crate) fn take_back(&mut self, sweep: Sweep, length: u64) {
        if self.needs_loading(sweep.id) && length >= self.control.closed[&sweep.id].length {
            self.output.loaded.push((sweep.id, length));
            self.sweeps.insert(sweep.id, sweep);
        }
    }

    /// Notes that a closed sweep's stream has moved to the blobs, unless it has grown meanwhile.
    pub(crate) fn note_archived(&mut self, closed: ClosedSweep) {
        if self.control.closed.get(&closed.id).is_some_and(|known| **known == closed) {
            // As an announcement, it keeps its place before a reopening in the same batch.
            self.announce(ControlEvent::Closed(ClosedSweep { is_archived: true, ..closed }));
        }
    }

    pub(super) fn finished_at(&self, id: SweepId) -> Option<Timestamp> {
        match self.control.closed.get(&id) {
            Some(closed) => Some(closed.finished_at),
            None => self.sweeps.get(&id)?.finished_at,
        }
    }

    pub(crate) fn is_pruned(&self, id: SweepId) -> bool {
        match self.control.closed.get(&id) {
            Some(closed) => closed.is_pruned,
            None => self.sweeps.get(&id).is_some_and(|sweep| sweep.is_pruned),
        }
    }
}
