//! One sweep: how far it has come, what can be done to it, and its report, in which each figure leads to its trials.

use std::collections::BTreeSet;

use axum::extract::Path;
use loopyard_api::Client;
use loopyard_core::{Extras, Filter, Money, Phase, Query, Rules, Run, SweepStatus, TrialWindow, text};
use loopyard_report::{Lead, Report};
use maud::{Markup, html};
use tonic::{Code, Status};

use crate::{
    address::{self, Asked},
    failure::{Failure, Page},
    parts::{
        flips, forms,
        small::{labels, phase, progress, run_state, tiles, wait_reasons, when},
        trail,
    },
    shell::{Refresh, state_of},
    source::Source,
};

/// The label that names the schedule of a sweep, and how many of its latest runs the sweep is looked for among.
const SCHEDULE_LABEL: &str = "schedule";
const SEARCHED_RUNS: u32 = 1000;

pub(crate) async fn page(source: Source, Path(sweep): Path<String>, asked: Asked) -> Page {
    // The status is read first, so that a page which says that the sweep is over has all its results.
    let (client, sweep) = (&source.client, source.client.sweep(&sweep).await?);
    let gamma = asked.parsed("gamma")?;
    let report = report_of(client, &sweep, gamma, Extras { grid: true, ..Extras::default() }).await?;

    let run = run_of(client, &sweep).await?;
    let findings = match &run {
        Some((schedule, run)) => findings(client, &sweep, schedule, run).await?,
        None => html! {},
    };
    let controls = controls(&source, &sweep).await?;

    let content = html! {
        h1 { (text::one_line(&sweep.name)) (phase(sweep.phase)) }
        (figures(&sweep))
        @for wait_reason in wait_reasons(&sweep) { p.notice { (wait_reason) } }
        p.links {
            a href=(address::trials(sweep.id, &Lead::default())) { "All trials" }
            a href={ "/sweeps/" (sweep.id) "/search" } { "Search the transcripts" }
            a href=(address::with("/", [("search", Some(sweep.name.as_str()))])) { "Compare with another sweep" }
            span.faint { (sweep.id) " " (labels(&sweep)) }
        }
        (controls)
        (findings)
        div.controls {
            @if report.arms.iter().any(|arm| arm.evolution.evoscore.is_some()) {
                (forms::filters("Score again", html! {
                    label { "Gamma, for EvoScore" input type="number" name="gamma" min="0.01" step="any" value=(gamma.unwrap_or(1.0)); }
                }))
            }
            @if report.has_unlisted_pairs() { (arm_picker(&sweep, &report, &asked)) }
        }
        (report.document().below_title(&|lead| Some(address::trials(sweep.id, lead))))
    };
    let is_unassessed = run.is_some_and(|(_, run)| run.assessment.is_none());
    let refresh = Refresh::of(&sweep, !sweep.phase.is_over() || is_unassessed);
    Ok(source.visitor.shell(&sweep.name, trail::to_sweeps(), refresh).around(&content))
}

/// How every other arm differs from one.
pub(crate) async fn pairs(source: Source, Path(sweep): Path<String>, asked: Asked) -> Page {
    let sweep = source.client.sweep(&sweep).await?;
    let arm: String = asked.required("arm")?;
    let report = report_of(&source.client, &sweep, asked.parsed("gamma")?, Extras::default()).await?;

    let content = html! {
        h1 { "Each arm against " (text::one_line(&arm)) }
        (arm_picker(&sweep, &report, &asked))
        (report.pairs_of(&arm).to_html(&|lead| Some(address::trials(sweep.id, lead))))
    };
    let refresh = Refresh::of(&sweep, !sweep.phase.is_over());
    Ok(source.visitor.shell("Pairs", trail::to_sweep(&sweep), refresh).around(&content))
}

/// What a page that is not live asks for, to learn that it is out of date.
pub(crate) async fn state(source: Source, Path(sweep): Path<String>) -> Result<String, Failure> {
    Ok(state_of(&source.client.sweep(&sweep).await?))
}

async fn report_of(
    client: &Client,
    sweep: &SweepStatus,
    gamma: Option<f64>,
    extras: Extras,
) -> Result<Report, Status> {
    let rules = Rules { gamma, ..Rules::default() };
    client.aggregate(Query { sweeps: vec![sweep.id.to_string()], rules, ..Query::default() }, extras).await
}

