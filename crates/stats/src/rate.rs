//! A success rate over tasks, and its interval.

use statrs::distribution::{Beta, ContinuousCDF, StudentsT};

use crate::{Interval, TAIL};

/// One task's graded trials. There is at least one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cluster {
    /// How many succeeded.
    pub successes: u32,
    /// How many there are.
    pub trials: u32,
}

impl Cluster {
    /// The task's own rate.
    pub fn rate(self) -> f64 {
        f64::from(self.successes) / f64::from(self.trials)
    }
}

/// The mean over tasks of each task's rate.
///
/// It is summed in whole numbers as far as can be, so that equal rates are equal to the last bit. A rank
/// correlation depends on that to see its ties.
pub fn mean_rate(tasks: impl IntoIterator<Item = Cluster>) -> Option<f64> {
    let mut by_size = std::collections::BTreeMap::<u32, u64>::new();
    let mut count = 0_u32;
    for task in tasks {
        *by_size.entry(task.trials).or_default() += u64::from(task.successes);
        count += 1;
    }
    let rates =
        by_size.iter().map(|(trials, successes)| *successes as f64 / (f64::from(*trials) * f64::from(count)));
    (count > 0).then(|| rates.sum::<f64>().min(1.0))
}

/// Korn and Graubard's interval for [`mean_rate`]: Clopper and Pearson's, on the number of independent
/// trials that would give the variance seen among the tasks.
pub fn rate_interval(tasks: &[Cluster]) -> Option<Interval> {
    let rate = mean_rate(tasks.iter().copied())?;
    let size = effective_size(tasks, rate)?;
    let (successes, failures) = (size * rate, size * (1.0 - rate));
    let quantile = |a, b, p| Some(Beta::new(a, b).ok()?.inverse_cdf(p));

    Some(Interval {
        low: if rate == 0.0 { 0.0 } else { quantile(successes, failures + 1.0, TAIL)? },
        high: if rate == 1.0 { 1.0 } else { quantile(successes + 1.0, failures, 1.0 - TAIL)? },
    })
}

fn effective_size(tasks: &[Cluster], rate: f64) -> Option<f64> {
    let count = tasks.len() as f64;
    // Such data cannot show that repeats are worth anything, so each task counts once.
    if tasks.len() == 1 || rate == 0.0 || rate == 1.0 {
        return Some(count);
    }

    // What the trials would be worth if all were independent: their number, where repeats are even.
    let independent = count * count / tasks.iter().map(|task| 1.0 / f64::from(task.trials)).sum::<f64>();
    let variance =
        tasks.iter().map(|task| (task.rate() - rate).powi(2)).sum::<f64>() / (count * (count - 1.0));
    let size = (rate * (1.0 - rate) / variance).min(independent);

    let t = |freedom| Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - TAIL));
    // A task is worth at least one trial, so with one repeat this is Clopper and Pearson's own interval.
    Some((size * (t(independent - 1.0)? / t(count - 1.0)?).powi(2)).max(count))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn tasks(successes: &[u32], trials: u32) -> Vec<Cluster> {
        successes.iter().map(|successes| Cluster { successes: *successes, trials }).collect()
    }

    #[test]
    fn each_task_weighs_the_same_however_many_of_its_trials_were_graded() {
        assert_eq!(
            mean_rate([Cluster { successes: 3, trials: 3 }, Cluster { successes: 0, trials: 1 }]),
            Some(0.5)
        );
        assert_eq!(mean_rate([]), None);
    }

    #[test]
    fn one_repeat_gives_the_exact_binomial_interval() {
        // scipy.stats.binomtest(3, 10).proportion_ci()
        let Interval { low, high } = rate_interval(&tasks(&[1, 1, 1, 0, 0, 0, 0, 0, 0, 0], 1)).unwrap();

        assert!((low - 0.066_739_5).abs() < 1e-6 && (high - 0.652_452_9).abs() < 1e-6, "{low} {high}");
    }

    #[test]
    fn an_interval_has_width_at_none_and_at_all() {
        let edge = TAIL.powf(1.0 / 27.0);

        assert!((rate_interval(&tasks(&[0; 27], 3)).unwrap().high - (1.0 - edge)).abs() < 1e-6);
        assert!((rate_interval(&tasks(&[3; 27], 3)).unwrap().low - edge).abs() < 1e-6);
    }

    #[test]
    fn intervals_cover_the_true_rate_however_alike_the_repeats_are() {
        const SWEEPS: u32 = 1000;
        let mut random = ChaCha8Rng::seed_from_u64(1);

        for truth in [0.05, 0.25, 0.5, 0.95] {
            for alike in [0.0, 0.5, 1.0] {
                let mut task = || {
                    let copies = if random.random_bool(alike) { 3 } else { 1 };
                    Cluster {
                        successes: (0..3 / copies)
                            .map(|_| copies * u32::from(random.random_bool(truth)))
                            .sum(),
                        trials: 3,
                    }
                };
                let intervals = (0..SWEEPS).map(|_| rate_interval(&[(); 27].map(|()| task())).unwrap());
                let covered =
                    intervals.filter(|interval| (interval.low..=interval.high).contains(&truth)).count();

                assert!(
                    covered >= 930,
                    "{covered} of {SWEEPS} at a rate of {truth} and a correlation of {alike}"
                );
            }
        }
    }
}
