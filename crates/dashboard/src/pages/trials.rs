//! The trials behind a figure: searched, sorted and counted, a page at a time.

use axum::extract::Path;
use loopyard_api::Listed;
use loopyard_core::{Cause, Filter, Stop, SweepId, TrialId, TrialOrder, TrialResult, TrialWindow, text};
use maud::{Markup, html};

use crate::{
    address::{self, ANY_FLAG, Asked},
    failure::Page,
    parts::{
        findings,
        forms::{self, Pager},
        small::{out_of, result},
        trail,
    },
    shell::Refresh,
    source::Source,
};

const PAGE_SIZE: u32 = 100;

/// How much of a stop's particulars the list shows, in bytes.
const DETAIL_BYTES: usize = 80;

pub(crate) async fn page(source: Source, Path(sweep): Path<String>, asked: Asked) -> Page {
    let sweep = source.client.sweep(&sweep).await?;
    let from: usize = asked.parsed("from")?.unwrap_or_default();
    let window = TrialWindow {
        arm_text: asked.text("arm").into(),
        task_text: asked.text("task").into(),
        result: asked.parsed("result")?,
        stop_detail: asked.parsed("detail")?,
        order: asked.parsed("sort")?,
        is_descending: asked.get("descending").is_some(),
        offset: from as u64,
    };
    let flag = asked.get("flag").map(|flag| if flag == ANY_FLAG { "" } else { flag });
    let filter = Filter {
        settings: asked.parsed("setting")?.into_iter().collect(),
        causes: asked.parsed("cause")?.into_iter().collect(),
        flags: flag.map(String::from).into_iter().collect(),
        ..Filter::default()
    };
    let beside = asked.parsed("beside")?;

    let id = sweep.id.to_string();
    let listed = source.client.browse(&id, filter, asked.parsed("stop")?, window, PAGE_SIZE).await?;
    let pager = Pager { from, size: PAGE_SIZE as usize, total: listed.total as usize };

    let content = html! {
        h1 { "Trials" }
        (filters(&asked))
        (pager.links(&asked, "trial"))
        @if listed.rows.is_empty() { p { "No trial matches." } } @else { (list(sweep.id, &listed, &asked, beside)) }
        @if pager.total > pager.size { (pager.links(&asked, "trial")) }
    };
    let refresh = Refresh::of(&sweep, !sweep.phase.is_over());
    Ok(source.visitor.shell("Trials", trail::to_sweep(&sweep), refresh).around(&content))
}

fn filters(asked: &Asked) -> Markup {
    let fields = html! {
        (forms::field(asked, "arm", "Arm", "search"))
        (forms::field(asked, "task", "Task", "search"))
        (forms::choice(asked, "setting", "Setting", loopyard_core::Setting::WORDS))
        (forms::choice(asked, "result", "Result", TrialResult::WORDS))
        (forms::choice(asked, "stop", "Stop", Stop::WORDS))
        @if asked.get("detail").is_some() { (forms::choice(asked, "detail", "Limit", &[])) }
        (forms::choice(asked, "cause", "Cause", Cause::WORDS))
        (forms::choice(asked, "flag", "Flag", &[ANY_FLAG]))
        (forms::kept(asked, &["sort", "descending", "beside"]))
    };
    forms::filters("Filter", fields)
}

/// A column's title, which sorts by that column, and then the other way.
fn heading(asked: &Asked, title: &str, order: TrialOrder) -> Markup {
    let is_number = !matches!(order, TrialOrder::Task | TrialOrder::Arm | TrialOrder::Result);
    let (direction, arrow) = match (asked.get("sort") == Some(order.as_str()), asked.get("descending")) {
        (false, _) => (None, ""),
        (true, None) => (Some("ascending"), " ↑"),
        (true, Some(_)) => (Some("descending"), " ↓"),
    };
    let descending = (direction == Some("ascending")).then_some("yes");
    let sorted = asked.changed(&[("sort", Some(order.as_str())), ("descending", descending), ("from", None)]);
    html! { th.number[is_number] scope="col" aria-sort=[direction] { a href=(sorted) { (title) } (arrow) } }
}

/// `beside` is a trial that each of the others can be put side by side with.
fn list(
    sweep: SweepId,
    Listed { rows, phases, .. }: &Listed,
    asked: &Asked,
    beside: Option<TrialId>,
) -> Markup {
    let has_findings = rows.iter().any(|row| !row.flags.is_empty() || !row.causes.is_empty());
    let is_audited = rows.iter().any(|row| row.silent_decisions.is_some());
    html! {
        div.scroll.sheet { table {
            thead { tr {
                (heading(asked, "Task", TrialOrder::Task))
                (heading(asked, "Result", TrialOrder::Result))
                @if beside.is_some() { th scope="col" { "Compare" } }
                (heading(asked, "Arm", TrialOrder::Arm))
                @if has_findings { th scope="col" { "Flags and causes" } }
                th scope="col" { "Setting" }
                th.number scope="col" { "Repeat" }
                (heading(asked, "Tests", TrialOrder::Tests))
                (heading(asked, "Rounds", TrialOrder::Rounds))
                (heading(asked, "Turns, in all roles", TrialOrder::Turns))
                (heading(asked, "Cost", TrialOrder::Cost))
                th scope="col" { "Stop" }
                @if is_audited { th.number scope="col" { "Silent decisions" } }
            } }
            tbody { @for row in rows {
                @let (task, own) = (text::one_line(&row.task), address::own_trial(sweep, row));
                tr data-key=[own] {
                    th scope="row" { @if let Some(trial) = own { a href={ "/trials/" (trial) } { (task) } } @else { (task) } }
                    td { (result(row, row.trial.as_ref().and_then(|id| phases.get(id)).copied())) }
                    @if let Some(first) = beside {
                        td { @if let Some(trial) = own.filter(|it| *it != first) { a href=(address::side_by_side(first, trial)) { "Side by side" } } }
                    }
                    td { (text::one_line(&row.arm)) }
                    @if has_findings { td.prose { (findings::badges(row)) } }
                    td { (text::one_line(row.setting_name())) }
                    td.number { @if let Some(repeat) = row.repeat { (repeat) } }
                    td.number { (out_of(row.tests_passed, row.tests_required)) }
                    td.number { @if let Some(rounds) = row.rounds { (rounds) } }
                    td.number { @if let Some(turns) = row.turns { (turns) } }
                    td.number { @if let Some(cost) = row.cost { (cost) } }
                    td { (text::one_line(&row.stop_in_words(DETAIL_BYTES).unwrap_or_default())) }
                    @if is_audited { td.number { @if let Some(count) = row.silent_decisions { (count) } } }
                }
            } }
        } }
    }
}
