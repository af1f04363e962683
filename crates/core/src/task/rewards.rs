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

/// Which reward decides a verdict, and from what value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RewardRule {
    /// The reward's name. By default, the [main](Rewards::main) one decides.
    pub reward: Option<String>,
    /// The least value that passes. By default, 1.
    pub pass_at: Option<f64>,
}

impl RewardRule {
    /// The rule where nobody has chosen one.
    pub const DEFAULT: Self = Self { reward: None, pass_at: None };

    /// The reward that decides, if it is among these.
    pub fn value(&self, rewards: &Rewards) -> Option<f64> {
        match &self.reward {
            Some(name) => rewards.0.get(name).copied(),
            None => rewards.main(),
        }
    }

    /// Whether these rewards are a pass. Without the one that decides, they are not.
    pub fn passes(&self, rewards: &Rewards) -> bool {
        self.value(rewards).is_some_and(|reward| self.is_enough(reward))
    }

    /// Whether a value of the reward that decides is a pass.
    pub fn is_enough(&self, reward: f64) -> bool {
        reward >= self.pass_at.unwrap_or(1.0)
    }

    /// Why the rule cannot decide on these rewards, if it cannot.
    pub fn ambiguity(&self, rewards: &Rewards) -> Option<String> {
        if rewards.is_empty() || self.value(rewards).is_some() {
            return None;
        }
        let names = Vec::from_iter(rewards.0.keys().map(|name| format!("`{name}`"))).join(", ");
        Some(match &self.reward {
            Some(name) => format!("there is no reward `{name}`, only {names}"),
            None => format!("there are several rewards ({names}), and nothing says which one decides"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewards(named: &[(&str, f64)]) -> Rewards {
        Rewards(named.iter().map(|(name, reward)| ((*name).into(), *reward)).collect())
    }

    #[test]
    fn the_chosen_reward_decides_and_else_the_main_one() {
        let several = rewards(&[("pass_rate", 0.9), ("verbosity", 0.2)]);
        let chosen = |pass_at| RewardRule { reward: Some("pass_rate".into()), pass_at };

        assert!(RewardRule::DEFAULT.passes(&rewards(&[("reward", 1.0), ("style", 0.2)])));
        assert!(!RewardRule::DEFAULT.passes(&rewards(&[])));
        assert!(chosen(Some(0.9)).passes(&several) && !chosen(None).passes(&several));
        assert!(RewardRule::DEFAULT.ambiguity(&several).unwrap().contains("`pass_rate`, `verbosity`"));
        assert!(chosen(None).ambiguity(&Rewards::of(1.0)).unwrap().contains("no reward `pass_rate`"));
    }

    #[test]
    fn a_reward_that_a_stage_lacks_is_zero_in_the_mean_and_reaches_no_threshold() {
        let (first, second) = (rewards(&[("reward", 1.0), ("style", 1.0)]), Rewards::of(0.5));

        assert_eq!(Rewards::mean(&[&first, &second]), rewards(&[("reward", 0.75), ("style", 0.5)]));
        assert!(!second.reach(&rewards(&[("style", 0.0)])));
    }
}
