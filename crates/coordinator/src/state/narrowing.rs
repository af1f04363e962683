//! The part of a sweep's fold that knows which arms were stopped early, and which wait at a funnel.

use loopyard_core::{Outcome, Row, Setting};
use loopyard_report::score_of;

use super::{Sweep, TrialState, dropped::DroppedArm};

impl Sweep {
    pub(super) fn drop_arm(&mut self, arm: usize, setting: Setting, dropped: DroppedArm) {
        self.narrowing.dropped.entry(setting).or_default().insert(arm, dropped);
        self.set_aside(arm, setting, TrialState::Dropped);
    }

    pub(crate) fn has_stopped_every_arm(&self) -> bool {
        let are_all = |setting: &Setting| {
            (0..self.plan.arms.len()).all(|arm| self.narrowing.dropped_arm(arm, *setting).is_some())
        };
        self.plan.settings.iter().all(are_all)
    }

    /// The decision that dropped a trial, if one did.
    pub(super) fn drop_of(&self, trial: u64) -> Option<&DroppedArm> {
        let cell = (self.queue.get(trial) == Some(TrialState::Dropped)).then(|| self.grid.cell(trial))?;
        self.narrowing.dropped_arm(cell.arm, cell.setting)
    }

    pub(super) fn note_score(&mut self, trial: u64, task: usize, outcome: &Outcome) {
        let Some(metric) = self.plan.raced_on() else { return };
        let reward = self.plan.tasks[task].tests.reward_rule.value(&outcome.rewards);
        let row = Row { success: Some(outcome.success()), reward, ..Row::of_studies(outcome) };
        self.narrowing.scores.extend(score_of(&row, metric).map(|score| (trial, score)));
    }

    /// What a trial counts for when its arm is compared with others, if it has a verdict.
    pub(crate) fn score(&self, trial: u64) -> Option<f64> {
        let success = self.queue.get(trial)?.success()?;
        match self.plan.raced_on() {
            Some(_) => self.narrowing.scores.get(&trial).copied(),
            None => Some(success.into()),
        }
    }

    /// Whether a trial is over, with a verdict or without.
    pub(crate) fn has_ended(&self, trial: u64) -> bool {
        self.queue.get(trial).is_some_and(|state| !state.is_open())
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
