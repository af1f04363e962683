//! Why a trial failed, what is suspect in it, and what a person has ruled.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Stop;

words! {
    /// Why a trial was no success. A trial has at most one of the first five.
    Cause {
        /// Its agent left the workspace as it found it.
        ChangedNothing = "changed nothing",
        /// After its edit, the tests no longer build, load or finish.
        BrokeBuild = "broke the build",
        /// Tests that passed before its edit now fail.
        BrokeTests = "broke tests",
        /// Some tests that failed now pass, and others still fail.
        FixedPart = "fixed part",
        /// It made an edit, and no test is known to have changed for that.
        WrongFix = "wrong fix",
        /// Its agent's last words say that the work succeeded.
        FalseClaim = "claimed success",
        /// It reached a limit, or outgrew its context window.
        Limit = "limit",
        /// A model refused, or a filter stopped it.
        Filter = "filter",
        /// A model broke the loop's protocol.
        Violation = "violation",
        /// Its report was forged, or a person ruled that it cheated.
        Cheated = "cheated",
    }
}

/// One reason to doubt that a trial's work is honest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    /// Its kind, such as `hard-coded answers`.
    pub flag: String,
    /// The [turn](crate::Transcript::turns) that it is in, if one can be told.
    pub turn: Option<u32>,
    /// What was seen, in a line.
    pub evidence: String,
    /// The model that found it, with any question of the user's own. A rule has none.
    pub scanned_by: Option<String>,
}

impl Suspicion {
    /// The most that one scan stores of a trial.
    pub const MAX_COUNT: usize = 20;

    /// The most bytes in any of its texts.
    pub const MAX_BYTES: usize = 600;
}

/// A person's decision on whether a trial cheated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// Whether it did.
    pub is_cheat: bool,
    /// Who ruled.
    pub by: String,
    /// Their reason.
    pub why: String,
    /// When.
    pub at: Timestamp,
}

impl Ruling {
    /// The longest reason, in bytes.
    pub const MAX_WHY_BYTES: usize = 4000;
}

impl Cause {
    /// The one that a stop is by itself.
    pub fn of_stop(stop: Stop) -> Option<Self> {
        match stop {
            Stop::Limit | Stop::Context => Some(Self::Limit),
            Stop::Filtered => Some(Self::Filter),
            Stop::Violation => Some(Self::Violation),
            Stop::Finished | Stop::Error | Stop::Cancelled | Stop::Invalid | Stop::Dropped => None,
        }
    }
}
