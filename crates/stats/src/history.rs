//! What earlier results say of a task, and the order of tasks that follows from that.
//!
//! Simulation set the constants. docs/adaptive.md has what they achieve.

/// Tasks are grouped by their earlier rate. The odds of success rise about threefold from each group to the next.
pub(crate) const STRATA: usize = 9;

/// The group of the tasks that earlier arms solved half the time, and of those that no earlier arm met.
const MIDDLE: usize = STRATA / 2;

/// New arms tend to be better than earlier ones. They are expected to solve this share of what those failed.
const PROGRESS: f64 = 0.35;

/// A task is drawn with its group's spread to this power, plus the floor.
const POWER: i32 = 2;
const FLOOR: f64 = 0.005;

/// For a newcomer to a leaderboard, a task is drawn with the variance of its group's rate to this power.
const PLACING_POWER: f64 = 0.75;

/// The order opens with one task of a group for each such share of all the tasks that the group has. A history that is
/// wrong about many tasks is then found out before it can decide anything.
const SHARE_A_PROBE: f64 = 0.3;

/// The group of a task that had this rate.
pub(crate) fn stratum(rate: Option<f64>) -> usize {
    let log_odds =
        rate.filter(|rate| (0.0..=1.0).contains(rate)).map_or(0.0, |rate| (rate / (1.0 - rate)).ln());
    (log_odds.round() + MIDDLE as f64).clamp(0.0, (STRATA - 1) as f64) as usize
}

/// The log-odds of success that a group's tasks had.
pub(crate) fn log_odds(stratum: usize) -> f64 {
    stratum as f64 - MIDDLE as f64
}

pub(crate) fn chance(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// How much better arms may differ on tasks that have this rate, from 0 to 1.
pub(crate) fn spread(rate: f64) -> f64 {
    let expected = rate + PROGRESS * (1.0 - rate);
    4.0 * expected * (1.0 - expected)
}

/// The indices of some tasks in a random order, in which those that are likeliest to separate arms tend to come first.
///
/// Each task has its earlier rate, if it has one, and a number that is uniform from 0 to 1.
pub fn order_by_history(tasks: &[(Option<f64>, f64)]) -> Vec<usize> {
    let order = drawn(tasks, |rate| spread(rate).powi(POWER) + FLOOR);

    let mut probes = [0.0; STRATA];
    for (rate, _) in tasks {
        probes[stratum(*rate)] += 1.0 / (SHARE_A_PROBE * tasks.len() as f64);
    }
    let (first, rest): (Vec<_>, Vec<_>) = order.into_iter().partition(|task| {
        let left = &mut probes[stratum(tasks[*task].0)];
        *left -= 1.0;
        *left >= 0.0
    });
    [first, rest].concat()
}

/// The same, in an order that suits the estimate of one arm's mean. That needs tasks of every kind, so the order is flatter.
pub fn order_for_placing(tasks: &[(Option<f64>, f64)]) -> Vec<usize> {
    drawn(tasks, |rate| (rate * (1.0 - rate)).powf(PLACING_POWER))
}

/// Draws tasks by a weight that follows from their group's rate. It is even within a group, so the tasks that an arm has
/// met are a fair sample of their group.
fn drawn(tasks: &[(Option<f64>, f64)], weight: impl Fn(f64) -> f64) -> Vec<usize> {
    let keys: Vec<_> =
        tasks.iter().map(|(rate, draw)| draw / weight(chance(log_odds(stratum(*rate))))).collect();
    let mut order: Vec<_> = (0..tasks.len()).collect();
    order.sort_by(|a, b| keys[*a].total_cmp(&keys[*b]));
    order
}
