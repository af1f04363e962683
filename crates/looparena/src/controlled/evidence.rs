//! What the reporter and the controller are shown of the agent's work. The same input gives the same bytes.

use std::fmt::Write;

use loopyard_agent::{StepContext, Thread};
use loopyard_core::Message;
use loopyard_runtime::StageInput;
use serde::Serialize;

use super::{contract::Action, report::Report};

/// A stretch of the agent's conversation.
enum Part<'a> {
    /// Something that the agent was told.
    Assignment(&'a str),
    /// A reply, with what came of its tool calls, and its number from 1.
    Turn(u32, String),
}

/// The parts of some messages, which follow so many turns.
fn parts<'a>(messages: impl IntoIterator<Item = &'a Message>, mut turns: u32) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    for message in messages {
        match (message, parts.last_mut()) {
            (Message::User(text), _) => parts.push(Part::Assignment(text)),
            (Message::Assistant(reply), _) => {
                turns += 1;
                parts.push(Part::Turn(turns, format!("Agent: {reply}")));
            }
            (Message::Tool { output, .. }, Some(Part::Turn(_, text))) => {
                text.extend(["\nTool result:\n", output])
            }
            (Message::Tool { .. } | Message::Image(_), _) => {}
        }
    }
    parts
}

/// How many of the agent's turns are in the conversations that its present one summarises.
pub(super) fn earlier_turns(agent: &Thread, context: &StepContext<'_>) -> u32 {
    let messages = agent.earlier.iter().flat_map(|conversation| context.messages(*conversation));
    messages.filter(|message| matches!(message, Message::Assistant(_))).count() as u32
}

/// The agent's present conversation as the reporter gets it, without the turns up to `unseen`.
pub(super) fn numbered(agent: &Thread, context: &StepContext<'_>, unseen: u32) -> String {
    let mut copy = String::from("The agent's conversation so far:\n");
    for part in parts(context.messages(agent.conversation), earlier_turns(agent, context)) {
        let _ = match part {
            Part::Assignment(text) => write!(copy, "\n<assignment>\n{text}\n</assignment>\n"),
            Part::Turn(number, _) if number < unseen => Ok(()),
            Part::Turn(number, _) if number == unseen => {
                write!(copy, "\n[The turns up to E{number} are left out.]\n")
            }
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
        input: &StageInput<'_>,
        actions: &[Action],
        report: &Report,
        agent: &Thread,
        context: &StepContext<'_>,
    ) -> String {
        let messages = agent.conversations().flat_map(|conversation| context.messages(conversation));
        let (mut cited_turns, mut turns_used) = (Vec::new(), 0);
        for part in parts(messages, 0) {
            let Part::Turn(number, content) = part else { continue };
            turns_used = number;
            if report.cited.contains(&number) {
                cited_turns.push(Quotation { id: format!("E{number}"), content });
            }
        }

        let round = actions.len() as u32 + 1;
        let packet = Packet {
            task: &input.goal,
            round,
            rounds_left: input.arm.limits.rounds.saturating_sub(round),
            previous_action: actions.last().copied(),
            report,
            cited_turns,
            turns_used,
            turns_left: input.arm.limits.turns.saturating_sub(turns_used),
            allowed_actions: Action::ALL,
        };
        format!("{:#}", serde_json::json!(packet))
    }
}
