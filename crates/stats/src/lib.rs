//! Pure mathematics. The task is the unit throughout, since repeats of one task are not independent.

mod bootstrap;
mod evolution;
mod mean;
mod rank;
mod rate;

pub use bootstrap::{FEWEST_TASKS, bootstrap};
pub use evolution::{curve, evoscore, normalised_change};
pub use mean::{mean, mean_interval};
pub use rank::{kendall, spearman};
pub use rate::{Cluster, mean_rate, rate_interval};

/// Half of what a 95% interval leaves out.
const TAIL: f64 = 0.025;

/// A 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}
