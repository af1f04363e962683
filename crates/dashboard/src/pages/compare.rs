//! Two sweeps, side by side: how each arm moved, and the tasks that flipped.

use loopyard_core::{Query, SweepStatus, text};
use loopyard_report::Comparison;
use maud::{Markup, html};

use crate::{
    address::Asked,
    failure::Page,
    parts::{
        flips,
        forms::Pager,
        small::{labels, phase, progress, when},
        trail,
    },
    shell::Refresh,
    source::Source,
};

const PAGE_SIZE: usize = 200;

pub(crate) async fn page(source: Source, asked: Asked) -> Page {
    let client = &source.client;
    let before = client.sweep(&asked.required::<String>("before")?).await?;
    let after = client.sweep(&asked.required::<String>("after")?).await?;
    let queries = [before.id, after.id].map(|id| Query { sweeps: vec![id.to_string()], ..Query::default() });
    let comparison: Comparison = client.compare(queries).await?;

    let flips = flips::of_comparison(&comparison);
    let pager =
        Pager { from: asked.parsed("from")?.unwrap_or_default(), size: PAGE_SIZE, total: flips.len() };
    let listed = flips::list(client, pager.cut(&flips), &[before.id], after.id).await?;

    let content = html! {
        h1 { "Two sweeps, compared" }
        div.sides { (side("Before", &before)) (side("After", &after)) }
        (comparison.document().below_title(&|_| None))
        h2 { "Tasks that flipped" }
        (pager.links(&asked, "flip"))
        (listed)
    };
    let refresh = Refresh::of(&after, !before.phase.is_over() || !after.phase.is_over());
    Ok(source.visitor.shell("Comparison", trail::to_sweeps(), refresh).around(&content))
}

fn side(title: &str, sweep: &SweepStatus) -> Markup {
    html! {
        dl.facts {
            dt { (title) }
            dd { a href={ "/sweeps/" (sweep.id) } { (text::one_line(&sweep.name)) } " " (phase(sweep.phase)) }
            dt { "Started" } dd { (when(sweep.started_at)) }
            dt { "Trials done" } dd { (progress(sweep)) }
            @if !sweep.labels.is_empty() { dt { "Labels" } dd { (labels(sweep)) } }
        }
    }
}
