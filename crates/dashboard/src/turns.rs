//! A transcript as numbered turns.

use std::collections::HashMap;

use loopyard_core::{Arm, Conversation, ConversationConfig, Message, Reply};

pub(crate) const REPORTER: &str = "reporter";
pub(crate) const ARCHITECT: &str = "architect";
const SUMMARISER: &str = "summariser";

/// A reply, with what led to it and what came of it.
pub(crate) struct Turn<'a> {
    /// Replies are counted from 1, through the conversations in order. A turn with no reply has the next one's.
    pub(crate) number: u32,
    /// The index of its conversation, and that of its reply among the messages there.
    pub(crate) conversation: usize,
    pub(crate) position: usize,
    pub(crate) config: &'a ConversationConfig,
    /// Which of the agent's threads was the latest. Each stage has one, which goes on through summaries.
    pub(crate) thread: u32,
    /// Its number in that thread, by which reports and contracts cite it as `[E4]`.
    pub(crate) label: Option<u32>,
    pub(crate) prompts: &'a [Message],
    /// There is none for the last messages of a conversation, if nothing has answered them.
    pub(crate) reply: Option<&'a Reply>,
    pub(crate) results: &'a [Message],
}

pub(crate) struct Turns<'a> {
    pub(crate) all: Vec<Turn<'a>>,
    /// How many have a reply.
    pub(crate) count: u32,
    /// The number of each turn that has a label, by its thread and label.
    labelled: HashMap<(u32, u32), u32>,
}

impl<'a> Turns<'a> {
    pub(crate) fn of(transcript: &'a [Conversation]) -> Self {
        let has_labels = transcript.iter().any(|conversation| conversation.config.role == REPORTER);
        let mut turns = Self { all: Vec::new(), count: 0, labelled: HashMap::new() };
        let (mut thread, mut label) = (0, 0);

        for (conversation, Conversation { config, messages }) in transcript.iter().enumerate() {
            let is_agent = config.role == Arm::AGENT;
            let goes_on = transcript[..conversation].last().is_some_and(|it| it.config.role == SUMMARISER);
            if is_agent && !goes_on {
                (thread, label) = (thread + 1, 0);
            }

            let mut start = 0;
            while start < messages.len() {
                let (prompts, reply, results) = split(&messages[start..]);
                let (number, position) = (turns.count + 1, start + prompts.len());
                start = position + 1 + results.len();
                turns.count += u32::from(reply.is_some());

                let is_labelled = has_labels && is_agent && reply.is_some();
                if is_labelled {
                    label += 1;
                    turns.labelled.insert((thread, label), number);
                }
                let label = is_labelled.then_some(label);
                turns.all.push(Turn {
                    number,
                    conversation,
                    position,
                    config,
                    thread,
                    label,
                    prompts,
                    reply,
                    results,
                });
            }
        }
        turns
    }

    /// The number of the turn that `[E4]` means, in what one turn says.
    pub(crate) fn cited(&self, from: &Turn<'_>, label: u32) -> Option<u32> {
        self.labelled.get(&(from.thread, label)).copied()
    }

    /// The turns whose replies one earlier state of the transcript has, and a still earlier one lacks.
    pub(crate) fn between(&self, before: &[Conversation], after: &[Conversation]) -> Vec<&Turn<'a>> {
        let is_in = |turn: &Turn<'_>, state: &[Conversation]| {
            state.get(turn.conversation).is_some_and(|it| turn.position < it.messages.len())
        };
        self.all.iter().filter(|turn| is_in(turn, after) && !is_in(turn, before)).collect()
    }
}

/// The first turn of some messages: what was said to the model, its reply, and what its calls gave.
fn split(messages: &[Message]) -> (&[Message], Option<&Reply>, &[Message]) {
    for (position, message) in messages.iter().enumerate() {
        if let Message::Assistant(reply) = message {
            let rest = &messages[position + 1..];
            let results = rest.iter().take_while(|it| matches!(it, Message::Tool { .. } | Message::Image(_)));
            return (&messages[..position], Some(reply), &rest[..results.count()]);
        }
    }
    (messages, None, &[])
}
