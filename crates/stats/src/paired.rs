//! The difference between two arms, from one difference a task.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

use crate::{Cluster, Interval, TAIL, mean, t_quantile};

/// Differences are counted in these parts of one, which makes whole numbers of those between rates of up to ten
/// repeats.
const PARTS: f64 = 2520.0;

/// Every pattern of signs is counted for up to so many tasks that differ, if that takes at most so many steps.
/// Past either, the normal curve is as good.
const MAX_EXACT_TASKS: usize = 100;
const MAX_EXACT_STEPS: u64 = 2_000_000;

/// How one arm stands to another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Paired {
    /// The mean of the differences.
    pub difference: f64,
    /// Its interval.
    pub interval: Interval,
    /// The chance of a mean so far from 0, if either arm were as likely to be the better one on each task.
    pub p: f64,
    /// The standard deviation of one task's difference, as the interval estimates it.
    pub spread: f64,
}

/// Compares two arms by a figure whose differences lie from -1 to 1, or for EvoScore, nearly always do.
///
/// The interval is Student's, with two made-up tasks that add the spread of half a win and half a loss. With one
/// repeat that is Agresti and Min's. It keeps its width when the arms agree on every task.
pub fn paired(differences: &[f64]) -> Option<Paired> {
    let (difference, count) = (mean(differences)?, differences.len() as f64 + 2.0);
    let centre = differences.iter().sum::<f64>() / count;
    let squares = differences.iter().map(|it| it * it).sum::<f64>() + 1.0;
    let spread = (squares / count - centre * centre).sqrt();

    let reach = t_quantile(count - 1.0, 1.0 - TAIL)? * spread / count.sqrt();
    let interval = Interval {
        low: (centre - reach).max(-1.0).min(difference),
        high: (centre + reach).min(1.0).max(difference),
    };
    Some(Paired { difference, interval, p: sign_flip(differences), spread })
}

/// The two-sided p-value of the permutation test that flips signs. With one repeat it is McNemar's exact test.
pub fn sign_flip(differences: &[f64]) -> f64 {
    let whole = differences.iter().map(|it| (it * PARTS).round() as i64).filter(|it| *it != 0);
    let whole: Vec<_> = whole.collect();
    let unit = whole.iter().fold(0, |unit, it| gcd(unit, it.unsigned_abs())).max(1);
    let sizes = || whole.iter().map(|it| it.unsigned_abs() / unit);

    let total: u64 = sizes().sum();
    let gains: u64 = whole.iter().filter(|it| **it > 0).map(|it| it.unsigned_abs() / unit).sum();
    let (lesser, tasks) = (gains.min(total - gains), whole.len() as u64);

    let tail = if total == tasks {
        Binomial::new(0.5, tasks).map_or(1.0, |wins| wins.cdf(lesser))
    } else if whole.len() <= MAX_EXACT_TASKS && lesser * tasks <= MAX_EXACT_STEPS {
        chance_of_at_most(lesser as usize, sizes())
    } else {
        let deviation = sizes().map(|size| (size * size) as f64).sum::<f64>().sqrt() / 2.0;
        Normal::standard().cdf((lesser as f64 + 0.5 - total as f64 / 2.0) / deviation)
    };
    (2.0 * tail).min(1.0)
}

/// The two-sided p-value for a change in each task's rate, where the two sides may have had different repeats.
///
/// A rate from few repeats is mostly below one from many if successes are rare, so the signs are then no fair coins.
/// Cochran, Mantel and Haenszel's test allows for that, and the flipping of signs for repeats that go together. A change
/// must pass both.
pub fn change_in_rate(tasks: &[[Cluster; 2]]) -> f64 {
    let flipped = sign_flip(&tasks.iter().map(|[a, b]| b.rate() - a.rate()).collect::<Vec<_>>());
    if tasks.iter().all(|[a, b]| a.trials == b.trials) {
        return flipped;
    }

    let (mut excess, mut variance) = (0.0, 0.0);
    for [a, b] in tasks {
        let (all, own) = (f64::from(a.trials) + f64::from(b.trials), f64::from(b.trials));
        let rate = (f64::from(a.successes) + f64::from(b.successes)) / all;
        excess += f64::from(b.successes) - own * rate;
        variance += own * rate * (1.0 - rate) * (all - own) / (all - 1.0);
    }
    let distance = if variance > 0.0 { (excess.abs() - 0.5).max(0.0) / variance.sqrt() } else { 0.0 };
    flipped.max(2.0 * Normal::standard().cdf(-distance))
}

/// The chance that the sizes which a fair coin picks add up to at most so much.
fn chance_of_at_most(most: usize, sizes: impl Iterator<Item = u64>) -> f64 {
    let mut chances = vec![0.0; most + 1];
    chances[0] = 1.0;
    for size in sizes.map(|size| size as usize) {
        for sum in (0..=most).rev() {
            chances[sum] = (chances[sum] + sum.checked_sub(size).map_or(0.0, |rest| chances[rest])) / 2.0;
        }
    }
    chances.iter().sum()
}

fn gcd(a: u64, b: u64) -> u64 {
    if a == 0 || a == b { b } else { gcd(b % a, a) }
}

/// Holm's correction of some p-values for their number, in the order that they were given.
pub fn holm(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|a, b| values[*a].total_cmp(&values[*b]));

    let (mut corrected, mut max_cost) = (vec![0.0; values.len()], 0.0_f64);
    for (before, index) in order.into_iter().enumerate() {
        max_cost = max_cost.max(values[index] * (values.len() - before) as f64);
        corrected[index] = max_cost.min(1.0);
    }
    corrected
}
