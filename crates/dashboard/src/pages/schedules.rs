//! Every schedule, and one schedule's trend.

use axum::extract::State;
use loopyard_core::{Conclusion, Run, ScheduleStatus, text};
use loopyard_report::Trend;
use maud::{Markup, html};

use super::{badge, table};
use crate::{
    address::{self, Asked},
    failure::Page,
    source::Source,
};

/// Three months of nights.
const SHOWN_RUNS: u32 = 90;

pub(crate) async fn page(State(source): State<Source>, Asked(asked): Asked) -> Page {
    let Some(name) = asked.get("name") else {
        return Ok(source
            .shell("Schedules", Vec::new(), true)
            .around(&all(&source.client.schedules().await?)));
    };
    let trail = vec![("Schedules".into(), "/schedules".into())];
    Ok(source.shell(name, trail, true).around(&one(&source.client.schedule(name, SHOWN_RUNS).await?)))
}

fn all(schedules: &[ScheduleStatus]) -> Markup {
    let rows = html! {
        @for status in schedules {
            @let name = status.schedule.name.as_str();
            tr {
                th scope="row" { a href=(address::with("/schedules", [("name", Some(name))])) { (text::one_line(name)) } }
                td { code { (text::one_line(&status.schedule.cron)) } }
                td { @if let Some(slot) = status.next.first() { (Trend(status).time(*slot)) } }
                td { @if let Some(run) = status.runs.first() { (state(run)) } }
                td.number { (Trend(status).spending()) }
            }
        }
    };
    html! {
        h1 { "Schedules" }
        @if schedules.is_empty() {
            p { "There is none yet. To make one: " code { "loopyard schedule add sweep.toml --cron '0 2 * * *'" } }
        } @else {
            (table(&["Schedule", "When", "Next", "Latest run", ">This month"], rows))
        }
    }
}

fn one(status: &ScheduleStatus) -> Markup {
    let trend = Trend(status);
    let rows = html! {
        @for run in &status.runs {
            tr {
                th scope="row" { @if let Some(id) = run.sweep { a href={ "/sweeps/" (id) } { "Run " (run.number) } } @else { "Run " (run.number) } }
                td {
                    (trend.time(run.slot))
                    @if let Some(commit) = &run.commit { div.faint { (format!("{commit:.12}")) } }
                }
                td { (state(run)) }
                td.prose { @for finding in Trend::findings(run) { div { (text::one_line(&finding)) } } }
            }
        }
    };
    html! {
        h1 { (text::one_line(&status.schedule.name)) @if let Some(run) = status.runs.first() { (state(run)) } }
        @if let Some(run) = status.runs.first().filter(|run| run.assessment.as_ref().is_some_and(|it| it.conclusion.is_alarm())) {
            p.notice { (text::one_line(&Trend::findings(run).join(" "))) }
        }
        (trend.settings().to_html(&|_| None))
        (trend.charts().to_html(&|_| None))
        @if !status.runs.is_empty() {
            h2 { "Runs" }
            (table(&["Run", "Slot", "Result", "Findings"], rows))
        }
    }
}

fn state(run: &Run) -> Markup {
    let is_good = match run.assessment.as_ref().map(|it| it.conclusion) {
        Some(Conclusion::Passed) => Some(true),
        conclusion => conclusion.filter(|it| it.is_alarm()).map(|_| false),
    };
    badge(&Trend::state(run), is_good)
}
