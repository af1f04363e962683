//! One trial: how it ended, its rounds, its tests, its audit and all that it changed.

use axum::extract::{Path, State};
use loopyard_core::{Choice, Evidence, Letter, NetworkUse, Regression, Round, Row, TrialId, text};
use loopyard_report::{
    Document, Lead,
    html::{Axis, Line, Lines},
};
use maud::{Markup, html};

use super::{diff, dollars, out_of, result, table, tests_run, tiles};
use crate::{Failure, address, failure::Page, source::Source};

/// How many regressions are listed.
const LISTED_REGRESSIONS: usize = 200;

pub(super) fn id(trial: &str) -> Result<TrialId, Failure> {
    trial.parse().map_err(Failure::not_found)
}

pub(super) fn title(row: &Row) -> String {
    text::one_line(&format!("{} on {}", row.arm, row.task))
}

/// The way to a trial's page, and with `is_below`, through it.
pub(super) async fn trail(
    source: &Source,
    trial: TrialId,
    row: &Row,
    is_below: bool,
) -> Result<Vec<(String, String)>, Failure> {
    let sweep = source.client.sweep(&trial.sweep.to_string()).await?;
    let siblings = Lead { arm: Some(row.arm.clone()), setting: row.setting.clone(), task: None };
    let mut trail = vec![
        ("Sweeps".into(), "/".into()),
        (sweep.name, format!("/sweeps/{}", sweep.id)),
        (row.arm.clone(), address::trials(sweep.id, &siblings)),
    ];
    trail.extend(is_below.then(|| (row.task.clone(), format!("/trials/{trial}"))));
    Ok(trail)
}

pub(crate) async fn page(State(source): State<Source>, Path(trial): Path<String>) -> Page {
    let trial = id(&trial)?;
    let evidence = source.client.evidence(&trial.to_string(), None).await?;
    let Evidence { row, round_results: rounds, .. } = &evidence;

    let (title, is_paid) = (title(row), !row.models.is_empty() && row.verdict.is_some());
    let content = html! {
        h1 { (title) (result(row)) }
        (tiles([
            ("Tests passed", row.tests_passed.map(|_| html! { (out_of(row.tests_passed, row.tests_required)) })),
            ("Rounds", Some(html! { (rounds.len()) })),
            ("Turns", row.turns.map(|turns| html! { (turns) })),
            ("Cost at list price", is_paid.then(|| html! { (dollars(row.cost)) })),
            ("Time", row.duration_seconds.map(|seconds| html! { (format!("{seconds:.1} s")) })),
        ]))
        (facts(trial, row).to_html(&|_| None))
        @if evidence.is_pruned { p.notice { "Its schedule has removed its transcript and its work, and keeps its figures." } }
        p.links {
            a href={ "/trials/" (trial) "/transcript" } { "The whole transcript" }
            a href=(address::trials(trial.sweep, &Lead { task: Some(row.task.clone()), ..Lead::default() })) { "Every trial of this task" }
            @if let Some(origin) = row.reused_from.as_deref().and_then(|it| id(it).ok()) {
                a href={ "/trials/" (origin) } { "The trial whose work it reuses" }
            }
            @if let Some(parent) = row.forked_from.as_deref().and_then(|it| id(it).ok()) {
                a href={ "/trials/" (parent) } { "The trial that it was forked from" }
            }
        }

        @if !rounds.is_empty() {
            h2 { "Rounds" }
            (curve(row, rounds))
            (list(trial, rounds))
        }
        (regressions(trial, &evidence.regressed_tests))
        @if let Some(findings) = &evidence.audit { (loopyard_report::cards(findings, "Audit").to_html(&|_| None)) }
        (tests_run::section(&evidence.stages))
        (diff::section(&evidence.diff))
    };
    let trail = trail(&source, trial, row, false).await?;
    Ok(source.shell(&title, trail, !row.has_ended()).around(&content))
}

