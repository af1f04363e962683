//! The trials behind a figure, a page at a time.

use axum::{
    extract::{Path, State},
    http::StatusCode,
};
use loopyard_api::TrialFilter;
use loopyard_core::{Filter, Invalid, Row, Stop, SweepId, TrialId, Verdict, text};
use maud::{Markup, html};

use super::{out_of, result, table};
use crate::{
    Failure,
    address::{self, Asked},
    failure::Page,
    source::Source,
};

const PAGE_SIZE: u32 = 100;

/// How much of a stop's particulars the list shows, in bytes.
const DETAIL_BYTES: usize = 80;

pub(crate) async fn page(
    State(source): State<Source>,
    Path(sweep): Path<String>,
    Asked(asked): Asked,
) -> Page {
    let sweep = source.client.sweep(&sweep).await?;
    let get = |name: &str| asked.get(name).cloned();

    let unfit = |error: Invalid| Failure(StatusCode::BAD_REQUEST, error.0);
    let exact = TrialFilter {
        arm: get("arm"),
        task: get("task"),
        setting: None,
        verdict: get("verdict").map(|word| word.parse()).transpose().map_err(unfit)?,
        stop: get("stop").map(|word| word.parse()).transpose().map_err(unfit)?,
    };
    let filter = Filter { settings: get("setting").into_iter().collect(), ..Filter::default() };
    let page = source.client.page(&sweep.id.to_string(), (exact, filter), PAGE_SIZE, get("from")).await?;

    let path = format!("/sweeps/{}/trials", sweep.id);
    let from = |token: Option<&str>| {
        let kept = asked
            .iter()
            .filter(|(name, _)| *name != "from")
            .map(|(name, value)| (name.as_str(), Some(value.as_str())));
        address::with(&path, kept.chain([("from", token)]))
    };
    let choice = |name: &str, title: &str, words: &[&str]| {
        html! {
            label {
                (title)
                select name=(name) {
                    option value="" { "any" }
                    @for word in words { option selected[get(name).as_deref() == Some(*word)] { (word) } }
                }
            }
        }
    };

    let content = html! {
        h1 { "Trials" }
        form.filters {
            @for (name, title) in [("arm", "Arm"), ("task", "Task"), ("setting", "Setting")] {
                label { (title) input name=(name) value=[get(name)] size="16"; }
            }
            (choice("verdict", "Verdict", &[Verdict::Passed, Verdict::Failed].map(Verdict::as_str)))
            (choice("stop", "Stop", Stop::WORDS))
            button { "Filter" }
        }
        @if page.rows.is_empty() { p { "No trial matches." } } @else { (list(sweep.id, &page.rows)) }
        p.links {
            @if asked.contains_key("from") { a href=(from(None)) { "First page" } }
            @if let Some(next) = &page.next { a href=(from(Some(next))) rel="next" { "Next page" } }
        }
    };
    let trail = vec![("Sweeps".into(), "/".into()), (sweep.name.clone(), format!("/sweeps/{}", sweep.id))];
    Ok(source.shell("Trials", trail, !sweep.phase.is_over()).around(&content))
}

fn list(sweep: SweepId, rows: &[Row]) -> Markup {
    // A row that was imported has no evidence here, whatever its id.
    let own = |row: &Row| row.trial.as_ref()?.parse().ok().filter(|trial: &TrialId| trial.sweep == sweep);
    let is_audited = rows.iter().any(|row| row.silent_decisions.is_some());

    let mut titles =
        vec!["Task", "Result", "Arm", "Setting", ">Repeat", ">Tests", ">Rounds", ">Cost", "Stop"];
    titles.extend(is_audited.then_some(">Silent decisions"));
    let rows = html! {
        @for row in rows {
            @let task = text::one_line(&row.task);
            tr {
                th scope="row" { @if let Some(trial) = own(row) { a href={ "/trials/" (trial) } { (task) } } @else { (task) } }
                td { (result(row)) }
                td { (text::one_line(&row.arm)) }
                td { (text::one_line(row.setting_name())) }
                td.number { @if let Some(repeat) = row.repeat { (repeat) } }
                td.number { (out_of(row.tests_passed, row.tests_required)) }
                td.number { @if let Some(rounds) = row.rounds { (rounds) } }
                td.number { @if let Some(cost) = row.cost { (cost) } }
                td { (text::one_line(&row.stop_in_words(DETAIL_BYTES).unwrap_or_default())) }
                @if is_audited { td.number { @if let Some(count) = row.silent_decisions { (count) } } }
            }
        }
    };
    table(&titles, rows)
}
