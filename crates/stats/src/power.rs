//! What a sweep of some size can show. The first two are a paired t-test's figures, with the usual approximation.

use statrs::distribution::{ContinuousCDF, Gamma};

use crate::t_quantile;

/// How often a difference of the size that is named would be shown.
const POWER: f64 = 0.8;

/// The smallest true difference that so many tasks would show four times in five, at the two-sided `level`.
pub fn detectable(spread: f64, tasks: u64, level: f64) -> Option<f64> {
    let freedom = tasks as f64 - 1.0;
    Some(
        (t_quantile(freedom, 1.0 - level / 2.0)? + t_quantile(freedom, POWER)?) * spread
            / (tasks as f64).sqrt(),
    )
}

/// The fewest tasks for which a difference is [`detectable`].
pub fn tasks_needed(spread: f64, difference: f64, level: f64) -> Option<u64> {
    let is_enough = |tasks| detectable(spread, tasks, level).is_some_and(|least| least <= difference);
    let mut enough = (1..40).map(|power| 1 << power).find(|tasks| is_enough(*tasks))?;

    let mut too_few = enough / 2;
    while enough - too_few > 1 {
        let between = u64::midpoint(too_few, enough);
        *if is_enough(between) { &mut enough } else { &mut too_few } = between;
    }
    Some(enough)
}

/// The fewest tasks on which two arms must differ for the exact test to show anything, at the two-sided `level`.
pub fn fewest_wins(level: f64) -> u64 {
    (1.0 - level.log2()).floor() as u64 + 1
}

/// How many wins an arm that never loses must expect, to have that many four times in five.
///
/// It bounds what is detectable between arms that nearly always agree, where the t-test's figure is far too small.
pub fn wins_to_expect(level: f64) -> f64 {
    Gamma::new(fewest_wins(level) as f64, 1.0).map_or(f64::INFINITY, |waiting| waiting.inverse_cdf(POWER))
}