fn figures(sweep: &SweepStatus) -> Markup {
    let is_live = !sweep.phase.is_over();
    // A sweep that was imported spent nothing here, and its report tells what it cost elsewhere.
    let has_spent = is_live || sweep.billed > Money::ZERO || sweep.unpriced_calls > 0;
    tiles([
        ("Trials done", Some(progress(sweep))),
        ("Running", is_live.then(|| html! { (sweep.running) })),
        ("With no verdict", (sweep.ungraded > 0).then(|| html! { (sweep.ungraded) })),
        ("Dropped", (sweep.dropped > 0).then(|| html! { (sweep.dropped) })),
        ("Spent", has_spent.then(|| html! { (sweep.spending()) })),
        ("Started", Some(when(sweep.started_at))),
    ])
}

fn arm_picker(sweep: &SweepStatus, report: &Report, asked: &Asked) -> Markup {
    let mut seen = BTreeSet::new();
    let arms = report.arms.iter().map(|arm| arm.arm.as_str()).filter(|arm| seen.insert(*arm));
    html! {
        form.filters action={ "/sweeps/" (sweep.id) "/pairs" } autocomplete="off" {
            label {
                "Each arm against"
                select name="arm" {
                    @for arm in arms { option value=(arm) data-key=(arm) selected[asked.get("arm") == Some(arm)] { (text::one_line(arm)) } }
                }
            }
            (forms::kept(asked, &["gamma"]))
            button { "Show the pairs" }
        }
    }
}

/// What can be done to the sweep as it stands.
async fn controls(source: &Source, sweep: &SweepStatus) -> Result<Markup, Status> {
    let (client, id) = (&source.client, sweep.id.to_string());
    let mut can_retry = false;
    if sweep.ungraded > 0 && source.visitor.may_steer() {
        // An imported sweep has nothing to run.
        let first = client.browse(&id, Filter::default(), None, TrialWindow::default(), 1).await?.rows;
        can_retry = first.iter().any(|row| address::own_trial(sweep.id, row).is_some());
    }
    let reviews = if sweep.in_review > 0 { client.reviews(&id).await? } else { Vec::new() };

    let action = |name, fields| forms::action(&source.visitor, name, sweep.id, fields);
    let resumption = html! {
        @if sweep.budget.is_some() { label { "New budget, in dollars" input type="number" name="budget" min="0" step="any"; } }
        button { "Resume" }
    };
    Ok(html! {
        div.controls {
            @if matches!(sweep.phase, Phase::Running | Phase::Blocked | Phase::Review) { (action("pause", html! { button { "Pause" } })) }
            @if matches!(sweep.phase, Phase::Paused | Phase::Blocked) { (action("resume", resumption)) }
            @if can_retry { (action("retry", html! { button { "Retry " (text::count(sweep.ungraded, "trial")) " with no verdict" } })) }
        }
        @if !reviews.is_empty() {
            p.links #reviews { @for trial in &reviews { a href={ "/trials/" (trial) } { "Review " (trial) } } }
        }
    })
}

/// The schedule and the run that a sweep is of, if it is of one.
async fn run_of(client: &Client, sweep: &SweepStatus) -> Result<Option<(String, Run)>, Status> {
    let Some(name) = sweep.labels.get(SCHEDULE_LABEL) else { return Ok(None) };
    let runs = match client.schedule(name, SEARCHED_RUNS).await {
        Err(removed) if removed.code() == Code::NotFound => return Ok(None),
        schedule => schedule?.runs,
    };
    Ok(runs.into_iter().find(|run| run.sweep == Some(sweep.id)).map(|run| (name.clone(), run)))
}

async fn findings(client: &Client, sweep: &SweepStatus, schedule: &str, run: &Run) -> Result<Markup, Status> {
    let findings = flips::findings(client, run).await?;
    let against = run.assessment.as_ref().and_then(|it| it.against.first());
    Ok(html! {
        section #run {
            h2 {
                "Run " (run.number) " of "
                a href=(address::with("/schedules", [("name", Some(schedule))])) { (text::one_line(schedule)) }
                " " (run_state(run))
            }
            (findings)
            @if let Some(before) = against {
                p { a href={ "/compare?before=" (before) "&after=" (sweep.id) } { "Compare with " (before) } }
            }
            h2 { "Its report" }
        }
    })
}
