//! A success rate over tasks, and its interval.

use statrs::distribution::{Beta, ContinuousCDF};

use crate::{Interval, TAIL, t_quantile};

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
    let shares: Vec<_> = tasks.iter().map(|task| (task.rate(), f64::from(task.trials))).collect();
    share_interval(mean_rate(tasks.iter().copied())?, &shares)
}

/// The same for the mean of any shares, each with the number of trials that it rests on.
pub(crate) fn share_interval(rate: f64, tasks: &[(f64, f64)]) -> Option<Interval> {
    let size = effective_size(tasks, rate)?;
    let (successes, failures) = (size * rate, size * (1.0 - rate));
    let quantile = |a, b, p| Some(Beta::new(a, b).ok()?.inverse_cdf(p));

    Some(Interval {
        low: if rate == 0.0 { 0.0 } else { quantile(successes, failures + 1.0, TAIL)? },
        high: if rate == 1.0 { 1.0 } else { quantile(successes + 1.0, failures, 1.0 - TAIL)? },
    })
}

fn effective_size(tasks: &[(f64, f64)], rate: f64) -> Option<f64> {
    let count = tasks.len() as f64;
    // Such data cannot show that repeats are worth anything, so each task counts once.
    if tasks.len() == 1 || rate == 0.0 || rate == 1.0 {
        return Some(count);
    }

    // What the trials would be worth if all were independent: their number, where repeats are even.
    let independent = count * count / tasks.iter().map(|(_, trials)| 1.0 / trials).sum::<f64>();
    let variance =
        tasks.iter().map(|(share, _)| (share - rate).powi(2)).sum::<f64>() / (count * (count - 1.0));
    let size = (rate * (1.0 - rate) / variance).min(independent);

    let t = |freedom| t_quantile(freedom, 1.0 - TAIL);
    // A task is worth at least one trial, so with one repeat this is Clopper and Pearson's own interval.
    Some((size * (t(independent - 1.0)? / t(count - 1.0)?).powi(2)).max(count))
}

#[cfg(test)]
mod tests {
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
}
