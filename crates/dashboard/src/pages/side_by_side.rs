//! Two trials of one task, side by side.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use loopyard_core::{Evidence, SweepStatus, TestStatus, TrialId, text};
use maud::{Markup, html};

use crate::{
    address::Asked,
    edits::Edits,
    failure::{Failure, Page},
    parts::{
        diff::Changes,
        findings,
        small::{badge, dollars, out_of, result, table, when},
        tests_run::Tests,
        trail,
        turn_list::TurnList,
    },
    shell::Refresh,
    source::Source,
    turns::Turns,
};

/// How many of the tests that came out differently are listed.
const LISTED_TESTS: usize = 200;

struct Side {
    trial: TrialId,
    sweep: SweepStatus,
    evidence: Evidence,
}

pub(crate) async fn page(source: Source, asked: Asked) -> Page {
    let sides =
        [Side::read(&source, asked.required("a")?).await?, Side::read(&source, asked.required("b")?).await?];
    let [task, other] = sides.each_ref().map(|side| &side.evidence.row.task);
    if task != other {
        return Err(Failure(
            StatusCode::BAD_REQUEST,
            format!("These are trials of two tasks, {task} and {other}."),
        ));
    }

    let both = |part: fn(&Side) -> Markup| {
        html! {
            div.sides {
                @for (side, name) in sides.iter().zip(["A", "B"]) {
                    div { p.side-name { (badge(name, None)) " " (text::one_line(&side.evidence.row.arm)) } (part(side)) }
                }
            }
        }
    };
    let content = html! {
        h1 { "Two trials of " (text::one_line(task)) }
        (both(Side::facts))
        h2 { "What changed" }
        (both(Side::changes))
        h2 { "Tests" }
        (differing_tests(&sides))
        (both(|side| Tests::of(side.trial, None, &side.evidence).section(&side.evidence.stages)))
        h2 { "What was said" }
        (both(Side::turns))
    };
    let refresh = Refresh::of(&sides[1].sweep, sides.iter().any(|side| !side.evidence.row.has_ended()));
    Ok(source.visitor.shell("Two trials", trail::to_sweep(&sides[1].sweep), refresh).around(&content))
}

impl Side {
    async fn read(source: &Source, trial: TrialId) -> Result<Self, Failure> {
        let sweep = source.client.sweep(&trial.sweep.to_string()).await?;
        Ok(Self {
            trial,
            sweep,
            evidence: source.client.evidence_with_transcript(&trial.to_string(), None).await?,
        })
    }

    fn facts(&self) -> Markup {
        let Self { trial, sweep, evidence: Evidence { row, .. } } = self;
        html! {
            dl.facts {
                dt { "Trial" } dd { a href={ "/trials/" (trial) } { (trial) } " " (result(row, None)) " " (findings::badges(row)) }
                dt { "Sweep" } dd { a href={ "/sweeps/" (sweep.id) } { (text::one_line(&sweep.name)) } ", " (when(sweep.started_at)) }
                dt { "Setting" } dd { (text::one_line(row.setting_name())) ", repeat " (row.repeat.unwrap_or_default()) }
                dt { "Stop" } dd { (text::one_line(&row.stop_in_words(usize::MAX).unwrap_or_default())) }
                dt { "Tests passed" } dd { (out_of(row.tests_passed, row.tests_required)) }
                dt { "Rounds" } dd { (row.rounds.unwrap_or_default()) }
                dt { "Turns, in all roles" } dd { @if let Some(turns) = row.turns { (turns) } }
                dt { "Cost at list price" } dd { (dollars(row.cost)) }
            }
        }
    }

    fn changes(&self) -> Markup {
        let Self { trial, evidence, .. } = self;
        if evidence.is_pruned {
            return html! { p { "Its schedule has removed its work." } };
        }
        let turns = Turns::of(&evidence.transcript);
        let whole = Some(format!("/trials/{trial}/diff"));
        Changes { trial: *trial, diff: &evidence.diff, edits: &Edits::of(&turns.all), whole }.section()
    }

    fn turns(&self) -> Markup {
        let turns = Turns::of(&self.evidence.transcript);
        TurnList::new(self.trial, &turns).excerpt(&turns.all.iter().collect::<Vec<_>>())
    }

    /// Each test's status, by its stage and id.
    fn statuses(&self) -> BTreeMap<(&str, &str), TestStatus> {
        let stages = self.evidence.stages.iter();
        stages.flat_map(|it| it.run.tests.iter().map(|(id, status)| ((&*it.stage, &**id), *status))).collect()
    }
}

fn differing_tests(sides: &[Side; 2]) -> Markup {
    let [a, b] = sides.each_ref().map(Side::statuses);
    let differing: BTreeSet<_> =
        a.keys().chain(b.keys()).filter(|test| a.get(*test) != b.get(*test)).collect();
    let status = |status: Option<&TestStatus>| {
        badge(status.map_or("not run", |it| it.as_str()), Some(status == Some(&TestStatus::Passed)))
    };

    let rows = html! {
        @for test in differing.iter().take(LISTED_TESTS) {
            tr {
                th scope="row" { (text::one_line(test.1)) }
                td { (status(a.get(*test))) }
                td { (status(b.get(*test))) }
                td { (text::one_line(test.0)) }
            }
        }
    };
    html! {
        p { (text::count(differing.len(), "test")) " came out differently." @if differing.len() > LISTED_TESTS { " These are the first." } }
        @if !differing.is_empty() { (table(&["Test", "A", "B", "Stage"], rows)) }
    }
}
