//! What one trial counts for in an adaptive sweep.

use loopyard_core::{RaceMetric, Row};

use crate::analysis::evolution::Run;

/// A trial's score, if it has a verdict. With no reward it scores 1 or 0, so that a failure cannot leave the mean.
pub fn score_of(row: &Row, metric: RaceMetric) -> Option<f64> {
    let success = f64::from(row.success?);
    match metric {
        RaceMetric::Ssr => Some(success),
        RaceMetric::Reward => Some(reward_of(row).unwrap_or(success)),
        RaceMetric::Evoscore => Run::of(row)?.evoscore(1.0),
    }
}

/// Whether a row holds what a metric is made of.
pub(crate) fn has_metric(row: &Row, metric: RaceMetric) -> bool {
    score_of(row, metric).is_some() && (metric != RaceMetric::Reward || reward_of(row).is_some())
}

fn reward_of(row: &Row) -> Option<f64> {
    row.reward.or(row.rewards.main()).filter(|reward| reward.is_finite())
}
