//! How a controller behaves, over all its trials in one setting.

use loopyard_core::{Conduct, Row};
use serde::Serialize;

/// The sum of a controller's conduct.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Behaviour {
    /// The trials that it is summed over.
    pub trials: u32,
    /// The sums. `rounds_after_passing` is known only if it is for each trial.
    #[serde(flatten)]
    pub conduct: Conduct,
}

impl Behaviour {
    pub(crate) fn of(rows: &[&Row]) -> Option<Self> {
        let each: Vec<_> = rows.iter().filter_map(|row| row.conduct).collect();
        let sum = |count: fn(&Conduct) -> u32| each.iter().map(count).fold(0, u32::saturating_add);

        let conduct = Conduct {
            advance: sum(|it| it.advance),
            verify: sum(|it| it.verify),
            stop: sum(|it| it.stop),
            failing_stops: sum(|it| it.failing_stops),
            unverified_stops: sum(|it| it.unverified_stops),
            rounds_after_passing: each
                .iter()
                .try_fold(0_u32, |so_far, it| Some(so_far.saturating_add(it.rounds_after_passing?))),
        };
        (!each.is_empty()).then_some(Self { trials: each.len() as u32, conduct })
    }
}
