//! Whether two sides differ on the very tasks that they ran. The tasks are given, and only the repeats are chance.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, Discrete, Hypergeometric, Normal};

use crate::{Cluster, sign_flip};

/// The exact distribution is worked out if that takes at most so many steps. Past it, the normal curve is as good.
const MAX_EXACT_STEPS: usize = 200_000;

/// A count of successes that is so near its expectation is at it.
const ROUNDING: f64 = 1e-9;

/// So many made-up tasks that moved just as chance allows keep a few real ones from deciding the spread.
const STEADYING_TASKS: f64 = 3.0;

/// The tasks that have the same trials on each side, and the same successes in all.
struct Stratum {
    /// The fewest of those successes that the leading side can have, and the chance of each count from there.
    fewest: u32,
    chances: Vec<f64>,
    expected: f64,
    /// The leading side's successes in each task.
    found: Vec<u32>,
}

/// The two-sided p-value of the exact test that deals each task's successes out anew between its two sides' trials.
///
/// With one repeat it is McNemar's. Repeats are not always independent, as when a provider has a bad hour. That moves
/// tasks both ways, so if those that moved against the finding moved more than chance allows, the spread is widened.
pub fn change_on_these_tasks(tasks: &[[Cluster; 2]]) -> f64 {
    let differences: Vec<_> = tasks.iter().map(|[a, b]| b.rate() - a.rate()).collect();
    if tasks.iter().flatten().all(|side| side.trials == 1) {
        return sign_flip(&differences);
    }
    let leader = usize::from(differences.iter().sum::<f64>() > 0.0);
    let strata = strata(tasks, leader);

    let sum = |term: &dyn Fn(&Stratum, f64) -> f64| -> f64 {
        strata
            .iter()
            .flat_map(|it| it.found.iter().map(|found| term(it, f64::from(*found) - it.expected)))
            .sum()
    };
    let (excess, variance) = (sum(&|_, excess| excess), sum(&|it, _| it.mean_square(f64::INFINITY)));
    if excess < ROUNDING {
        return 1.0;
    }
    let against = sum(&|_, excess| if excess < ROUNDING { excess * excess } else { 0.0 });
    let by_chance = sum(&|it, excess| if excess < ROUNDING { it.mean_square(ROUNDING) } else { 0.0 });
    let steadying = STEADYING_TASKS * sum(&|it, _| it.mean_square(ROUNDING)) / sum(&|_, _| 1.0);
    let widening =
        if against > by_chance + ROUNDING { (against + steadying) / (by_chance + steadying) } else { 1.0 };

    let normal = Normal::standard().cdf(-(excess - 0.5).max(0.0) / (widening * variance).sqrt());
    let tail = match exact_tail(&strata) {
        Some(exact) if widening > 1.0 => exact.max(normal),
        exact => exact.unwrap_or(normal),
    };
    (2.0 * tail).min(1.0)
}

/// A task that always or never succeeded says nothing, and is left out.
fn strata(tasks: &[[Cluster; 2]], leader: usize) -> Vec<Stratum> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for sides @ [a, b] in tasks {
        let (trials, successes) = (a.trials + b.trials, a.successes + b.successes);
        if (1..trials).contains(&successes) {
            alike.entry((trials, successes, sides[leader].trials)).or_default().push(sides[leader].successes);
        }
    }

    let stratum = |((trials, successes, own), found): ((u32, u32, u32), Vec<u32>)| {
        let deal = Hypergeometric::new(trials.into(), successes.into(), own.into()).ok()?;
        let fewest = (own + successes).saturating_sub(trials);
        let chances = (fewest..=own.min(successes)).map(|count| deal.ln_pmf(count.into()).exp()).collect();
        Some(Stratum {
            fewest,
            chances,
            expected: f64::from(own) * f64::from(successes) / f64::from(trials),
            found,
        })
    };
    alike.into_iter().filter_map(stratum).collect()
}

impl Stratum {
    /// The mean square of a task's excess over its expectation, given that the excess is below a bound.
    fn mean_square(&self, bound: f64) -> f64 {
        let excesses = (self.fewest..).map(|count| f64::from(count) - self.expected).zip(&self.chances);
        let below = excesses.filter(|(excess, _)| *excess < bound);
        let (squares, total) = below.fold((0.0, 0.0), |(squares, total), (excess, chance)| {
            (squares + chance * excess * excess, total + chance)
        });
        squares / total
    }
}

/// The chance that the leading side falls short of the most that it could have by no more than it did.
fn exact_tail(strata: &[Stratum]) -> Option<f64> {
    let tasks = || strata.iter().flat_map(|stratum| stratum.found.iter().map(move |found| (stratum, *found)));
    let shortfall: usize =
        tasks().map(|(it, found)| it.chances.len() - 1 - (found - it.fewest) as usize).sum();
    if tasks().map(|(it, _)| it.chances.len() * (shortfall + 1)).sum::<usize>() > MAX_EXACT_STEPS {
        return None;
    }

    let mut chances = vec![0.0; shortfall + 1];
    chances[0] = 1.0;
    for (stratum, _) in tasks() {
        for total in (0..=shortfall).rev() {
            let ways = stratum.chances.iter().rev().zip(chances[..=total].iter().rev());
            chances[total] = ways.map(|(own, rest)| own * rest).sum();
        }
    }
    Some(chances.iter().sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(before: u32, after: u32, trials: u32) -> [Cluster; 2] {
        [before, after].map(|successes| Cluster { successes, trials })
    }

    #[test]
    fn one_task_gives_fishers_exact_test_and_two_give_the_product() {
        // The lady who tastes tea is right about all four cups once in 70 times, and about three or more in 17.
        let found =
            [&[task(4, 0, 4)][..], &[task(1, 3, 4)], &[task(4, 0, 4); 2], &[task(4, 0, 4), task(4, 4, 4)]];

        let expected = [2.0 / 70.0, 34.0 / 70.0, 2.0 / 4900.0, 2.0 / 70.0];
        for (tasks, expected) in found.into_iter().zip(expected) {
            assert!((change_on_these_tasks(tasks) - expected).abs() < 1e-9, "{tasks:?}");
        }
    }

    #[test]
    fn tasks_that_swing_both_ways_show_nothing() {
        let swings = [[task(8, 0, 8); 6].as_slice(), &[task(0, 8, 8); 3]].concat();

        assert!(change_on_these_tasks(&swings) > 0.05);
        assert!(change_on_these_tasks(&swings[..3]) < 1e-6);
    }
}
