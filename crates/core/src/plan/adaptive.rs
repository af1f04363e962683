//! The rule by which a sweep stops the arms that cannot be among the best.

use serde::{Deserialize, Serialize};

use crate::{Arm, Invalid, Plan, Setting};

/// What an adaptive sweep looks for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Adaptive {
    /// How many of the best arms.
    pub top: u32,
    /// The share of the tasks' orders in which it may end with others.
    pub risk: f64,
    /// The setting whose leaders alone run the later settings.
    pub funnel: Option<Setting>,
}

impl Adaptive {
    /// The usual risk, and the greatest: the rule is not calibrated for more.
    pub const USUAL_RISK: f64 = 0.05;

    /// A race keeps some figures for each two arms, which for so many take 64 MB.
    pub const MAX_ARMS: usize = 2000;

    /// Checks a risk.
    pub fn check_risk(risk: f64) -> Result<f64, Invalid> {
        if risk > 0.0 && risk <= Self::USUAL_RISK {
            Ok(risk)
        } else {
            Err(Invalid(format!("a risk is above 0 and at most {}, and {risk} is not", Self::USUAL_RISK)))
        }
    }

    /// Checks it against the plan that has it.
    pub fn validate(&self, plan: &Plan) -> Result<(), Invalid> {
        Self::check_risk(self.risk)?;
        let flaw = match self.funnel {
            _ if self.top == 0 => "`top` is at least 1".into(),
            _ if plan.arms.len() > Self::MAX_ARMS => {
                format!("an adaptive sweep has at most {} arms", Self::MAX_ARMS)
            }
            _ if !plan.forks.is_empty() => "forks cannot be adaptive".into(),
            _ if plan.arms.iter().any(|arm| !arm.traits().can_stop_early) => {
                "arms are stopped by their success rate, and one that is tested after each round is ranked by another score".into()
            }
            Some(screen)
                if !plan.settings.contains(&screen) || plan.settings.iter().all(|it| *it <= screen) =>
            {
                format!("a funnel needs the setting `{screen}`, and a later one for its leaders")
            }
            Some(screen) if plan.contenders(screen).is_empty() => {
                format!("no ranked arm takes the setting `{screen}`, so the funnel would have no leaders")
            }
            _ => return Ok(()),
        };
        Err(Invalid(flaw))
    }
}

impl Plan {
    /// The indices of the arms that a report ranks in a setting. Only those are ever stopped early.
    pub fn contenders(&self, setting: Setting) -> Vec<usize> {
        if setting == Setting::Choice {
            return self.answerers();
        }
        let tested = || self.arms.iter().enumerate().filter(|(_, arm)| arm.is_tested());
        let class = |arm: &Arm| (arm.has_controller(), !arm.models.is_empty());
        let highest = tested().map(|(_, arm)| class(arm)).max();
        tested().filter(|(_, arm)| Some(class(arm)) == highest).map(|(index, _)| index).collect()
    }

    /// The arm whose results count for this one in a setting. Of the arms that share a controller, only the first is asked questions.
    pub fn stand_in(&self, arm: usize, setting: Setting) -> usize {
        if setting != Setting::Choice {
            return arm;
        }
        (0..arm)
            .find(|other| self.arms[*other].question_key() == self.arms[arm].question_key())
            .unwrap_or(arm)
    }

    /// The settings in which contenders wait for the funnel's leaders to be known.
    pub fn settings_past_funnel(&self) -> impl Iterator<Item = Setting> {
        let screen = self.adaptive.and_then(|adaptive| adaptive.funnel);
        self.settings.iter().copied().filter(move |setting| screen.is_some_and(|screen| *setting > screen))
    }
}
