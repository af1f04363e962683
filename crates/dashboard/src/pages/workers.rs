//! The workers, and what each is doing.

use axum::extract::State;
use jiff::Timestamp;
use loopyard_core::text;
use maud::html;

use super::table;
use crate::{failure::Page, source::Source};

/// How many of one worker's trials are listed.
const LISTED_TRIALS: usize = 12;

pub(crate) async fn page(State(source): State<Source>) -> Page {
    let workers = source.client.workers().await?;
    let rows = html! {
        @for worker in &workers {
            tr {
                th scope="row" { (text::one_line(&worker.name)) }
                td { @if let Some(kind) = worker.sandbox { (kind) } }
                td { @if let Some(at) = worker.seen_at { (Timestamp::now().duration_since(at).as_secs().max(0)) " s ago" } }
                td.number { (worker.trials.len() + worker.preparing.len()) }
                td.prose {
                    @for name in worker.trials.iter().take(LISTED_TRIALS) {
                        div { a href={ "/trials/" (name.trial) } { (text::one_line(&name.arm)) " on " (text::one_line(&name.task)) } }
                    }
                    @if worker.trials.len() > LISTED_TRIALS { div.faint { "and " (worker.trials.len() - LISTED_TRIALS) " more" } }
                    @for task in &worker.preparing { div { "preparing " (text::one_line(task)) } }
                }
                td.prose { (text::one_line(&worker.wait_reasons.join(" "))) }
            }
        }
    };

    Ok(source.shell("Workers", Vec::new(), true).around(&html! {
        h1 { "Workers" }
        @if workers.is_empty() {
            p { "None is at work. " code { "loopyard run" } " has its own, and " code { "loopyard worker" } " joins a server." }
        } @else {
            (table(&["Worker", "Sandbox", "Heard from", ">Jobs", "Doing", "Waiting on"], rows))
        }
    }))
}
