//! The numbers that a task's own verifier gives for a piece of work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Rewards by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewards(pub BTreeMap<String, f64>);

impl Rewards {
    /// The name of a reward that is given none.
    pub const MAIN: &str = "reward";

    /// One reward, under that name.
    pub fn of(reward: f64) -> Self {
        Self([(Self::MAIN.to_owned(), reward)].into())
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one that stands for them all: that with the usual name, or the only one.
    pub fn main(&self) -> Option<f64> {
        self.0.get(Self::MAIN).or(self.0.values().next().filter(|_| self.0.len() == 1)).copied()
    }

    /// Whether the work earned all that it could: a main reward of 1, or with no main one, 1 in each.
    pub fn are_full(&self) -> bool {
        self.main().or(self.0.values().copied().reduce(f64::min)).is_some_and(|reward| reward >= 1.0)
    }

    /// Whether each of some thresholds is reached.
    pub fn reach(&self, least: &Self) -> bool {
        least.0.iter().all(|(name, least)| self.0.get(name).is_some_and(|reward| reward >= least))
    }

    /// The mean of each reward over several stages. One that a stage does not give counts as 0 there.
    pub fn mean(stages: &[&Self]) -> Self {
        let mut sums = BTreeMap::<String, f64>::new();
        for (name, reward) in stages.iter().flat_map(|stage| &stage.0) {
            *sums.entry(name.clone()).or_default() += reward;
        }
        Self(sums.into_iter().map(|(name, sum)| (name, sum / stages.len() as f64)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewards(named: &[(&str, f64)]) -> Rewards {
        Rewards(named.iter().map(|(name, reward)| ((*name).into(), *reward)).collect())
    }

    #[test]
    fn the_main_reward_decides_and_without_one_every_reward_does() {
        assert!(rewards(&[("reward", 1.0), ("style", 0.2)]).are_full());
        assert!(rewards(&[("tests", 1.0), ("style", 1.0)]).are_full());
        assert!(!rewards(&[("tests", 1.0), ("style", 0.9)]).are_full());
        assert!(!rewards(&[]).are_full());
    }

    #[test]
    fn a_reward_that_a_stage_lacks_is_zero_in_the_mean_and_reaches_no_threshold() {
        let (first, second) = (rewards(&[("reward", 1.0), ("style", 1.0)]), Rewards::of(0.5));

        assert_eq!(Rewards::mean(&[&first, &second]), rewards(&[("reward", 0.75), ("style", 0.5)]));
        assert!(!second.reach(&rewards(&[("style", 0.0)])));
    }
}
