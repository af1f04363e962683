//! The mean of one figure a task, and its interval.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::{Interval, TAIL};

/// A standard error below this is rounding, and not spread.
const LEAST_ERROR: f64 = 1e-12;

/// The mean of some values, if there are any.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Student's interval for [`mean`]. There is none where the values show no spread, which is not certainty.
pub fn mean_interval(values: &[f64]) -> Option<Interval> {
    let (centre, count) = (mean(values)?, values.len() as f64);
    let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - TAIL);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    let error = (squares / (count * (count - 1.0))).sqrt();
    (error > LEAST_ERROR).then_some(Interval { low: centre - t * error, high: centre + t * error })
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
