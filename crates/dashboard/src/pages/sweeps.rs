//! Every sweep, with its progress, its spending and what it is waiting on. Two can be picked for a comparison.

use jiff::{civil::Date, tz::TimeZone};
use loopyard_core::{SweepStatus, text};
use maud::{Markup, html};

use crate::{
    address::Asked,
    failure::Page,
    parts::{
        forms::{self, Pager},
        small::{labels, phase, progress, table, wait_reasons, when},
    },
    shell::Refresh,
    source::Source,
};

const PAGE_SIZE: usize = 100;

/// How much of a wait reason the list shows, in bytes. The sweep's page has it all.
const WAIT_REASON_BYTES: usize = 160;

pub(crate) async fn page(source: Source, asked: Asked) -> Page {
    let days = asked.parsed("since")?.unwrap_or(Date::MIN)..=asked.parsed("until")?.unwrap_or(Date::MAX);
    let all = source.client.list().await?;
    let is_wanted = |sweep: &&SweepStatus| {
        days.contains(&TimeZone::UTC.to_datetime(sweep.started_at).date())
            && matches(sweep, asked.text("search"))
    };
    let found: Vec<_> = all.iter().filter(is_wanted).collect();
    let pager =
        Pager { from: asked.parsed("from")?.unwrap_or_default(), size: PAGE_SIZE, total: found.len() };

    let fields = html! {
        (forms::field(&asked, "search", "Name, id or label", "search"))
        (forms::field(&asked, "since", "Started from", "date"))
        (forms::field(&asked, "until", "To", "date"))
    };
    let content = html! {
        h1 { "Sweeps" }
        @if all.is_empty() {
            p { "There is none yet. To make one: " code { "loopyard init demo && loopyard run demo/sweep.toml" } }
        } @else {
            (forms::filters("Search", fields))
            (pager.links(&asked, "sweep"))
            @if !found.is_empty() { (list(pager.cut(&found))) }
        }
    };
    Ok(source.visitor.shell("Sweeps", Vec::new(), Refresh::Often).around(&content))
}

/// Whether each of some words is in its name, its id or a label, in any case.
fn matches(sweep: &SweepStatus, words: &str) -> bool {
    let labels: String = sweep.labels.iter().map(|(key, value)| format!(" {key}={value}")).collect();
    let known = format!("{} {}{labels}", sweep.name, sweep.id).to_lowercase();
    words.to_lowercase().split_whitespace().all(|word| known.contains(word))
}

fn list(sweeps: &[&SweepStatus]) -> Markup {
    let rows = html! {
        @for sweep in sweeps {
            tr data-key=(sweep.id) {
                th scope="row" {
                    a href={ "/sweeps/" (sweep.id) } { (text::one_line(&sweep.name)) }
                    div.faint { (sweep.id) " " (labels(sweep)) }
                }
                @for side in ["before", "after"] {
                    td { input type="radio" name=(side) value=(sweep.id) required aria-label={ "Compare as " (side) }; }
                }
                td { (phase(sweep.phase)) }
                td { (progress(sweep)) }
                td.number { (sweep.running) }
                td.number { (sweep.spending()) }
                td { (when(sweep.started_at)) }
                td.prose { (text::shorten(&wait_reasons(sweep).join(" "), WAIT_REASON_BYTES)) }
            }
        }
    };
    let titles =
        ["Sweep", "Before", "After", "Phase", "Trials done", ">Running", ">Spent", "Started", "Waiting on"];
    html! {
        form action="/compare" {
            p { button { "Compare" } " " span.faint { "Pick one sweep as Before, and one as After." } }
            (table(&titles, rows))
        }
    }
}
