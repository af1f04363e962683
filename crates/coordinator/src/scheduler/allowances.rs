//! Shares a sweep's budget out among its leases, so that few calls need to ask and none can overspend.

use std::time::Duration;

use jiff::Timestamp;
use loopyard_core::{Allowance, Change, LeaseId, Money, Need};

use super::Scheduler;
use crate::state::{Lease, Sweep};

/// An allowance covers about so many of the dearest calls, if the budget is ample.
const CALLS_PER_ALLOWANCE: u64 = 4;

/// While an embedded worker holds money, its sweep's stream gets an entry this often. That dates a crash.
const DATING_INTERVAL: Duration = Duration::from_secs(5);

impl Scheduler {
    /// Answers a lease whose calls so far may cost `spent`, and which has a need for its next.
    pub(crate) fn allow(&mut self, id: LeaseId, spent: Money, need: Need) -> Allowance {
        self.doubt_if_unknown(id);
        let Some(sweep) = self.sweeps.get(&id.sweep) else { return Allowance::default() };
        let Some(lease) = sweep.live_lease(id) else { return Allowance::default() };

        let allowance = match share(sweep, lease, spent, need) {
            Ok(share) => Allowance { total: spent + share, wait: false },
            // One that waits holds nothing back, so two never wait for each other.
            Err(Shortage { may_pass }) => Allowance { total: spent, wait: may_pass },
        };
        let exposure = Some(need.exposure);
        if allowance.total != lease.allowance || (allowance.total > spent && lease.exposure != exposure) {
            self.emit(id.sweep, Change::Allowed { lease: id.number, total: allowance.total, exposure });
        }
        allowance
    }

    /// Notes in the journal that a lease's embedded worker is still alive, if that is due.
    pub(super) fn date_journal(&mut self, id: LeaseId) {
        let due =
            self.sweeps.get(&id.sweep).filter(|sweep| sweep.last_event_at + DATING_INTERVAL <= self.now);
        let lease = due.and_then(|sweep| sweep.live_lease(id));
        if let Some(lease) = lease.filter(|lease| lease.is_embedded() && lease.unspent() > Money::ZERO) {
            self.emit(id.sweep, Change::Allowed { lease: id.number, total: lease.allowance, exposure: None });
        }
    }
}

struct Shortage {
    /// Whether there may be room once other leases' calls have ended.
    may_pass: bool,
}

/// As the budget runs low, allowances shrink, and then the caps on replies. One goes below the usual cap only
/// when no other lease holds anything that it could wait for.
fn share(sweep: &Sweep, lease: &Lease, spent: Money, need: Need) -> Result<Money, Shortage> {
    let Some(available) = sweep.available() else { return Ok(need.full * CALLS_PER_ALLOWANCE) };
    let room = available + lease.allowance - spent;
    let others = sweep.leases.values().map(Lease::unspent).sum::<Money>() - lease.unspent();
    let even = Money((room + others).0 / sweep.leases.len() as u64);

    if room >= need.usual {
        let spare = Money((room - need.full).0 / (2 * sweep.leases.len() as u64));
        Ok(even.max(need.usual).min(room).min(need.full + spare).min(need.full * CALLS_PER_ALLOWANCE))
    } else if others > Money::ZERO {
        Err(Shortage { may_pass: room + others >= need.least })
    } else if room >= need.least {
        Ok(room)
    } else {
        Err(Shortage { may_pass: false })
    }
}

/// The most that a lease can have spent and not told of, if its worker's calls had all ended by some time.
pub(super) fn unreported(lease: &Lease, until: Timestamp) -> Option<Money> {
    let time = until.duration_since(lease.heard_at).try_into().unwrap_or_default();
    Some(lease.exposure?.after(time).min(lease.unspent()))
}

/// The latest that a sweep's embedded worker, if it has died, can have been alive with money in hand.
pub(super) fn last_alive(sweep: &Sweep) -> Timestamp {
    sweep.last_event_at + 2 * DATING_INTERVAL
}
