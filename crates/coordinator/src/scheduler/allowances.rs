//! Shares a sweep's budget out among its leases, so that no call needs to ask and none can overspend.

use loopyard_core::{Allowance, Change, LeaseId, Money};

use super::Scheduler;

/// An allowance covers about so many of the dearest calls, if the budget is ample.
const CALLS_PER_ALLOWANCE: u64 = 4;

impl Scheduler {
    /// Answers a lease that has `spent` so much, has no call under way, and has `needed` for its next.
    pub(crate) fn allow(&mut self, id: LeaseId, spent: Money, needed: Money) -> Allowance {
        self.doubt_if_unknown(id);
        let Some(sweep) = self.sweeps.get(&id.sweep) else { return Allowance::default() };
        let Some(lease) = sweep.leases.get(&id.number) else { return Allowance::default() };

        let lacking = spent + needed - lease.allowance;
        let available = sweep.available().unwrap_or(Money(u64::MAX));

        let allowance = if lacking == Money::ZERO {
            Allowance { total: lease.allowance, wait: false }
        } else if lacking <= available {
            // As the budget runs low, allowances shrink, so that none sits on what another trial needs.
            let fair_share = Money((available - lacking).0 / (2 * sweep.leases.len() as u64));
            Allowance {
                total: spent + needed + fair_share.min(needed * (CALLS_PER_ALLOWANCE - 1)),
                wait: false,
            }
        } else {
            // One that waits holds nothing back, so two never wait for each other.
            let others = sweep.leases.iter().filter(|(number, _)| **number != id.number);
            let reserved: Money = others.map(|(_, other)| other.unspent()).sum();
            Allowance { total: spent, wait: lacking <= available + reserved }
        };

        if allowance.total != lease.allowance {
            self.emit(id.sweep, Change::Allowed { lease: id.number, total: allowance.total });
        }
        allowance
    }
}
