//! A trial's conversations, a page at a time.

use axum::extract::{Path, State};
use loopyard_core::{Conversation, Message, ToolCall, text};
use maud::{Markup, html};
use serde_json::Value;

use super::trial;
use crate::{address::Asked, failure::Page, source::Source};

/// How many conversations one page has. An audit may have thousands.
const PAGE_SIZE: usize = 50;

/// How much of one message is shown, in bytes.
const MESSAGE_BYTES: usize = 40_000;

pub(crate) async fn page(
    State(source): State<Source>,
    Path(trial): Path<String>,
    Asked(asked): Asked,
) -> Page {
    let trial = trial::id(&trial)?;
    let (row, _) = source.client.trial(&trial.to_string()).await?;
    let transcript = source.client.transcript(&trial.to_string(), None).await?;

    let from = asked.get("from").and_then(|it| it.parse().ok());
    let (shown, next) = conversations(&transcript, &[], from.unwrap_or_default());
    let content = html! {
        h1 { "Transcript of " (trial::title(&row)) }
        @if transcript.is_empty() { p { "No conversation has been stored." } }
        (shown)
        @if let Some(next) = next { p { a href={ "?from=" (next) } rel="next" { "Next page" } } }
    };
    Ok(source
        .shell("Transcript", trial::trail(&source, trial, &row, true).await?, !row.has_ended())
        .around(&content))
}

/// A page of the conversations from an index on, each without its messages that are `known`, and the next page's index.
pub(super) fn conversations(
    transcript: &[Conversation],
    known: &[usize],
    from: usize,
) -> (Markup, Option<usize>) {
    let fresh = transcript
        .iter()
        .enumerate()
        .skip(from)
        .map(|(index, it)| (index, it, known.get(index).copied().unwrap_or_default()));
    let mut fresh = fresh.filter(|(_, conversation, known)| conversation.messages.len() > *known);

    let shown = html! {
        @for (_, Conversation { config, messages }, known) in fresh.by_ref().take(PAGE_SIZE) {
            details open {
                summary { "The " (text::one_line(&config.role)) " " span.faint { (text::one_line(&config.model.name())) } }
                details { summary { "System prompt" } pre { (words(&config.system)) } }
                @for each in &messages[known..] { (message(each)) }
            }
        }
    };
    let next = fresh.next().map(|(index, ..)| index);
    let rest =
        next.filter(|_| !known.is_empty()).map(|_| html! { p.legend { "The whole transcript has more." } });
    (html! { (shown) @if let Some(rest) = rest { (rest) } }, next)
}

fn words(text: &str) -> String {
    text::printable(&text::abridge(text.trim_end(), MESSAGE_BYTES))
}

fn message(message: &Message) -> Markup {
    html! {
        @match message {
            Message::User(text) => div.message { b { "It was told" } pre { (words(text)) } },
            Message::Tool { output, .. } => div.message { b { "The tool gave" } pre { (words(output)) } },
            Message::Image(image) => div.message { b { "It was shown an image" } pre { (words(&image.caption)) } },
            Message::Assistant(reply) => div.message.turn {
                b { "It replied" @if reply.cut { ", and was cut off" } }
                @if !reply.text.trim().is_empty() { pre { (words(&reply.text)) } }
                @for ToolCall { name, arguments, .. } in &reply.calls { pre { b { (text::one_line(name)) } "\n" (words(&plain(arguments))) } }
            },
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
