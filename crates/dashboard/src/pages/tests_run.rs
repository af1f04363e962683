//! All of a trial's tests that did not pass, a page at a time.

use axum::extract::Path;
use maud::html;

use crate::{
    address::Asked,
    failure::Page,
    parts::{forms::Pager, tests_run::Tests, trail},
    shell::Refresh,
    source::Source,
};

const PAGE_SIZE: usize = 500;

pub(crate) async fn page(source: Source, Path(trial): Path<String>, asked: Asked) -> Page {
    let (trial, round) = (trail::trial_id(&trial)?, asked.parsed("round")?);
    let sweep = source.client.sweep(&trial.sweep.to_string()).await?;
    let evidence = source.client.evidence(&trial.to_string(), round).await?;

    let tests = Tests::of(trial, round, &evidence);
    let stages = evidence.stages.iter().enumerate();
    let all: Vec<_> = stages
        .flat_map(|(index, stage)| tests.not_passed(stage).into_iter().map(move |id| (index, id)))
        .collect();
    let pager = Pager { from: asked.parsed("from")?.unwrap_or_default(), size: PAGE_SIZE, total: all.len() };

    let content = html! {
        h1 { "Tests of " (trail::trial_title(&evidence.row)) @if let Some(round) = round { ", after round " (round) } }
        p.legend { "These did not pass. A test that fails on the task's solution too is listed, but is not required." }
        (pager.links(&asked, "test"))
        @for part in pager.cut(&all).chunk_by(|a, b| a.0 == b.0) {
            (tests.stage(&evidence.stages[part[0].0], &part.iter().map(|(_, id)| *id).collect::<Vec<_>>()))
        }
    };
    let refresh = Refresh::of(&sweep, !evidence.row.has_ended());
    Ok(source.visitor.shell("Tests", trail::to_trial(&sweep, trial, &evidence.row), refresh).around(&content))
}
