//! The workers and what each is doing, and those that were lost, with what became of their trials.

use jiff::Timestamp;
use loopyard_core::{TrialName, WorkerStatus, text};
use maud::{Markup, html};
use tonic::Status;

use crate::{
    failure::Page,
    parts::small::{badge, result, table, when},
    shell::Refresh,
    source::Source,
};

/// How many of one worker's trials are listed.
const LISTED_TRIALS: usize = 12;

/// How many lost workers are listed. Each of their trials takes a query.
const LISTED_LOST: usize = 10;

pub(crate) async fn page(source: Source) -> Page {
    let fleet = source.fleet().await?;
    let mut lost = Vec::new();
    for worker in fleet.lost.iter().take(LISTED_LOST) {
        lost.push(lost_row(&source, worker).await?);
    }

    let content = html! {
        h1 { "Workers" }
        @if fleet.present.is_empty() {
            p { "None is at work. " code { "loopyard run" } " has its own, and " code { "loopyard worker" } " joins a server." }
        } @else {
            @let rows = html! { @for worker in &fleet.present { (row(worker)) } };
            (table(&["Worker", "State", "Sandbox", "Heard from", ">Jobs", "Doing", "Waiting on"], rows))
        }
        @if !lost.is_empty() {
            section #lost {
                h2 { "Lost in the last day" }
                (table(&["Worker", "State", "Last heard from", "What became of its trials"], html! { @for row in &lost { (row) } }))
                @if fleet.lost.len() > LISTED_LOST { p.legend { "These are the latest " (LISTED_LOST) "." } }
            }
        }
    };
    Ok(source.visitor.shell("Workers", Vec::new(), Refresh::Often).around(&content))
}

fn row(worker: &WorkerStatus) -> Markup {
    let jobs = worker.trials.len() + worker.preparing.len();
    let state = match jobs {
        _ if worker.is_silent => badge("silent", Some(false)),
        0 => badge("idle", None),
        _ => badge("working", Some(true)),
    };
    html! {
        tr data-key=(text::one_line(&worker.name)) {
            th scope="row" { (text::one_line(&worker.name)) }
            td { (state) }
            td { @if let Some(kind) = worker.sandbox { (kind) } }
            td { @if let Some(at) = worker.seen_at { (Timestamp::now().duration_since(at).as_secs().max(0)) " s ago" } }
            td.number { (jobs) }
            td.prose {
                @for name in worker.trials.iter().take(LISTED_TRIALS) { div { (link(name)) } }
                (unlisted(worker))
                @for task in &worker.preparing { div { "preparing " (text::one_line(task)) } }
            }
            td.prose {
                @if worker.is_silent { "It has missed several heartbeats. Unless it answers, its trials go to other workers. " }
                (text::one_line(&worker.wait_reasons.join(" ")))
            }
        }
    }
}

async fn lost_row(source: &Source, worker: &WorkerStatus) -> Result<Markup, Status> {
    let mut fates = Vec::new();
    for name in worker.trials.iter().take(LISTED_TRIALS) {
        let (row, activity) = source.client.activity(&name.trial.to_string()).await?;
        fates.push(html! {
            (link(name)) " " (result(&row, activity.as_ref().map(|it| it.phase)))
            @if let Some(heir) = activity.and_then(|it| it.worker) { " on " (text::one_line(&heir)) }
        });
    }
    Ok(html! {
        tr data-key=(text::one_line(&worker.name)) {
            th scope="row" { (text::one_line(&worker.name)) }
            td { (badge("lost", Some(false))) }
            td { @if let Some(at) = worker.seen_at { (when(at)) } }
            td.prose {
                @for fate in &fates { div { (fate) } }
                (unlisted(worker))
                @for task in &worker.preparing { div { "It was preparing " (text::one_line(task)) ", which went back to the queue." } }
                @if worker.trials.is_empty() && worker.preparing.is_empty() { "It held none." }
            }
        }
    })
}

fn link(TrialName { trial, arm, task, setting, repeat }: &TrialName) -> Markup {
    html! {
        a href={ "/trials/" (trial) } { (text::one_line(arm)) " on " (text::one_line(task)) ", " (setting) ", repeat " (repeat) }
    }
}

fn unlisted(worker: &WorkerStatus) -> Markup {
    html! { @if worker.trials.len() > LISTED_TRIALS { div.faint { "and " (worker.trials.len() - LISTED_TRIALS) " more" } } }
}
