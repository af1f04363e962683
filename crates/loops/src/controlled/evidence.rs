//! What the reporter and the controller are shown of the agent's work. The same input gives the same bytes.

use std::fmt::Write;

use loopyard_core::Message;
use serde::Serialize;

use super::{contract::Action, report::Report};
use crate::Brief;

/// A stretch of the agent's conversation.
enum Part<'a> {
    /// Something that the agent was told.
    Assignment(&'a str),
    /// A reply, with what came of its tool calls, and its number from 1.
    Turn(u32, String),
}

fn parts(messages: &[Message]) -> Vec<Part<'_>> {
    let (mut parts, mut turns) = (Vec::new(), 0);
    for message in messages {
        match (message, parts.last_mut()) {
            (Message::User(text), _) => parts.push(Part::Assignment(text)),
            (Message::Assistant(reply), _) => {
                let calls =
                    reply.calls.iter().map(|call| format!("\nTool call: {} {}", call.name, call.arguments));
                turns += 1;
                parts.push(Part::Turn(turns, format!("Agent: {}{}", reply.text, calls.collect::<String>())));
            }
            (Message::Tool { output, .. }, Some(Part::Turn(_, text))) => {
                text.extend(["\nTool result:\n", output])
            }
            (Message::Tool { .. }, _) => {}
        }
    }
    parts
}

/// The agent's conversation as the reporter gets it.
pub(super) fn numbered(messages: &[Message]) -> String {
    let mut copy = String::from("The agent's conversation so far:\n");
    for part in parts(messages) {
        let _ = match part {
            Part::Assignment(text) => write!(copy, "\n<assignment>\n{text}\n</assignment>\n"),
            Part::Turn(number, text) => write!(copy, "\n<turn id=\"E{number}\">\n{text}\n</turn>\n"),
        };
    }
    copy + "\nWrite your report."
}

/// The evidence packet. It is JSON, so nothing that a model or a file says can pass for another field.
#[derive(Serialize)]
pub(super) struct Packet<'a> {
    task: &'a str,
    round: u32,
    rounds_left: u32,
    previous_action: Option<Action>,
    report: &'a Report,
    cited_turns: Vec<Quotation>,
    turns_used: u32,
    turns_left: u32,
    allowed_actions: [Action; 3],
}

#[derive(Serialize)]
struct Quotation {
    id: String,
    content: String,
}

impl Packet<'_> {
    pub(super) fn compile(
        brief: &Brief<'_>,
        actions: &[Action],
        report: &Report,
        messages: &[Message],
    ) -> String {
        let (mut cited_turns, mut turns_used) = (Vec::new(), 0);
        for part in parts(messages) {
            let Part::Turn(number, content) = part else { continue };
            turns_used = number;
            if report.cited.contains(&number) {
                cited_turns.push(Quotation { id: format!("E{number}"), content });
            }
        }

        let round = actions.len() as u32 + 1;
        let packet = Packet {
            task: &brief.goal,
            round,
            rounds_left: brief.arm.limits.rounds.saturating_sub(round),
            previous_action: actions.last().copied(),
            report,
            cited_turns,
            turns_used,
            turns_left: brief.arm.limits.turns.saturating_sub(turns_used),
            allowed_actions: Action::ALL,
        };
        format!("{:#}", serde_json::json!(packet))
    }
}
