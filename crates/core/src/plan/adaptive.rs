//! The rule by which a sweep stops the arms that cannot be among the best.

use serde::{Deserialize, Serialize};

use crate::{Invalid, Setting};

words! {
    /// What an adaptive sweep compares arms by.
    #[derive(Default)]
    RaceMetric {
        /// The strict success rate.
        #[default]
        Ssr = "ssr",
        /// The mean reward.
        Reward = "reward",
        /// EvoScore, with every round weighing the same.
        Evoscore = "evoscore",
    }
}

/// What an adaptive sweep looks for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Adaptive {
    /// How many of the best arms. It is 0 in a sweep that places its arms on a leaderboard.
    pub top: u32,
    /// The share of the tasks' orders in which it may end with others.
    pub risk: f64,
    /// The setting whose leaders alone run the later settings.
    pub funnel: Option<Setting>,
    /// Whether the best arms are stopped too, once all the others are ruled out.
    pub stop_winners: bool,
    /// What the arms are compared by.
    pub metric: RaceMetric,
}

impl Adaptive {
    /// The usual risk, and the greatest: the rule is not calibrated for more.
    pub const USUAL_RISK: f64 = 0.05;

    /// A race keeps some figures for each two arms, which for so many take 64 MB.
    pub const MAX_ARMS: usize = 2000;

    /// How the `stop_detail` begins, in a trial that was dropped since its arm is one of the best.
    pub const WINNER: &str = "among the best";

    /// How it begins if the arm is not one of them. Their number follows.
    pub const RULED_OUT: &str = "ruled out of the best";

    /// Checks a risk.
    pub fn check_risk(risk: f64) -> Result<f64, Invalid> {
        if risk > 0.0 && risk <= Self::USUAL_RISK {
            Ok(risk)
        } else {
            Err(Invalid(format!("a risk is above 0 and at most {}, and {risk} is not", Self::USUAL_RISK)))
        }
    }
}
