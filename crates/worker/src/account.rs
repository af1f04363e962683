//! A lease's money: its allowance, and what its calls have taken of that.

use loopyard_core::{Exposure, Money, Need};

/// A bound that is so many times too high is lowered, since a lost worker is charged by it.
const MAX_OVERSTATEMENT: u64 = 4;

#[derive(Default)]
pub(crate) struct Account {
    /// All that it may spend, from its start.
    allowance: Money,
    /// The most that its calls that are over can have cost.
    pub(crate) charged: Money,
    /// What is set aside for those that are under way.
    pub(crate) reserved: Money,
    /// What the coordinator would charge for those, if this worker were lost.
    declared: Exposure,
}

impl Account {
    /// Sets money aside for a call with no cap, if the coordinator need not be asked.
    pub(crate) fn reserve_in_full(&mut self, need: Need) -> Option<Money> {
        let exposure = self.exposure_with(need);
        let is_declared =
            self.declared.covers(exposure) && self.declared.fixed <= exposure.fixed * MAX_OVERSTATEMENT;
        self.affordable(Need { least: need.full, ..need })
            .filter(|_| is_declared)
            .inspect(|it| self.reserved += *it)
    }

    /// What to tell the coordinator: all that is spent or set aside, and the need, with room for the prompt to grow.
    pub(crate) fn request(&mut self, need: Need) -> (Money, Need) {
        // It may take back the rest, and its answer may be lost.
        self.allowance = self.allowance.min(self.committed());

        let Exposure { fixed, per_second, most } = self.exposure_with(need);
        let growth = Money(fixed.0 / 2);
        (
            self.committed(),
            Need { exposure: Exposure { fixed: fixed + growth, per_second, most: most + growth }, ..need },
        )
    }

    /// Takes in the coordinator's answer to a request, and sets aside what that allows, if it is enough.
    pub(crate) fn reserve_granted(&mut self, requested: Need, allowance: Money) -> Option<Money> {
        (self.allowance, self.declared) = (allowance, requested.exposure);
        self.affordable(requested).inspect(|it| self.reserved += *it)
    }

    fn affordable(&self, need: Need) -> Option<Money> {
        let room = self.allowance - self.committed();
        (room >= need.least).then_some(room.min(need.full))
    }

    fn committed(&self) -> Money {
        self.charged + self.reserved
    }

    /// The coordinator times a call from the lease's last news. That fails for calls that overlap, so those count in full.
    fn exposure_with(&self, need: Need) -> Exposure {
        match self.reserved {
            Money::ZERO => need.exposure,
            others => {
                Exposure { fixed: others + need.full, per_second: Money::ZERO, most: others + need.full }
            }
        }
    }
}
