//! Where each of a sweep's trials stands, in a byte apiece.

use loopyard_core::Grid;
use serde::{Deserialize, Serialize};

/// The letters keep a snapshot of a million trials small.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TrialState {
    #[serde(rename = "w")]
    Waiting,
    #[serde(rename = "l")]
    Leased,
    #[serde(rename = "s")]
    Succeeded,
    /// It was graded, and is not a success.
    #[serde(rename = "f")]
    Failed,
    #[serde(rename = "e")]
    Error,
    #[serde(rename = "c")]
    Cancelled,
    /// The place holds no trial, since its arm does not take its subject.
    #[serde(rename = "-")]
    Absent,
    /// It waits for a person, and holds no worker.
    #[serde(rename = "r")]
    InReview,
    /// It waits for a funnel's leaders to be known.
    #[serde(rename = "h")]
    Held,
    /// It is not needed, since its arm was ruled out.
    #[serde(rename = "d")]
    Dropped,
}

impl TrialState {
    pub(crate) const OPEN: [Self; 4] = [Self::Waiting, Self::Leased, Self::InReview, Self::Held];

    pub(crate) fn of(success: bool) -> Self {
        if success { Self::Succeeded } else { Self::Failed }
    }

    pub(crate) fn is_open(self) -> bool {
        Self::OPEN.contains(&self)
    }

    /// Whether it is a success, if it has a verdict.
    pub(crate) fn success(self) -> Option<bool> {
        matches!(self, Self::Succeeded | Self::Failed).then_some(self == Self::Succeeded)
    }

    pub(crate) fn is_ungraded(self) -> bool {
        matches!(self, Self::Error | Self::Cancelled)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queue {
    states: Vec<TrialState>,
    /// How many trials have each standing.
    counts: [u64; 10],
    /// For each arm, the index of its first waiting trial, or one past the end. Each arm has its own, so
    /// that one whose provider is paused does not make the others' trials slow to find.
    heads: Vec<u64>,
}

impl Queue {
    pub(crate) fn new(grid: &Grid, arms: usize) -> Self {
        let mut queue = Self { heads: (0..arms as u64).collect(), ..Self::default() };
        queue.grow(grid);
        queue
    }

    /// Adds the grid's further trials, as waiting. A head that was past the end is then on one.
    pub(crate) fn grow(&mut self, grid: &Grid) {
        let added = self.len()..grid.places().max(self.len());
        self.counts[TrialState::Waiting as usize] += added.end - added.start;
        self.states.resize(added.end as usize, TrialState::Waiting);

        if grid.trials() < grid.places() {
            added.filter(|place| !grid.has(*place)).for_each(|place| self.set(place, TrialState::Absent));
        }
    }

    /// How many places there are.
    pub(crate) fn len(&self) -> u64 {
        self.states.len() as u64
    }

    /// Adds a trial that was run elsewhere, and so is in no arm's queue.
    pub(crate) fn push_ended(&mut self, trial_state: TrialState) {
        self.states.push(trial_state);
        self.counts[trial_state as usize] += 1;
    }

    pub(crate) fn trials(&self) -> u64 {
        self.len() - self.count(TrialState::Absent)
    }

    pub(crate) fn get(&self, trial: u64) -> Option<TrialState> {
        self.states.get(trial as usize).copied()
    }

    pub(crate) fn count(&self, trial_state: TrialState) -> u64 {
        self.counts[trial_state as usize]
    }

    /// An arm's first waiting trial.
    pub(crate) fn head(&self, arm: usize) -> Option<u64> {
        self.heads.get(arm).copied().filter(|head| *head < self.len())
    }

    pub(crate) fn set(&mut self, trial: u64, trial_state: TrialState) {
        let Some(slot) = self.states.get_mut(trial as usize) else { return };
        self.counts[std::mem::replace(slot, trial_state) as usize] -= 1;
        self.counts[trial_state as usize] += 1;

        let arms = self.heads.len() as u64;
        let head = &mut self.heads[(trial % arms) as usize];
        if trial_state == TrialState::Waiting {
            *head = trial.min(*head);
        } else if *head == trial {
            while self
                .states
                .get(*head as usize)
                .is_some_and(|trial_state| *trial_state != TrialState::Waiting)
            {
                *head += arms;
            }
        }
    }

    /// Gives a standing to every trial that meets a condition.
    pub(crate) fn set_where(&mut self, trial_state: TrialState, condition: impl Fn(u64, TrialState) -> bool) {
        for trial in 0..self.len() {
            if condition(trial, self.states[trial as usize]) {
                self.set(trial, trial_state);
            }
        }
    }
}
