//! Percentile intervals, from resampling tasks.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Interval, TAIL};

/// Enough that an interval's ends move by about a hundredth from one seed to another.
const DRAWS: usize = 2000;

/// Resampling fewer tasks than this gives intervals that are far too narrow.
pub const FEWEST_TASKS: usize = 10;

/// Any fixed seed will do. It makes the same results give the same report.
const SEED: u64 = 1;

/// Intervals for several statistics of the same resamples. `statistics` is given the indices of the tasks
/// that were drawn, and a draw in which one is undefined is left out of that one's interval.
///
/// There is no interval for a handful of tasks, nor where resampling shows no spread, which is not certainty.
pub fn bootstrap<const N: usize>(
    tasks: usize,
    statistics: impl Fn(&[usize]) -> [Option<f64>; N],
) -> [Option<Interval>; N] {
    if tasks < FEWEST_TASKS {
        return [None; N];
    }
    let mut random = ChaCha8Rng::seed_from_u64(SEED);
    let mut values = [const { Vec::new() }; N];

    for _ in 0..DRAWS {
        let drawn: Vec<_> = (0..tasks).map(|_| random.random_range(0..tasks as u64) as usize).collect();
        for (values, value) in values.iter_mut().zip(statistics(&drawn)) {
            values.extend(value);
        }
    }
    values.map(percentiles)
}

fn percentiles(mut values: Vec<f64>) -> Option<Interval> {
    values.sort_by(f64::total_cmp);
    let cut = (values.len() as f64 * TAIL) as usize;
    let (low, high) = (*values.get(cut)?, values[values.len() - 1 - cut]);
    (low < high).then_some(Interval { low, high })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_of_a_mean_is_near_the_normal_one_and_a_constant_has_none() {
        let mean = |drawn: &[usize]| drawn.iter().map(|index| (index % 2) as f64).sum::<f64>() / 400.0;

        let [of_mean, of_constant] = bootstrap(400, |drawn| [Some(mean(drawn)), Some(1.0)]);

        let Interval { low, high } = of_mean.unwrap();
        assert!((low - 0.451).abs() < 0.006 && (high - 0.549).abs() < 0.006, "{low} {high}");
        assert_eq!(of_constant, None);
    }
}
