//! What a trial that has not ended is doing. None of it is journalled.

use crate::{Conversation, LeaseId, Message, Transcript, text};

/// How many of a running trial's turns are shown.
const LATEST_TURNS: usize = 5;

/// How much of a reply, and of what its calls gave, is shown, in bytes. Heartbeats carry them.
const LIVE_BYTES: usize = 2000;

words! {
    /// Where a trial that has not ended stands.
    TrialPhase {
        /// It is in the queue.
        Waiting = "waiting",
        /// A worker holds it.
        Running = "running",
        /// Its sweep is paused, or its budget has run out.
        Paused = "paused",
        /// One of its providers is failing.
        Blocked = "blocked",
        /// It waits for a person's review.
        Review = "in review",
        /// No coordinator is running its sweep.
        Interrupted = "interrupted",
    }
}

/// What a trial that has not ended is doing.
#[derive(Debug, Clone, PartialEq)]
pub struct Activity {
    /// Where it stands.
    pub phase: TrialPhase,
    /// The worker that holds it.
    pub worker: Option<String>,
    /// What it is waiting for, in sentences.
    pub wait_reasons: Vec<String>,
    /// Its latest turns, once its worker has sent them. They may not be stored yet.
    pub latest_turns: Vec<LiveTurn>,
}

/// What a worker tells of a trial that someone is looking at.
#[derive(Debug, Clone, PartialEq)]
pub struct LiveView {
    /// The trial's lease.
    pub lease: LeaseId,
    /// What its present step is waiting for, in a sentence.
    pub wait_reason: String,
    /// Its latest turns.
    pub turns: Vec<LiveTurn>,
}

/// One of a running trial's latest turns, shortened.
#[derive(Debug, Clone, PartialEq)]
pub struct LiveTurn {
    /// Its number among all the trial's replies, from 1.
    pub number: u32,
    /// The role that replied.
    pub role: String,
    /// The reply's text, and then its tool calls.
    pub reply: String,
    /// What those calls gave.
    pub output: String,
}

impl Transcript {
    /// The last few turns of the conversation at an index, in order.
    pub fn latest_turns(&self, index: usize) -> Vec<LiveTurn> {
        let Some(Conversation { config, messages }) = self.0.get(index) else { return Vec::new() };
        let so_far = self.0[..=index].iter().flat_map(|conversation| &conversation.messages);
        let replies = so_far.filter(|message| matches!(message, Message::Assistant(_))).count() as u32;

        let (mut turns, mut outputs) = (Vec::new(), Vec::new());
        for message in messages.iter().rev() {
            match message {
                _ if turns.len() == LATEST_TURNS => break,
                Message::Tool { output, .. } => outputs.insert(0, text::abridge(output, LIVE_BYTES)),
                Message::Assistant(reply) => turns.push(LiveTurn {
                    number: replies - turns.len() as u32,
                    role: config.role.clone(),
                    reply: text::abridge(reply.to_string().trim(), LIVE_BYTES).into_owned(),
                    output: text::abridge(&std::mem::take(&mut outputs).join("\n"), LIVE_BYTES).into_owned(),
                }),
                Message::User(_) | Message::Image(_) => {}
            }
        }
        turns.reverse();
        turns
    }
}
