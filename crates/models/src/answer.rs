//! What comes of a call: a reply, or the reason that there is none.

use std::time::Duration;

use loopyard_core::{Fault, Halt, Reply, Suspension};

use crate::Verbatim;

/// A call that gave no reply to act on.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ModelError {
    /// The conversation does not fit in the context window.
    #[error("{0}")]
    Overflow(String),
    /// The model refused, or a filter stopped the request or the reply.
    #[error("{}", .0.reason)]
    Filtered(Box<Filtered>),
    /// The caller's time ran out.
    #[error("the time ran out")]
    OutOfTime,
    /// The trial must wait, or the provider failed.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<Suspension> for ModelError {
    fn from(reason: Suspension) -> Self {
        Self::Halt(reason.into())
    }
}

impl From<Fault> for ModelError {
    fn from(fault: Fault) -> Self {
        Self::Halt(fault.into())
    }
}

/// What a model or a filter refused with.
#[derive(Debug, Clone)]
pub struct Filtered {
    /// The provider's own words.
    pub reason: String,
    /// The reply, unless the request itself was refused.
    pub answer: Option<Answer>,
}

/// A reply.
#[derive(Debug, Clone)]
pub struct Answer {
    /// The reply.
    pub reply: Reply,
    /// The time that the model took, leaving out failed tries and any wait for the provider.
    pub elapsed: Duration,
    /// The answer as it came, if it is for an outside agent and may be passed on.
    pub verbatim: Verbatim,
}
