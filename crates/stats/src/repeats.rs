//! What more tries at a task are worth: pass@k and pass^k.

use crate::{Cluster, Interval, mean, rate::share_interval};

/// A mean over tasks of a chance, with its interval.
pub type Chance = (f64, Option<Interval>);

/// pass@k: the chance that at least one of k tries succeeds, over the tasks that have so many.
pub fn pass_at(tasks: &[Cluster], k: u32) -> Option<Chance> {
    over(tasks, k, |task| 1.0 - all_among(task.trials - task.successes, task.trials, k))
}

/// pass^k: the chance that all k do.
pub fn pass_all(tasks: &[Cluster], k: u32) -> Option<Chance> {
    over(tasks, k, |task| all_among(task.successes, task.trials, k))
}

/// The chance that k trials, drawn from all with none put back, are all among some.
fn all_among(some: u32, all: u32, k: u32) -> f64 {
    (0..k).map(|drawn| f64::from(some.saturating_sub(drawn)) / f64::from(all - drawn)).product()
}

fn over(tasks: &[Cluster], k: u32, chance: impl Fn(Cluster) -> f64) -> Option<Chance> {
    let tasks = tasks.iter().copied().filter(|task| k > 0 && task.trials >= k);
    // Each k trials of a task are one look at the chance.
    let shares: Vec<_> = tasks.map(|task| (chance(task), f64::from(task.trials / k))).collect();
    let centre = mean(&shares.iter().map(|(chance, _)| *chance).collect::<Vec<_>>())?;
    Some((centre, share_interval(centre, &shares)))
}
