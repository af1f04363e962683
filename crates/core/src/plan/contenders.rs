//! Which of a plan's arms compete in each setting.

use crate::{Arm, Plan, Setting};

impl Plan {
    /// The indices of the arms that a report ranks in a setting. Only those are ever stopped early.
    pub fn contenders(&self, setting: Setting) -> Vec<usize> {
        if setting == Setting::Choice {
            return self.answerers();
        }
        let tested = || self.arms.iter().enumerate().filter(|(_, arm)| arm.is_tested());
        let class = |arm: &Arm| (!self.is_only_a_reference(arm), !arm.models.is_empty());
        let highest = tested().map(|(_, arm)| class(arm)).max();
        tested().filter(|(_, arm)| Some(class(arm)) == highest).map(|(index, _)| index).collect()
    }

    /// Whether an arm is shown and not ranked. Beside controllers, only loops from files are ranked too.
    pub fn is_only_a_reference(&self, arm: &Arm) -> bool {
        !arm.has_controller() && arm.loop_file.is_none() && self.arms.iter().any(Arm::has_controller)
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
