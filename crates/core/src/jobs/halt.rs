//! The ways in which work is cut short. One type carries them from a model call up to the lease.

use std::fmt;

use crate::{Ending, Money, Stop};

/// Why work did not go on.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Halt {
    /// The work is over, and is graded as it stands.
    #[error("{}: {}", .0.stop, .0.detail.as_deref().unwrap_or_default())]
    Stop(Ending),
    /// The work must wait, and later goes on from this step.
    #[error("the trial is suspended")]
    Suspend(Suspension),
    /// The infrastructure failed.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Halt {
    /// The limit with this name was reached.
    pub fn limit(name: impl Into<String>) -> Self {
        Self::Stop(Ending::new(Stop::Limit, name))
    }

    /// A model broke the rules in this way.
    pub fn violation(detail: impl Into<String>) -> Self {
        Self::Stop(Ending::new(Stop::Violation, detail))
    }

    /// Whether a conversation outgrew its model's context window.
    pub fn is_overflow(&self) -> bool {
        matches!(self, Self::Stop(Ending { stop: Stop::Context, .. }))
    }
}

impl From<Suspension> for Halt {
    fn from(reason: Suspension) -> Self {
        Self::Suspend(reason)
    }
}

/// Why a job was handed back. It costs no attempt.
#[derive(Debug, Clone, PartialEq)]
pub enum Suspension {
    /// The worker is stopping, or the sweep was paused or cancelled.
    Drained,
    /// The trial waits for a person to review its round.
    Review,
    /// The next call may cost this much, and the budget does not have it.
    Budget(Money),
    /// A provider, or one of its models, cannot be used until someone acts, or until it is back.
    Provider {
        /// The provider's name, or `PROVIDER/ID`.
        name: String,
        /// What is wrong, and how to fix it.
        reason: String,
    },
}

/// A failure of the infrastructure, which is never scored against a model.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    /// What went wrong.
    pub reason: String,
    /// Whether another attempt would fail in the same way.
    pub is_permanent: bool,
}

impl Fault {
    /// A fault that another attempt may not meet.
    pub fn transient(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), is_permanent: false }
    }

    /// A fault that every attempt would meet.
    pub fn permanent(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), is_permanent: true }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Fault {}
