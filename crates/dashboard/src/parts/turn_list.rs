//! Some turns, numbered and folded, under the conversations that they are in.

use loopyard_core::{Message, Reply, ToolCall, TrialId, text};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    replies::Speech,
    small::{badge, gist, words},
};
use crate::{
    address,
    turns::{Turn, Turns},
};

/// How many turns one page has.
pub(crate) const PAGE_SIZE: usize = 200;

/// How much of a turn its folded line shows, in bytes.
const GIST_BYTES: usize = 140;

pub(crate) struct TurnList<'a> {
    trial: TrialId,
    turns: &'a Turns<'a>,
    /// The turn that an address names, which is unfolded.
    pub(crate) wanted: Option<u32>,
    /// Whether an address can name a turn on this page.
    pub(crate) has_anchors: bool,
}

impl<'a> TurnList<'a> {
    pub(crate) fn new(trial: TrialId, turns: &'a Turns<'a>) -> Self {
        Self { trial, turns, wanted: None, has_anchors: false }
    }

    /// One page of some turns, with the way to the rest.
    pub(crate) fn excerpt(&self, shown: &[&Turn<'_>]) -> Markup {
        html! {
            (self.list(&shown[..shown.len().min(PAGE_SIZE)]))
            @if let Some(next) = shown.get(PAGE_SIZE) {
                p { a href=(address::turn(self.trial, next.number)) { (text::count(shown.len() - PAGE_SIZE, "more turn")) } }
            }
        }
    }

    pub(crate) fn list(&self, shown: &[&Turn<'_>]) -> Markup {
        html! {
            @for turns in shown.chunk_by(|a, b| a.conversation == b.conversation) {
                @let Turn { config, conversation, .. } = turns[0];
                section data-key=(conversation) {
                    h3 { "The " (text::one_line(&config.role)) " " span.faint { (text::one_line(&config.model.name())) } }
                    div.stack {
                        details { summary { span.faint { "System prompt" } } pre { (words(&config.system)) } }
                        @for turn in turns { (self.turn(turn)) }
                    }
                }
            }
        }
    }

    fn turn(&self, turn: &Turn<'_>) -> Markup {
        let speech = Speech { trial: self.trial, turns: self.turns, turn };
        // Messages that nothing answered share their number with the next conversation's first turn, if there is one.
        let has_anchor = self.has_anchors && (turn.reply.is_some() || turn.number > self.turns.count);

        html! {
            details.turn id=[has_anchor.then(|| format!("turn-{}", turn.number))] data-key=(turn.position) open[self.wanted == Some(turn.number)] {
                summary {
                    @if let Some(reply) = turn.reply {
                        span.name { "Turn " (turn.number) }
                        @if let Some(label) = turn.label { (badge(&format!("E{label}"), None)) }
                        @if reply.cut { (badge("cut off", Some(false))) }
                        span.gist { (summary(reply)) }
                    } @else {
                        span.faint { "Not answered" }
                    }
                }
                @for each in turn.prompts { (message(&speech, each)) }
                @if let Some(reply) = turn.reply { (answer(&speech, reply)) }
                @for each in turn.results { (message(&speech, each)) }
                @if turn.reply.is_some() { p.legend { a href=(address::turn(self.trial, turn.number)) { "Link to this turn" } } }
            }
        }
    }
}

/// What a reply does, or if it calls no tool, what it says.
fn summary(reply: &Reply) -> String {
    let call = |ToolCall { name, arguments, .. }: &ToolCall| {
        let fields: Value = serde_json::from_str(arguments).unwrap_or_default();
        let subject = ["path", "file_path", "command"].iter().find_map(|key| fields.get(key)?.as_str());
        format!("{name} {}", gist(subject.unwrap_or(arguments), GIST_BYTES))
    };
    let calls: Vec<_> = reply.calls.iter().map(call).collect();
    let said = match serde_json::from_str(&reply.text) {
        _ if !calls.is_empty() => calls.join("; "),
        // A report or a contract.
        Ok(Value::Object(fields)) => {
            fields.values().filter_map(Value::as_str).collect::<Vec<_>>().join(" · ")
        }
        _ => reply.text.clone(),
    };
    gist(&said, GIST_BYTES)
}

fn message(speech: &Speech<'_>, message: &Message) -> Markup {
    html! {
        @match message {
            Message::User(text) => div.message { b { "It was told" } pre { (speech.cited(text)) } },
            Message::Tool { output, .. } => div.message { b { "The tool gave" } pre { (words(output)) } },
            Message::Image(image) => div.message { b { "It was shown an image" } pre { (words(&image.caption)) } },
            Message::Assistant(reply) => (answer(speech, reply)),
        }
    }
}

fn answer(speech: &Speech<'_>, reply: &Reply) -> Markup {
    html! {
        div.message.answer {
            b { "It replied" @if reply.cut { ", and was cut off" } }
            @if let Some(laid_out) = speech.laid_out(reply) {
                (laid_out)
                details { summary { span.faint { "As it was written" } } pre { (words(&reply.text)) } }
            } @else if !reply.text.trim().is_empty() {
                pre { (speech.cited(&reply.text)) }
            }
            @for ToolCall { name, arguments, .. } in &reply.calls { pre { b { (text::one_line(name)) } "\n" (words(&plain(arguments))) } }
        }
    }
}

/// A call's arguments without JSON's escapes, if they are JSON.
fn plain(arguments: &str) -> String {
    let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else { return arguments.into() };
    let line = |(name, value): (&String, &Value)| {
        format!("{name}: {}\n", value.as_str().map_or(value.to_string(), String::from))
    };
    fields.iter().map(line).collect()
}
