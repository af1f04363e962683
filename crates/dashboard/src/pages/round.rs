//! One round: what was asked for in it, what it changed, how the tests went, and what was said.

use axum::extract::{Path, State};
use loopyard_core::{Arm, Conversation, Evidence, Message, text};
use maud::{Markup, html};
use serde_json::Value;

use super::{diff, dollars, out_of, tests_run, tiles, transcript, trial};
use crate::{Failure, failure::Page, source::Source};

/// The roles whose last reply in a round directs the work, each with what that reply is called.
const DIRECTORS: [(&str, &str); 2] =
    [(Arm::CONTROLLER, "The contract that ended it"), ("architect", "Its requirements")];

/// The fields of one of an architect's requirements.
const REQUIREMENT_FIELDS: [&str; 4] = ["location", "description", "contract", "acceptance"];

pub(crate) async fn page(
    State(source): State<Source>,
    Path((trial, number)): Path<(String, String)>,
) -> Page {
    let (trial, client) = (trial::id(&trial)?, &source.client);
    let number: u32 = number.parse().map_err(|_| Failure::not_found("A round is named by its number."))?;
    let id = trial.to_string();

    let mut evidence = client.evidence_with_transcript(&id, Some(number)).await?;
    let earlier = if number > 1 { client.transcript(&id, Some(number - 1)).await? } else { Vec::new() };
    let known: Vec<_> = earlier.iter().map(answered).collect();
    let has_next = client.rounds(&id).await?.iter().any(|other| other.number > number);
    if has_next {
        evidence
            .transcript
            .iter_mut()
            .for_each(|conversation| conversation.messages.truncate(answered(conversation)));
    }

    let Evidence { row, round_results, stages, .. } = &evidence;
    let round = round_results.last().ok_or_else(|| Failure::not_found("There is no such round."))?;
    let tested = if round.tests_passed.is_some() { &stages[stages.len().saturating_sub(1)..] } else { &[] };

    let title = format!("Round {number}");
    let content = html! {
        h1 { (title) " of " (trial::title(row)) }
        (tiles([
            ("Action", Some(html! { (text::one_line(&round.action)) })),
            ("Tests passed", round.tests_passed.map(|_| html! { (out_of(round.tests_passed, round.tests_required)) })),
            ("Change", round.shift.as_ref().map(|shift| html! { (shift.in_words()) })),
            ("Agent's turns", Some(html! { (round.turns) })),
            ("Cost at list price", Some(html! { (dollars(round.cost)) })),
        ]))
        p.links {
            @if number > 1 { a href={ "/trials/" (trial) "/rounds/" (number - 1) } rel="prev" { "Previous round" } }
            @if has_next { a href={ "/trials/" (trial) "/rounds/" (number + 1) } rel="next" { "Next round" } }
        }
        (direction(&evidence.transcript, &known))
        (diff::section(&evidence.diff))
        (tests_run::section(tested))
        @if !evidence.transcript.is_empty() {
            h2 { "What was said" }
            (transcript::conversations(&evidence.transcript, &known, 0).0)
        }
    };
    Ok(source
        .shell(&title, trial::trail(&source, trial, row, true).await?, !has_next && !row.has_ended())
        .around(&content))
}

/// How many of a conversation's messages come before an assignment that it is yet to answer, which is the next round's.
fn answered(Conversation { messages, .. }: &Conversation) -> usize {
    messages.iter().rposition(|message| !matches!(message, Message::User(_))).map_or(0, |last| last + 1)
}

/// The contract or the requirements among the messages that are not yet `known`.
fn direction(transcript: &[Conversation], known: &[usize]) -> Markup {
    let found = transcript.iter().enumerate().rev().find_map(|(index, Conversation { config, messages })| {
        let (_, title) = DIRECTORS.iter().find(|(role, _)| *role == config.role)?;
        match messages.iter().skip(known.get(index).copied().unwrap_or_default()).next_back()? {
            Message::Assistant(reply) => Some((title, &reply.text)),
            _ => None,
        }
    });
    let Some((title, reply)) = found else { return html! {} };

    let requirements: Vec<_> = reply.split("<requirement>").skip(1).map(requirement).collect();
    let contract = reply
        .find('{')
        .and_then(|start| serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok());
    html! {
        h2 { (title) }
        @match contract.filter(|_| requirements.is_empty()) {
            Some(contract) => (fields(&contract)),
            None if requirements.is_empty() => pre { (text::printable(reply)) },
            None => @for requirement in &requirements { (fields(requirement)) },
        }
    }
}

fn requirement(xml: &str) -> Value {
    let field = |name: &str| {
        let (text, _) = xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?;
        Some((name.to_owned(), text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").into()))
    };
    Value::Object(REQUIREMENT_FIELDS.into_iter().filter_map(field).collect())
}

fn fields(value: &Value) -> Markup {
    let is_blank =
        |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    html! {
        @match value {
            Value::Object(object) => dl.facts {
                @for (name, value) in object.iter().filter(|(_, value)| !is_blank(value)) {
                    dt { (text::one_line(&name.replace('_', " "))) }
                    dd { (fields(value)) }
                }
            },
            Value::Array(items) => ul { @for item in items { li { (fields(item)) } } },
            Value::String(words) => (text::printable(words)),
            other => (other),
        }
    }
}
