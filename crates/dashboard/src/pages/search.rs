//! The lines of a sweep's transcripts that match a regular expression, each leading to its turn.

use std::time::Duration;

use axum::extract::Path;
use futures::TryStreamExt;
use loopyard_api::Client;
use loopyard_core::{Filter, SweepId, TranscriptMatch, text};
use maud::{Markup, html};
use tokio::time::timeout;
use tonic::{Code, Status};

use crate::{
    address::{self, Asked},
    failure::Page,
    parts::{forms, small::words, trail},
    shell::Refresh,
    source::Source,
};

/// How many lines are shown, in all and of one trial.
const MAX_LINES: usize = 500;
const LINES_A_TRIAL: u32 = 20;

/// A search of a vast sweep shows what it has found by then.
const PATIENCE: Duration = Duration::from_secs(20);

struct Found {
    lines: Vec<TranscriptMatch>,
    /// Whether every transcript was searched.
    is_whole: bool,
}

pub(crate) async fn page(source: Source, Path(sweep): Path<String>, asked: Asked) -> Page {
    let sweep = source.client.sweep(&sweep).await?;
    let named = |name| asked.get(name).map(String::from).into_iter().collect();
    let filter = Filter { arms: named("arm"), tasks: named("task"), ..Filter::default() };

    let results = match asked.get("pattern") {
        None => html! {},
        Some(pattern) => match search(&source.client, sweep.id, pattern, filter).await {
            Err(unfit) if unfit.code() == Code::InvalidArgument => {
                html! { pre.notice role="alert" { (words(unfit.message())) } }
            }
            found => list(&found?),
        },
    };
    let fields = html! {
        (forms::field(&asked, "pattern", "Regular expression", "search"))
        (forms::field(&asked, "arm", "Only the arm named", "search"))
        (forms::field(&asked, "task", "Only the task named", "search"))
    };
    let content = html! {
        h1 { "Search the transcripts" }
        (forms::filters("Search", fields))
        p.legend { "Start with " code { "(?i)" } " to ignore case." }
        (results)
    };
    Ok(source.visitor.shell("Search", trail::to_sweep(&sweep), Refresh::Never).around(&content))
}

async fn search(client: &Client, sweep: SweepId, pattern: &str, filter: Filter) -> Result<Found, Status> {
    let mut matches = client.search(&sweep.to_string(), pattern, filter, LINES_A_TRIAL).await?;
    let mut lines = Vec::new();
    let reading = async {
        while let Some(line) = matches.try_next().await? {
            if lines.len() == MAX_LINES {
                return Ok(false);
            }
            lines.push(line);
        }
        Ok::<_, Status>(true)
    };
    let is_whole = timeout(PATIENCE, reading).await.unwrap_or(Ok(false))?;
    Ok(Found { lines, is_whole })
}

fn list(Found { lines, is_whole }: &Found) -> Markup {
    let trials: Vec<_> = lines.chunk_by(|a, b| a.trial == b.trial).collect();
    html! {
        p { (text::count(lines.len(), "line")) " in " (text::count(trials.len(), "trial")) "." }
        @if !is_whole { p.notice { "The search stopped early. Name an arm or a task, or use " code { "loopyard search" } "." } }
        @for lines in trials {
            @let TranscriptMatch { trial, arm, task, .. } = &lines[0];
            h3 { a href={ "/trials/" (trial) } { (text::one_line(arm)) " on " (text::one_line(task)) } " " span.faint { (trial) } }
            dl.facts.matches {
                @for TranscriptMatch { turn, role, line, .. } in lines {
                    dt { a href=(address::turn(trial, *turn)) { "Turn " (turn) } ", " (text::one_line(role)) }
                    dd { code { (words(line)) } }
                }
            }
            @if lines.len() == LINES_A_TRIAL as usize { p.legend { "These are the first of this trial's lines." } }
        }
    }
}
