//! Other rules for what counts as a success, applied to results with no rerun.

use serde::{Deserialize, Serialize};

use crate::{Policy, RewardRule, Row, Stop, Verdict};

/// How results are scored. The default leaves each as it was graded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The pass policy for the tasks whose tests have categories.
    pub policy: Option<Policy>,
    /// Whether to score as LoopArena's released code does: running out of turns is forgiven, and a context
    /// overflow is a fault of the infrastructure.
    pub as_released: bool,
    /// How much more each round weighs in EvoScore than the one before. It is 1 unless given.
    pub gamma: Option<f64>,
    /// Which reward decides, for the tasks that give rewards.
    #[serde(default)]
    pub reward: Option<String>,
    /// The least value of it that passes.
    #[serde(default)]
    pub pass_at: Option<f64>,
}

impl Rules {
    /// Scores a row again.
    pub fn apply(&self, row: &mut Row) {
        let by_policy = self.policy.and_then(|policy| row.policy_verdicts.get(&policy)).copied();
        if let Some(verdict) = by_policy.or_else(|| self.verdict_by_reward(row)) {
            row.verdict = Some(verdict);
            row.success =
                Some(verdict == Verdict::Passed && row.stop.is_none_or(|stop| stop == Stop::Finished));
        }
        match (row.stop.filter(|_| self.as_released), row.stop_detail.as_deref()) {
            (Some(Stop::Limit), Some("turns")) => {
                row.success = row.verdict.map(|verdict| verdict == Verdict::Passed).or(row.success);
            }
            (Some(Stop::Context), _) => (row.verdict, row.success) = (None, None),
            _ => {}
        }
        row.apply_ruling();
    }

    /// Gives a graded row the reward that decides. A task that has no reward of the chosen name keeps its main one.
    fn verdict_by_reward(&self, row: &mut Row) -> Option<Verdict> {
        let has_rewards = row.reward.is_some() || !row.rewards.is_empty();
        if !has_rewards || row.success.is_none() || (self.reward.is_none() && self.pass_at.is_none()) {
            return None;
        }
        let rule = RewardRule { reward: self.reward.clone(), pass_at: self.pass_at };
        row.reward = match self.reward {
            Some(_) => rule.value(&row.rewards).or(row.rewards.main()),
            None => row.reward.or(row.rewards.main()),
        };
        Some(Verdict::passed_if(row.reward.is_some_and(|reward| rule.is_enough(reward))))
    }
}
