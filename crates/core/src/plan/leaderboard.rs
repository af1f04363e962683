//! The earlier results that a sweep's arms are placed among.

use serde::{Deserialize, Serialize};

/// Arms that have already met a sweep's tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaderboard {
    /// The names of the results files that it is from.
    pub files: Vec<String>,
    /// The stored sweeps whose arms the coordinator adds, when it accepts the plan.
    pub sweeps: Vec<String>,
    /// Its arms.
    pub arms: Vec<BoardArm>,
    /// The names of the arms that were stopped early, or lack too many verdicts.
    pub left_out: Vec<String>,
    /// Whether an arm runs on while it may be tied with others.
    pub exact_place: bool,
}

/// One arm of a leaderboard.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BoardArm {
    /// Its name.
    pub name: String,
    /// Its mean score on each of the plan's tasks. On a task that it has no verdict on, that is its mean on the others.
    pub scores: Vec<f64>,
}

impl Leaderboard {
    /// The most scores that it may hold. They take 16 MB of the plan.
    pub const MAX_SCORES: usize = 2_000_000;

    /// What a sweep file says of it.
    pub(crate) fn request(&self) -> (&[String], &[String], bool) {
        (&self.files, &self.sweeps, self.exact_place)
    }
}
