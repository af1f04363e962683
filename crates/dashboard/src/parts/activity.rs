//! What a trial that has not ended is waiting for, its latest turns, and an edit of its that waits for a review.

use axum::http::StatusCode;
use loopyard_core::{Activity, Decision, LiveTurn, Review, TrialId, TrialPhase, text};
use loopyard_swe_ci::PendingEdit;
use maud::{Markup, html};

use super::{diff::Changes, forms, replies, small::words, turn_list::TurnList};
use crate::{edits::Edits, failure::Failure, source::Source, turns::Turns};

/// How many stored turns stand in for the latest, until a worker has sent those.
const STORED_TURNS: usize = 5;

pub(crate) fn waits(activity: &Activity) -> Markup {
    html! {
        p.lede #waits {
            @if let Some(worker) = &activity.worker { "The worker " a href="/workers" { (text::one_line(worker)) } " holds it. " }
            (text::one_line(&activity.wait_reasons.join(" ")))
        }
    }
}

pub(crate) fn latest_turns(trial: TrialId, activity: &Activity, stored: &Turns<'_>) -> Markup {
    let last: Vec<_> = stored.all[stored.all.len().saturating_sub(STORED_TURNS)..].iter().collect();
    html! {
        @if !activity.latest_turns.is_empty() {
            h2 { "Latest turns" }
            div.stack #latest { @for turn in &activity.latest_turns { (live_turn(turn)) } }
            p.legend { "These come from its worker, and are shortened. The transcript gains them at the next checkpoint." }
        } @else if !last.is_empty() && activity.phase != TrialPhase::Review {
            h2 { "Latest stored turns" }
            (TurnList::new(trial, stored).list(&last))
        }
    }
}

fn live_turn(LiveTurn { number, role, reply, output }: &LiveTurn) -> Markup {
    html! {
        details.turn data-key=(number) open {
            summary { span.name { "Turn " (number) } span.gist { (text::one_line(role)) } }
            div.message.answer { b { "It replied" } pre { (words(reply)) } }
            @if !output.is_empty() { div.message { b { "The tool gave" } pre { (words(output)) } } }
        }
    }
}

/// The edit that waits, and the form that answers it.
pub(crate) async fn review(source: &Source, trial: TrialId, edits: &Edits) -> Result<Markup, Failure> {
    let (_, Some(record)) = source.client.trial(&trial.to_string()).await? else { return Ok(html! {}) };
    let edit = PendingEdit::load(&source.blobs, record).await;
    let edit = edit.map_err(|error| Failure(StatusCode::BAD_GATEWAY, error.to_string()))?;

    let fields = html! {
        input type="hidden" name="seen" value=(record);
        label.whole {
            "Guidance: a revision needs it, and after a rejection it goes to the architect"
            textarea name="guidance" rows="3" maxlength=(Review::MAX_GUIDANCE_BYTES) {}
        }
        @for (decision, title) in [(Decision::Approve, "Approve"), (Decision::Revise, "Ask for a revision"), (Decision::Reject, "Reject")] {
            button name="decision" value=(decision) { (title) }
        }
    };
    Ok(html! {
        section data-key=(record) {
            h2 { "The edit of round " (edit.round) ", for review" }
            h3 { "The architect's requirements" }
            (replies::requirements(&edit.requirements).unwrap_or_else(|_| html! { pre { (words(&edit.requirements)) } }))
            h3 { "The programmer's edit" }
            (Changes { trial, diff: &edit.diff, edits, whole: None }.section())
            (forms::action(&source.visitor, "review", trial, fields))
        }
    })
}
