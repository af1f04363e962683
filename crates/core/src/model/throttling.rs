//! What a worker tells its coordinator of each call, so that all workers together keep within a model's rate limits.

use std::time::Duration;

/// The tokens that a call counts toward its model's limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    /// Those of its prompt.
    pub input: u64,
    /// Those of its reply.
    pub output: u64,
}

/// The limits by the minute that a provider's headers state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Quota {
    /// Requests.
    pub requests: Option<u64>,
    /// Tokens of prompts and replies together.
    pub tokens: Option<u64>,
    /// Tokens of prompts.
    pub input_tokens: Option<u64>,
    /// Tokens of replies.
    pub output_tokens: Option<u64>,
}

/// What a call shows of its model's limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CallEnd {
    /// The provider took it.
    Accepted,
    /// The provider refused it for a rate limit.
    Throttled,
    /// It shows nothing.
    #[default]
    Failed,
}

/// How a call went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CallReport {
    /// How it ended.
    pub end: CallEnd,
    /// Its tokens, if they are known.
    pub load: Option<Load>,
    /// The limits that its answer stated.
    pub quota: Quota,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
}