fn facts(trial: TrialId, row: &Row) -> Document {
    let answer = |Choice { answer, ideal, .. }: &Choice| {
        format!("{}, and the right one is {ideal}", answer.map_or("none", Letter::as_str))
    };
    let models = row.models.iter().map(|(role, used)| format!("{role} {}", used.model));
    let agent_errors = row.agent_errors.unwrap_or_default();
    let agent_errors = [
        (agent_errors.cut_replies, "cut replies"),
        (agent_errors.malformed_calls, "malformed calls"),
        (agent_errors.timeouts, "timeouts"),
    ];

    let [network, reached, refused] = NetworkUse::facts(row.network.as_ref());

    let mut document = Document::default();
    document.facts([
        ("Trial", format!("{trial}, in {}, repeat {}", row.setting_name(), row.repeat.unwrap_or_default())),
        ("Stop", row.stop_in_words(usize::MAX).unwrap_or_default()),
        (
            "Answer",
            row.contract_choice.as_ref().filter(|_| row.verdict.is_some()).map(answer).unwrap_or_default(),
        ),
        ("Models", models.collect::<Vec<_>>().join(", ")),
        (
            "Billed",
            if row.models.is_empty() && row.measured_by.is_none() && row.judged_by.is_none() {
                String::new()
            } else {
                dollars(row.billed)
            },
        ),
        (
            "Mishaps",
            agent_errors
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{what}: {count}"))
                .collect::<Vec<_>>()
                .join(", "),
        ),
        ("Tampered", row.tampered.join(", ")),
        ("Exceptions", row.exceptions.join(", ")),
        ("Judged by", row.judged_by.as_ref().map(|used| used.model.clone()).unwrap_or_default()),
        ("Data set", row.dataset.clone().unwrap_or_default()),
        network,
        reached,
        refused,
    ]);
    document
}

/// The tests that pass after each round, where more than one round was tested.
fn curve(row: &Row, rounds: &[Round]) -> Markup {
    let tested: Vec<_> = rounds.iter().filter_map(|round| Some((round, round.tests_passed?))).collect();
    let start = row.initial_passed.map(|passed| (0.0, f64::from(passed)));
    let points = tested.iter().map(|(round, passed)| (f64::from(round.number), f64::from(*passed)));
    let points: Vec<_> = start.into_iter().chain(points).collect();
    if points.len() < 3 {
        return html! {};
    }

    let marks = (usize::from(start.is_some())..).zip(&tested).filter_map(|(index, (round, _))| {
        let shift = round.shift.as_ref().filter(|shift| shift.newly_broken > 0 || shift.rolled_back)?;
        Some((index, format!("Round {}: {}", round.number, shift.in_words())))
    });
    let chart = Lines {
        caption: "The required tests that pass after each round. A cross marks a regression.".into(),
        x: Axis::count("Round", points.iter().map(|point| point.0)),
        y: Axis::count(
            "Tests that pass",
            rounds.iter().filter_map(|round| round.tests_required).map(f64::from),
        ),
        lines: vec![Line { label: row.arm.clone(), marks: marks.collect(), points, lead: None }],
    };
    chart.draw(&|_| None)
}

fn list(trial: TrialId, rounds: &[Round]) -> Markup {
    let has_shifts = rounds.iter().any(|round| round.shift.is_some());
    let mut titles = vec!["Round", "Stage", "Action", ">Turns", ">Cost", ">Tests"];
    titles.extend(has_shifts.then_some("Change").into_iter().chain(["Note"]));

    let rows = html! {
        @for round in rounds {
            tr {
                th scope="row" { a href={ "/trials/" (trial) "/rounds/" (round.number) } { "Round " (round.number) } }
                td { (text::one_line(&round.stage)) }
                td { (text::one_line(&round.action)) }
                td.number { (round.turns) }
                td.number { (dollars(round.cost)) }
                td.number { (out_of(round.tests_passed, round.tests_required)) }
                @if has_shifts { td { @if let Some(shift) = &round.shift { (shift.in_words()) } } }
                td.prose { (text::one_line(&round.note)) }
            }
        }
    };
    table(&titles, rows)
}

fn regressions(trial: TrialId, all: &[Regression]) -> Markup {
    let rows = html! {
        @for Regression { test, round, fixed_in } in all.iter().take(LISTED_REGRESSIONS) {
            tr {
                th scope="row" { (test.as_deref().map_or("All: the tests could not be run".into(), text::one_line)) }
                td { a href={ "/trials/" (trial) "/rounds/" (round) } { "Round " (round) } }
                td { @match (test, fixed_in) { (None, _) => "The edit was undone", (_, Some(round)) => { "Round " (round) }, _ => "Never" } }
            }
        }
    };
    html! {
        @if !all.is_empty() {
            h2 { (text::count(all.len(), "regression")) }
            (table(&["Test", "Broke in", "Fixed"], rows))
            @if all.len() > LISTED_REGRESSIONS { p.legend { code { "loopyard show " (trial) " --regressions" } " lists them all." } }
        }
    }
}
