//! A part of a sorted list of trials, as a person browses them.

use crate::Row;

words! {
    /// How a trial came out.
    TrialResult {
        /// A strict success.
        Success = "success",
        /// It has a verdict, and is no strict success. Its tests may have passed, if it ran into a limit.
        Failure = "failure",
        /// It ended without a verdict.
        Ungraded = "no verdict",
        /// It has not ended.
        Unfinished = "unfinished",
    }
}

words! {
    /// What trials can be sorted by.
    TrialOrder {
        /// The task's id.
        Task = "task",
        /// The arm's name.
        Arm = "arm",
        /// The [`TrialResult`].
        Result = "result",
        /// The share of the required tests that passed.
        Tests = "tests",
        /// Cycles of the loop.
        Rounds = "rounds",
        /// Model calls.
        Turns = "turns",
        /// The cost at list price.
        Cost = "cost",
    }
}

/// Which trials to list, in what order, and from where.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TrialWindow {
    /// The trials of the arm with this name, or if there is none, of each arm whose name holds it in any case.
    pub arm_text: String,
    /// The same for the task.
    pub task_text: String,
    /// How they came out.
    pub result: Option<TrialResult>,
    /// The particulars of their stop, such as a limit's name.
    pub stop_detail: Option<String>,
    /// With none, they are in the order of the queue. Trials that lack the figure come last.
    pub order: Option<TrialOrder>,
    /// Whether the greatest comes first.
    pub is_descending: bool,
    /// How many trials come before the page.
    pub offset: u64,
}

impl Row {
    /// How its trial came out.
    pub fn result(&self) -> TrialResult {
        match self.success {
            Some(true) => TrialResult::Success,
            Some(false) => TrialResult::Failure,
            None if self.has_ended() => TrialResult::Ungraded,
            None => TrialResult::Unfinished,
        }
    }
}
