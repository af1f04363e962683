//! Agents: models at work in a sandbox, one resumable step at a time.

mod context;
mod outside;
mod react;
mod side;
mod summary;
mod tool_output;
mod toolbox;
mod tools;

use std::time::Duration;

use async_trait::async_trait;
use loopyard_core::Halt;
use loopyard_models::RequestCache;
use serde::{Deserialize, Serialize};

pub use self::{
    context::{StepContext, limit_name},
    outside::{Outside, Session},
    react::React,
    side::SideContext,
    summary::{SUMMARISER, Summariser, Summary},
    toolbox::Toolbox,
    tools::{Fence, Toolset},
};

/// Something that can be given assignments in a workspace. All that it remembers is in a [`Thread`] and
/// the [`StepContext`], so another worker can carry on after any step.
#[async_trait]
pub trait Agent: Send + Sync {
    /// Opens a conversation with a first assignment.
    fn begin(&self, context: &mut StepContext<'_>, assignment: String) -> Thread;

    /// Gives the next assignment, once the last has been handed back.
    fn assign(&self, thread: &mut Thread, context: &mut StepContext<'_>, assignment: String);

    /// Works a little. It returns the agent's last words once it hands the assignment back.
    async fn step(&self, thread: &mut Thread, context: &mut StepContext<'_>) -> Result<Option<String>, Halt>;
}

/// An agent's place in its conversation, and what it has used of its limits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The conversation's index in the transcript.
    pub conversation: usize,
    /// Its model calls.
    pub turns: u32,
    /// Its time in model calls and tools.
    pub elapsed: Duration,
    /// How many of its latest replies in a row could not be acted on.
    pub mistakes: u32,
    /// The conversations that this one continues, the first first.
    pub earlier: Vec<usize>,
    /// The conversation and the place of its latest assignment, if that is not its first.
    pub assigned: Option<(usize, usize)>,
    /// The summary that is being written, if its conversation has overflowed.
    pub summary: Option<Summary>,
    /// Whether its latest reply's tool calls are still to be run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_open_calls: bool,
    /// What is kept of an outside agent's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Box<Session>>,
    /// The latest request of its conversation.
    #[serde(skip)]
    pub request: RequestCache,
}

impl Thread {
    /// The indices of all its conversations, in order.
    pub fn conversations(&self) -> impl Iterator<Item = usize> {
        self.earlier.iter().copied().chain([self.conversation])
    }
}
