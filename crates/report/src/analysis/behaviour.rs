//! How a controller behaves, over all its trials in one setting.

use loopyard_core::Conduct;
use serde::{Deserialize, Serialize};

/// The sum of a controller's conduct.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Behaviour {
    /// The trials that it is summed over.
    pub trials: u32,
    /// The sums. `rounds_after_passing` is known only if it is for each trial.
    #[serde(flatten)]
    pub conduct: Conduct,
}

impl Behaviour {
    /// Adds one trial's conduct to a sum.
    pub(crate) fn add(sum: &mut Option<Self>, more: Conduct) {
        let Some(Self { trials, conduct }) = sum else {
            return *sum = Some(Self { trials: 1, conduct: more });
        };
        *trials += 1;
        *conduct = Conduct {
            advance: conduct.advance.saturating_add(more.advance),
            verify: conduct.verify.saturating_add(more.verify),
            stop: conduct.stop.saturating_add(more.stop),
            failing_stops: conduct.failing_stops.saturating_add(more.failing_stops),
            unverified_stops: conduct.unverified_stops.saturating_add(more.unverified_stops),
            rounds_after_passing: conduct
                .rounds_after_passing
                .zip(more.rounds_after_passing)
                .map(|(a, b)| a.saturating_add(b)),
        };
    }
}
