//! The mean of one figure a task, and its interval.

use crate::{Interval, TAIL, t_quantile};

/// A standard error below this is rounding, and not spread.
const LEAST_ERROR: f64 = 1e-12;

/// The mean of some values, if there are any.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Student's interval for [`mean`]. There is none where the values show no spread, which is not certainty.
pub fn mean_interval(values: &[f64]) -> Option<Interval> {
    let (centre, count) = (mean(values)?, values.len() as f64);
    let t = t_quantile(count - 1.0, 1.0 - TAIL)?;
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    let error = (squares / (count * (count - 1.0))).sqrt();
    (error > LEAST_ERROR).then_some(Interval { low: centre - t * error, high: centre + t * error })
}

/// The interval for a ratio of two sums over tasks, such as dollars over successes, from each task's two terms.
///
/// It is Student's on the ratio's logarithm, by the delta method, so it leans upward as costs do, and never
/// reaches below 0.
pub fn ratio_interval(tasks: &[(f64, f64)]) -> Option<Interval> {
    let (above, below) = tasks.iter().fold((0.0, 0.0), |sums, task| (sums.0 + task.0, sums.1 + task.1));
    let count = tasks.len() as f64;
    let influences: Vec<_> = tasks.iter().map(|task| count * (task.0 / above - task.1 / below)).collect();

    let Interval { low, high } = mean_interval(&influences).filter(|_| above > 0.0 && below > 0.0)?;
    Some(Interval { low: above / below * low.exp(), high: above / below * high.exp() })
}

/// The factor by which the mean cost of so many tasks may differ, either way, from that of some earlier ones.
pub fn forecast_margin(earlier: &[f64], tasks: usize) -> f64 {
    /// Tasks that happened to cost alike are no promise, and two or three tell little but that the range is wide.
    const MARGINS: [f64; 2] = [1.1, 4.0];

    let (centre, count) = (mean(earlier).unwrap_or_default(), earlier.len() as f64);
    let reach = match mean_interval(earlier) {
        Some(interval) => (interval.high / centre - 1.0) * (1.0 + count / tasks.max(1) as f64).sqrt(),
        None if count > 1.0 => 0.0,
        None => f64::INFINITY,
    };
    reach.exp().clamp(MARGINS[0], MARGINS[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students_and_needs_spread() {
        // The standard error is 1/√3, and t with two degrees of freedom is 4.302653.
        let Interval { low, high } = mean_interval(&[1.0, 2.0, 3.0]).unwrap();

        assert!((low + 0.484_138).abs() < 1e-5 && (high - 4.484_138).abs() < 1e-5, "{low} {high}");
        assert_eq!([mean_interval(&[0.1]), mean_interval(&[0.1; 7])], [None; 2]);
    }
}
