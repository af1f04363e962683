//! Continues a conversation that has outgrown its model's context window in a fresh, summarised one.
//!
//! What did not fit cannot be summarised in one call either. So the summariser reads it a part at a time,
//! and carries its notes from each part to the next.

use std::time::Duration;

use loopyard_core::{Halt, Message, Model};
use serde::{Deserialize, Serialize};

use crate::{StepContext, Thread};

/// The role whose calls these are.
pub const SUMMARISER: &str = "summariser";

/// If a part of this many bytes does not fit, the notes or the prompt are what is too long.
const SMALLEST_PART_BYTES: usize = 1000;

/// The model that writes summaries, with its prompt.
#[derive(Debug, Clone, Copy)]
pub struct Summariser<'a> {
    /// Its model.
    pub model: &'a Model,
    /// Its system prompt.
    pub system: &'a str,
}

/// How far a summary has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// How much of the old conversation's text the notes cover, in bytes.
    covered: usize,
    /// How much is read at a time, in bytes.
    part: usize,
    notes: String,
}

impl Summary {
    /// Begins one, unless the conversation has no turn yet, so that a fresh one would be no shorter.
    pub(crate) fn begin(messages: &[Message]) -> Option<Self> {
        let has_turn = messages.iter().any(|message| matches!(message, Message::Assistant(_)));
        let part = (as_text(messages).len() / 2 + SMALLEST_PART_BYTES / 2).max(SMALLEST_PART_BYTES);
        has_turn.then(|| Self { covered: 0, part, notes: String::new() })
    }
}

impl Summariser<'_> {
    /// Reads one more part, within `time`. After the last, it returns the fresh conversation's first message.
    pub(crate) async fn step(
        self,
        thread: &mut Thread,
        context: &mut StepContext<'_>,
        time: Duration,
    ) -> Result<Option<String>, Halt> {
        let Some(Summary { covered, part, notes }) = &mut thread.summary else { return Ok(None) };
        let text = as_text(context.messages(thread.conversation));
        let end = text.floor_char_boundary(*covered + *part);

        let conversation = context.open(SUMMARISER, self.model, self.system, Vec::new());
        let request = format!("<notes>\n{notes}\n</notes>\n\n<part>\n{}\n</part>", &text[*covered..end]);
        context.add(conversation, Message::User(request));

        let (reply, elapsed) = match context.ask(conversation, time).await {
            Err(halt) if halt.is_overflow() && *part > SMALLEST_PART_BYTES => {
                *part /= 2;
                return Ok(None);
            }
            asked => asked?,
        };
        thread.elapsed += elapsed;
        if reply.text.trim().is_empty() {
            return Err(Halt::violation("the summariser wrote no notes"));
        }

        (*covered, *notes) = (end, reply.text.trim().to_owned());
        let notes = notes.clone();
        Ok((end == text.len()).then(|| opening(thread, context, &notes)))
    }
}

/// The first and the latest assignment stand word for word, around the notes.
fn opening(thread: &Thread, context: &StepContext<'_>, notes: &str) -> String {
    let said = |(conversation, place): (usize, usize)| match context.messages(conversation).get(place) {
        Some(Message::User(text)) => text.as_str(),
        _ => "",
    };
    let first = said((thread.conversations().next().unwrap_or_default(), 0));
    let latest = thread.assigned.map(|place| format!("\n\nYour current assignment:\n\n{}", said(place)));

    format!(
        "{first}\n\nYou have already worked on this, in a conversation that grew too long. The repository is as \
         you left it. Go on from these notes on that conversation:\n\n<notes>\n{notes}\n</notes>{}",
        latest.unwrap_or_default()
    )
}

fn as_text(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        match message {
            Message::User(words) => text.extend(["\n\nAssignment: ", words]),
            Message::Assistant(reply) => text.extend(["\n\nAgent: ", &reply.to_string()]),
            Message::Image(image) => text.extend(["\nImage: ", &image.caption]),
            Message::Tool { output, .. } => text.extend(["\nTool result:\n", output]),
        }
    }
    text
}
