//! Pure mathematics. The task is the unit, since repeats of one task go together, unless the tasks are given.

mod bootstrap;
mod evolution;
mod history;
mod mean;
mod outlook;
mod paired;
mod place;
mod power;
mod race;
mod rank;
mod rate;
mod repeats;
mod span;
mod stopped;
mod stratified;

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

pub use bootstrap::{FEWEST_TASKS, bootstrap};
pub use evolution::{curve, evoscore, normalised_change};
pub use history::{order_by_history, order_for_placing};
pub use mean::{forecast_margin, mean, mean_interval, ratio_interval};
pub use paired::{Paired, change_in_rate, holm, paired, sign_flip};
pub use place::{Board, Newcomer, Place};
pub use power::{detectable, fewest_wins, tasks_needed, wins_to_expect};
pub use race::Race;
pub use rank::{kendall, reversed, spearman};
pub use rate::{Cluster, mean_rate, rate_interval};
pub use repeats::{Chance, pass_all, pass_at};
pub use span::Span;
pub use stopped::{PartlyRun, full_mean};
pub use stratified::change_on_these_tasks;

/// Half of what a 95% interval leaves out.
const TAIL: f64 = 0.025;

/// Figures that differ by less than this differ by rounding, and are tied.
pub const TIE: f64 = 1e-9;

/// A 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

/// With more degrees of freedom than this, Student's curve is the normal one to five digits, and inverting it is slow.
const MOST_FREEDOM: f64 = 1e5;

/// A quantile of Student's distribution, if there are degrees of freedom.
fn t_quantile(freedom: f64, p: f64) -> Option<f64> {
    if freedom > MOST_FREEDOM {
        return Some(Normal::standard().inverse_cdf(p));
    }
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(p))
}

/// An arm with more than this part of its trials ungraded may be failing in a way that no rate shows.
pub const MOST_UNGRADED: f64 = 0.1;
