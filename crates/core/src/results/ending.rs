//! How a trial ended, and how it was judged.

use serde::{Deserialize, Serialize};

words! {
    /// What the tests said.
    Verdict {
        /// Every required test passed.
        Passed = "passed",
        /// One did not.
        Failed = "failed",
    }
}

impl Verdict {
    /// `Passed` if a condition holds.
    pub fn passed_if(condition: bool) -> Self {
        if condition { Self::Passed } else { Self::Failed }
    }
}

words! {
    /// Why the work ended.
    Stop {
        /// The loop came to its own end.
        Finished = "finished",
        /// It reached a limit.
        Limit = "limit",
        /// A model broke the loop's protocol, or destroyed its sandbox.
        Violation = "violation",
        /// A conversation outgrew its model's context window.
        Context = "context",
        /// A model refused, or its provider's filter stopped a request or a reply.
        Filtered = "filtered",
        /// Faults of the infrastructure used up the attempts.
        Error = "error",
        /// The user cancelled it.
        Cancelled = "cancelled",
        /// One of an audit's controls failed, so it is not scored.
        Invalid = "invalid",
        /// It was never run, since its arm was ruled out of the best.
        Dropped = "dropped",
    }
}

/// A stop reason with its particulars.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// The reason.
    pub stop: Stop,
    /// Which limit, which violation or which error.
    pub detail: Option<String>,
}

impl Ending {
    /// The loop's own end.
    pub const FINISHED: Self = Self { stop: Stop::Finished, detail: None };

    /// Any other end.
    pub fn new(stop: Stop, detail: impl Into<String>) -> Self {
        Self { stop, detail: Some(detail.into()) }
    }
}
