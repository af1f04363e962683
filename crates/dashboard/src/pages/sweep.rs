//! One sweep: how far it has come, and its report, in which each figure leads to its trials.

use axum::extract::{Path, State};
use loopyard_core::{Extras, Money, Query, Rules, text};
use loopyard_report::{Lead, Report};
use maud::html;

use super::{phase, progress, tiles, wait_reasons, when};
use crate::{
    address::{self, Asked},
    failure::Page,
    source::Source,
};

pub(crate) async fn page(
    State(source): State<Source>,
    Path(sweep): Path<String>,
    Asked(asked): Asked,
) -> Page {
    // The status is read first, so that a page which says that the sweep is over has all its results.
    let sweep = source.client.sweep(&sweep).await?;
    let gamma = asked.get("gamma").map(|it| it.parse().unwrap_or(f64::NAN));
    let query = Query {
        sweeps: vec![sweep.id.to_string()],
        rules: Rules { gamma, ..Rules::default() },
        ..Query::default()
    };
    let report: Report = source.client.aggregate(query, Extras { grid: true, ..Extras::default() }).await?;

    let is_live = !sweep.phase.is_over();
    // A sweep that was imported spent nothing here, and its report tells what it cost elsewhere.
    let has_spent = is_live || sweep.billed > Money::ZERO || sweep.unpriced_calls > 0;
    let content = html! {
        h1 { (text::one_line(&sweep.name)) (phase(sweep.phase)) }
        (tiles([
            ("Trials done", Some(progress(&sweep))),
            ("Running", is_live.then(|| html! { (sweep.running) })),
            ("With no verdict", (sweep.ungraded > 0).then(|| html! { (sweep.ungraded) })),
            ("Dropped", (sweep.dropped > 0).then(|| html! { (sweep.dropped) })),
            ("Spent", has_spent.then(|| html! { (sweep.spending()) })),
            ("Started", Some(when(sweep.started_at))),
        ]))
        @for wait_reason in wait_reasons(&sweep) { p.notice { (wait_reason) } }
        p.links {
            a href=(address::trials(sweep.id, &Lead::default())) { "All trials" }
            span.faint { (sweep.id) }
            @for (key, value) in &sweep.labels { span.faint { (text::one_line(key)) " = " (text::one_line(value)) } }
        }
        @if report.arms.iter().any(|arm| arm.evolution.evoscore.is_some()) {
            form.filters {
                label { "Gamma, for EvoScore" input type="number" name="gamma" min="0.01" step="any" value=(gamma.unwrap_or(1.0)); }
                button { "Score again" }
            }
        }
        (report.document().below_title(&|lead| Some(address::trials(sweep.id, lead))))
    };
    Ok(source.shell(&sweep.name, vec![("Sweeps".into(), "/".into())], is_live).around(&content))
}
