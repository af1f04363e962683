//! One trial: how it ended, its rounds, its tests, its audit and all that it changed.

use axum::extract::Path;
use loopyard_core::{
    Arm, Choice, Evidence, Letter, NetworkUse, Regression, Round, Row, TrialId, TrialPhase, text,
};
use loopyard_report::{
    Document,
    html::{Axis, Line, Lines},
};
use maud::{Markup, html};

use crate::{
    address::{self, Asked},
    edits::Edits,
    failure::{Failure, Page},
    parts::{
        activity,
        diff::Changes,
        findings,
        small::{dollars, out_of, result, table, tiles},
        tests_run::Tests,
        trail,
    },
    shell::Refresh,
    source::Source,
    turns::Turns,
};

/// How many regressions are listed.
const LISTED_REGRESSIONS: usize = 200;

pub(crate) async fn page(source: Source, Path(trial): Path<String>) -> Page {
    let trial = trail::trial_id(&trial)?;
    let sweep = source.client.sweep(&trial.sweep.to_string()).await?;
    let (_, doing) = source.activity(trial).await?;
    let evidence = source.client.evidence_with_transcript(&trial.to_string(), None).await?;
    let Evidence { row, round_results: rounds, .. } = &evidence;

    let doing = doing.filter(|_| !row.has_ended());
    let phase = doing.as_ref().map(|doing| doing.phase);
    let turns = Turns::of(&evidence.transcript);
    let edits = Edits::of(&turns.all);
    let review = match phase {
        Some(TrialPhase::Review) => activity::review(&source, trial, &edits).await?,
        _ => html! {},
    };

    let title = trail::trial_title(row);
    let content = html! {
        h1 { (title) (result(row, phase)) }
        @if let Some(doing) = &doing { (activity::waits(doing)) }
        (figures(row, rounds))
        (facts(trial, row).to_html(&|_| None))
        @if evidence.is_pruned { p.notice { "Its schedule has removed its transcript and its work, and keeps its figures." } }
        (links(trial, row))
        (findings::section(trial, row, &source.visitor))
        (review)
        @if let Some(doing) = &doing { (activity::latest_turns(trial, doing, &turns)) }

        @if !rounds.is_empty() {
            h2 { "Rounds" }
            (curve(row, rounds))
            (list(trial, rounds))
        }
        (regressions(trial, &evidence.regressed_tests))
        @if let Some(findings) = &evidence.audit { (loopyard_report::cards(findings, "Audit").to_html(&|_| None)) }
        @if !evidence.stages.is_empty() {
            h2 { "Tests" }
            (Tests::of(trial, None, &evidence).section(&evidence.stages))
        }
        @if !evidence.is_pruned { (changes(trial, &evidence, &edits)) }
        @if !evidence.outputs.is_empty() { h2 { "Output" } }
        @for output in &evidence.outputs {
            details { summary { (text::one_line(&output.program)) } pre { (output.text) } }
        }
    };
    let refresh = Refresh::of(&sweep, !row.has_ended());
    Ok(source.visitor.shell(&title, trail::to_arm(&sweep, row), refresh).around(&content))
}

/// What a trial or one of its rounds changed, as plain text.
pub(crate) async fn whole_diff(
    source: Source,
    Path(trial): Path<String>,
    asked: Asked,
) -> Result<String, Failure> {
    Ok(source.client.diff(&trail::trial_id(&trial)?.to_string(), asked.parsed("round")?).await?)
}

fn figures(row: &Row, rounds: &[Round]) -> Markup {
    let is_paid = !row.models.is_empty() && row.verdict.is_some();
    let agents = row.models.get(Arm::AGENT).filter(|_| row.turns.is_some()).map(|used| used.turns);
    tiles([
        ("Tests passed", row.tests_passed.map(|_| html! { (out_of(row.tests_passed, row.tests_required)) })),
        ("Rounds", Some(html! { (rounds.len()) })),
        ("Agent's turns", agents.map(|turns| html! { (turns) })),
        ("Turns, in all roles", row.turns.filter(|_| row.turns != agents).map(|turns| html! { (turns) })),
        ("Cost at list price", is_paid.then(|| html! { (dollars(row.cost)) })),
        ("Time", row.duration_seconds.map(|seconds| html! { (format!("{seconds:.1} s")) })),
    ])
}

fn links(trial: TrialId, row: &Row) -> Markup {
    let (path, id) = (format!("/sweeps/{}/trials", trial.sweep), trial.to_string());
    let others = address::with(&path, [("task", Some(row.task.as_str())), ("beside", Some(id.as_str()))]);
    let parsed = |trial: &Option<String>| trial.as_deref().and_then(|it| it.parse::<TrialId>().ok());
    html! {
        p.links {
            a href={ "/trials/" (trial) "/transcript" } { "The whole transcript" }
            a href=(others) { "Compare with another trial of this task" }
            @if let Some(origin) = parsed(&row.reused_from) { a href={ "/trials/" (origin) } { "The trial whose work it reuses" } }
            @if let Some(parent) = parsed(&row.forked_from) { a href={ "/trials/" (parent) } { "The trial that it was forked from" } }
        }
    }
}

fn changes(trial: TrialId, Evidence { row, diff, .. }: &Evidence, edits: &Edits) -> Markup {
    let whole = Some(format!("/trials/{trial}/diff"));
    html! {
        h2 #diff { "What changed" }
        @if !row.has_ended() {
            p.legend {
                @if diff.is_empty() { "Not stored yet. " } @else { "This is the work at its last checkpoint. " }
                "Work is stored after each round, and at intervals within one."
            }
        }
        @if row.has_ended() || !diff.is_empty() { (Changes { trial, diff, edits, whole }.section()) }
    }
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
            "Agent's errors",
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
    let mut titles = vec!["Round", "Stage", "Action", ">Agent's turns", ">Cost", ">Tests"];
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
