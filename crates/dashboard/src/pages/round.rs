//! One round: what was asked for in it, what it changed, how the tests went, and what was said.

use axum::extract::Path;
use loopyard_core::{Arm, Evidence, TrialId, text};
use maud::{Markup, html};

use crate::{
    edits::Edits,
    failure::{Failure, Page},
    parts::{
        diff::Changes,
        replies::Speech,
        small::{dollars, out_of, tiles},
        tests_run::Tests,
        trail,
        turn_list::TurnList,
    },
    shell::Refresh,
    source::Source,
    turns::{ARCHITECT, REPORTER, Turn, Turns},
};

/// The roles whose last reply in a round sums it up or directs the work, each with what that reply is called.
const DIRECTORS: [(&str, &str); 3] = [
    (Arm::CONTROLLER, "The contract that ended it"),
    (REPORTER, "The report that the controller was given"),
    (ARCHITECT, "Its requirements"),
];

pub(crate) async fn page(source: Source, Path((trial, number)): Path<(String, String)>) -> Page {
    let (trial, client) = (trail::trial_id(&trial)?, &source.client);
    let number: u32 = number.parse().map_err(|_| Failure::not_found("A round is named by its number."))?;
    let id = trial.to_string();

    let sweep = client.sweep(&trial.sweep.to_string()).await?;
    let evidence = client.evidence_with_transcript(&id, Some(number)).await?;
    let earlier = if number > 1 { client.transcript(&id, Some(number - 1)).await? } else { Vec::new() };
    let has_next = client.rounds(&id).await?.iter().any(|other| other.number > number);

    // Turns have the numbers that they have in the whole transcript. A fork that has not begun has none of its own.
    let whole = client.transcript(&id, None).await?;
    let turns = Turns::of(if whole.is_empty() { &evidence.transcript } else { &whole });
    let own = turns.between(&earlier, &evidence.transcript);

    let Evidence { row, round_results, stages, diff, .. } = &evidence;
    let round = round_results.last().ok_or_else(|| Failure::not_found("There is no such round."))?;
    let tested = if round.tests_passed.is_some() { &stages[stages.len().saturating_sub(1)..] } else { &[] };
    let edits = Edits::of(own.iter().copied());

    let title = format!("Round {number}");
    let content = html! {
        h1 { (title) " of " (trail::trial_title(row)) }
        (tiles([
            ("Action", Some(html! { (text::one_line(&round.action)) })),
            ("Tests passed", round.tests_passed.map(|_| html! { (out_of(round.tests_passed, round.tests_required)) })),
            ("Change", round.shift.as_ref().map(|shift| html! { (shift.in_words()) })),
            ("Agent's turns", Some(html! { (round.turns) })),
            ("Turns, in all roles", Some(html! { (own.len()) })),
            ("Cost at list price", Some(html! { (dollars(round.cost)) })),
        ]))
        p.links {
            @if number > 1 { a href={ "/trials/" (trial) "/rounds/" (number - 1) } rel="prev" { "Previous round" } }
            @if has_next { a href={ "/trials/" (trial) "/rounds/" (number + 1) } rel="next" { "Next round" } }
        }
        @for (role, title) in DIRECTORS {
            @if let Some(turn) = own.iter().rfind(|turn| turn.config.role == role) { (direction(title, trial, &turns, turn)) }
        }
        h2 #diff { "What changed" }
        (Changes { trial, diff, edits: &edits, whole: Some(format!("/trials/{trial}/diff?round={number}")) }.section())
        @if !tested.is_empty() {
            h2 { "Tests" }
            (Tests::of(trial, Some(number), &evidence).section(tested))
        }
        @if !own.is_empty() {
            h2 { "What was said" }
            (TurnList::new(trial, &turns).excerpt(&own))
        }
    };
    let refresh = Refresh::of(&sweep, !has_next && !row.has_ended());
    Ok(source.visitor.shell(&title, trail::to_trial(&sweep, trial, row), refresh).around(&content))
}

fn direction(title: &str, trial: TrialId, turns: &Turns<'_>, turn: &Turn<'_>) -> Markup {
    let Some(reply) = turn.reply else { return html! {} };
    let speech = Speech { trial, turns, turn };
    html! {
        h2 { (title) }
        @if let Some(flaw) = speech.flaw(reply) { p.notice { "This is not valid: " (text::one_line(&flaw)) "." } }
        (speech.laid_out(reply).unwrap_or_else(|| html! { pre { (speech.cited(&reply.to_string())) } }))
    }
}
