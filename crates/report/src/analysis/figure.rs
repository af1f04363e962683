//! A figure with its interval.

use loopyard_stats::Interval;
use serde::Serialize;

/// A mean over tasks, with its 95% interval where that is known.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Figure {
    /// The mean.
    pub mean: f64,
    /// The lower end of its interval.
    pub low: Option<f64>,
    /// The upper end.
    pub high: Option<f64>,
}

impl Figure {
    /// A figure that cannot be below 0.
    pub(crate) fn new(mean: f64, interval: Option<Interval>) -> Self {
        let (low, high) = ends(interval);
        Self { mean, low: low.map(|low| low.max(0.0)), high }
    }
}

pub(crate) fn ends(interval: Option<Interval>) -> (Option<f64>, Option<f64>) {
    interval.map(|interval| (interval.low, interval.high)).unzip()
}
