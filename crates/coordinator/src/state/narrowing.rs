//! The part of a sweep's fold that knows which arms were stopped early, and which wait at a funnel.

use loopyard_core::Setting;

use super::{Sweep, TrialState};

impl Sweep {
    pub(super) fn drop_arm(&mut self, arm: usize, setting: Setting, reason: &str) {
        self.narrowing.dropped.entry(setting).or_default().insert(arm, reason.into());
        self.set_aside(arm, setting, TrialState::Dropped);
    }

    pub(super) fn open_funnel(&mut self) {
        self.narrowing.is_screened = true;
        self.queue.set_where(TrialState::Waiting, |_, trial_state| trial_state == TrialState::Held);
    }

    /// Applies what has been decided to trials that have just come into the queue.
    pub(super) fn narrow(&mut self) {
        let held = self.plan.settings_past_funnel().filter(|_| !self.narrowing.is_screened);
        for setting in held.collect::<Vec<_>>() {
            for arm in self.plan.contenders(setting) {
                self.set_aside(arm, setting, TrialState::Held);
            }
        }
        for (setting, arms) in self.narrowing.dropped.clone() {
            arms.into_keys().for_each(|arm| self.set_aside(arm, setting, TrialState::Dropped));
        }
    }

    fn set_aside(&mut self, arm: usize, setting: Setting, trial_state: TrialState) {
        for trial in self.unbegun(arm, setting).collect::<Vec<_>>() {
            self.queue.set(trial, trial_state);
        }
    }

    /// The trials that can be dropped. One that has begun is left to end: if only the quick ones did, the arm's rate
    /// would be theirs.
    pub(crate) fn unbegun(&self, arm: usize, setting: Setting) -> impl Iterator<Item = u64> {
        let is_queued =
            |trial: &u64| matches!(self.queue.get(*trial), Some(TrialState::Waiting | TrialState::Held));
        let trials = self.grid.blocks_in(setting).map(move |block| self.grid.index(block, arm));
        trials.filter(move |trial| is_queued(trial) && !self.begun.contains_key(trial))
    }
}
