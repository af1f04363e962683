//! Every schedule, and one schedule's trend.

use loopyard_core::{ScheduleStatus, text};
use loopyard_report::Trend;
use maud::{Markup, html};

use crate::{
    address::{self, Asked},
    failure::Page,
    parts::{
        flips,
        small::{run_state, table},
    },
    shell::Refresh,
    source::Source,
};

/// Three months of nights.
const SHOWN_RUNS: u32 = 90;

pub(crate) async fn page(source: Source, asked: Asked) -> Page {
    let Some(name) = asked.get("name") else {
        let content = all(&source.client.schedules().await?);
        return Ok(source.visitor.shell("Schedules", Vec::new(), Refresh::Often).around(&content));
    };
    let status = source.client.schedule(name, SHOWN_RUNS).await?;
    let alarm = match status.runs.first() {
        Some(run) if run.assessment.as_ref().is_some_and(|it| it.conclusion.is_alarm()) => {
            flips::findings(&source.client, run).await?
        }
        _ => html! {},
    };
    let trail = vec![("Schedules".into(), "/schedules".into())];
    Ok(source.visitor.shell(name, trail, Refresh::Often).around(&one(&status, alarm)))
}

fn all(schedules: &[ScheduleStatus]) -> Markup {
    let rows = html! {
        @for status in schedules {
            @let name = status.schedule.name.as_str();
            tr {
                th scope="row" { a href=(address::with("/schedules", [("name", Some(name))])) { (text::one_line(name)) } }
                td { code { (text::one_line(&status.schedule.cron)) } }
                td { @if let Some(slot) = status.next.first() { (Trend(status).time(*slot)) } }
                td { @if let Some(run) = status.runs.first() { (run_state(run)) } }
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

fn one(status: &ScheduleStatus, alarm: Markup) -> Markup {
    let trend = Trend(status);
    let rows = html! {
        @for run in &status.runs {
            tr {
                th scope="row" { @if let Some(id) = run.sweep { a href={ "/sweeps/" (id) } { "Run " (run.number) } } @else { "Run " (run.number) } }
                td {
                    (trend.time(run.slot))
                    @if let Some(commit) = &run.commit { div.faint { (format!("{commit:.12}")) } }
                }
                td { (run_state(run)) }
                td.prose {
                    @for finding in Trend::findings(run) { div { (text::one_line(&finding)) } }
                    @let arms = run.assessment.iter().flat_map(|it| &it.arms);
                    @let flips: usize = arms.map(|arm| arm.lost.len() + arm.gained.len()).sum();
                    @if let Some(id) = run.sweep.filter(|_| flips > 0) {
                        a href={ "/sweeps/" (id) "#flips" } { "The trials of " (text::count(flips, "flipped task")) }
                    }
                }
            }
        }
    };
    html! {
        h1 { (text::one_line(&status.schedule.name)) @if let Some(run) = status.runs.first() { (run_state(run)) } }
        (alarm)
        (trend.settings().to_html(&|_| None))
        (trend.charts().to_html(&|_| None))
        @if !status.runs.is_empty() {
            h2 { "Runs" }
            (table(&["Run", "Slot", "Result", "Findings"], rows))
        }
    }
}
