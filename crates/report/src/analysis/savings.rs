//! What an adaptive sweep did not have to run.

use loopyard_stats::mean;
use serde::Serialize;

use crate::ArmSummary;

/// The trials that were dropped, since their arms were stopped early.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Savings {
    /// How many.
    pub trials: u64,
    /// Their share of all the trials.
    pub share: f64,
    /// What they would have cost at list price: their arm's mean in that setting, or with none, the other arms'.
    pub cost_usd: Option<f64>,
}

impl Savings {
    pub(crate) fn of(arms: &[ArmSummary]) -> Option<Self> {
        let stopped = || arms.iter().filter(|arm| arm.dropped > 0);
        let trials = stopped().map(|arm| arm.dropped).reduce(|a, b| a + b)?;

        let cost = |arm: &ArmSummary| {
            let others = arms.iter().filter(|it| it.setting == arm.setting && it.rank.is_some());
            let usual = || mean(&others.filter_map(|it| it.cost_per_trial_usd).collect::<Vec<_>>());
            let own = arm.cost_per_trial_usd.filter(|_| !arm.mixes_stopped_arms());
            Some(arm.dropped as f64 * if arm.graded > 0 { own } else { usual() }?)
        };
        let all: u64 = arms.iter().map(|arm| arm.trials).sum();
        Some(Self { trials, share: trials as f64 / all as f64, cost_usd: stopped().map(cost).sum() })
    }
}
