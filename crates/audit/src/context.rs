//! What an audit needs of the worker that runs it: models to ask, and a sandbox to run checks in.

use async_trait::async_trait;
use loopyard_core::{Arm, Ending, Halt, Ran};

use crate::Check;

/// Who is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    /// The model under test.
    Finder,
    /// The same, at the end of the conversation in which it wrote the code.
    Author,
    /// The model that reads scenarios against the plan.
    Tracer,
    /// The model that marks findings by an answer key.
    Judge,
}

impl Speaker {
    /// The role of the model that traces, in the loop `audit`.
    pub const TRACER: &str = "tracer";

    /// Its role in an arm. Where a trial's final work is audited, one model does it all.
    pub fn role(self, arm: &Arm) -> &'static str {
        match self {
            _ if arm.loop_name != Arm::AUDIT => Arm::AUDITOR,
            Self::Finder | Self::Author => Arm::AGENT,
            Self::Tracer => Self::TRACER,
            Self::Judge => Arm::JUDGE,
        }
    }
}

/// One request, with no tools, in a conversation of its own.
#[derive(Debug, Clone)]
pub struct Question {
    /// Who is asked.
    pub speaker: Speaker,
    /// The instructions.
    pub system: String,
    /// What they are about.
    pub text: String,
}

/// Tells what is wrong with a reply, if anything, in words for the model that gave it.
pub type ReplyValidator<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Which code a check runs against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    /// The code that is audited.
    Work,
    /// The code that it was changed from.
    Base,
}

/// An audit's means. The same calls in the same order give the same answers, on any later lease.
#[async_trait]
pub trait AuditContext: Send {
    /// The last reply to each question, after one chance to fix a flaw, or else why it has none.
    async fn ask(
        &mut self,
        questions: Vec<Question>,
        flaw: ReplyValidator<'_>,
    ) -> Result<Vec<Result<String, Ending>>, Halt>;

    /// Runs a check.
    async fn run(&mut self, check: Check<'_>, version: Version) -> Result<Ran, Halt>;

    /// Tells that a step is over, and what came of it.
    async fn end_step(&mut self, step: &'static str, note: String) -> Result<(), Halt>;
}
