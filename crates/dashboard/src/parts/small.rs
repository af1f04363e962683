//! Badges, figures, tables and text, which most pages have.

use std::sync::LazyLock;

use jiff::Timestamp;
use loopyard_core::{Conclusion, Money, Phase, Row, Run, Stop, SweepStatus, TrialPhase, text};
use loopyard_report::Trend;
use maud::{Markup, html};
use regex::Regex;

use crate::address;

/// How much of one message or log is shown, in bytes.
const MESSAGE_BYTES: usize = 40_000;

/// What sets a terminal's colours, or clears the rest of its line. No word is lost with it.
static COLOUR_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*[mK]").expect("it is valid"));

/// What a model or a program wrote, without its colour codes, and with any other control character spelt out.
pub(crate) fn words(written: &str) -> String {
    let plain = COLOUR_CODE.replace_all(written.trim_end(), "").replace("\r\n", "\n");
    text::printable(&text::abridge(&plain, MESSAGE_BYTES))
}

/// The start of the same, on one line.
pub(crate) fn gist(written: &str, bytes: usize) -> String {
    let start = &written[..written.floor_char_boundary(4 * bytes)];
    text::shorten(&text::single_spaced(&words(start)), bytes)
}

/// A badge always has a word, so its colour is never all that tells.
pub(crate) fn badge(word: &str, is_good: Option<bool>) -> Markup {
    html! { span.badge.good[is_good == Some(true)].bad[is_good == Some(false)] { (word) } }
}

pub(crate) fn phase(phase: Phase) -> Markup {
    let is_good = match phase {
        Phase::Running => Some(true),
        Phase::Finished | Phase::Cancelled => None,
        Phase::Paused | Phase::Blocked | Phase::Review | Phase::Interrupted => Some(false),
    };
    badge(phase.as_str(), is_good)
}

/// `phase` is where the trial stands, if it has not ended.
pub(crate) fn result(row: &Row, phase: Option<TrialPhase>) -> Markup {
    match (row.success, phase) {
        (Some(success), _) => badge(row.result().as_str(), Some(success)),
        (None, _) if row.stop == Some(Stop::Dropped) => badge("dropped", None),
        (None, Some(phase @ (TrialPhase::Waiting | TrialPhase::Running))) => badge(phase.as_str(), None),
        (None, Some(phase)) => badge(phase.as_str(), Some(false)),
        (None, None) => badge(row.result().as_str(), None),
    }
}

pub(crate) fn run_state(run: &Run) -> Markup {
    let is_good = match run.assessment.as_ref().map(|it| it.conclusion) {
        Some(Conclusion::Passed) => Some(true),
        conclusion => conclusion.filter(|it| it.is_alarm()).map(|_| false),
    };
    badge(&Trend::state(run), is_good)
}

pub(crate) fn progress(sweep: &SweepStatus) -> Markup {
    // A trial that was cancelled is over, but was not done.
    let is_cancelled = sweep.phase == Phase::Cancelled;
    let done = if is_cancelled { sweep.graded } else { sweep.done() };
    html! {
        (done) " of " (sweep.trials) @if is_cancelled { " graded" }
        div.meter aria-hidden="true" { div style={ "width:" (100 * done / sweep.trials.max(1)) "%" } {} }
    }
}

/// What a sweep is waiting on, or what has gone wrong in it.
pub(crate) fn wait_reasons(sweep: &SweepStatus) -> Vec<String> {
    let review = (sweep.in_review > 0)
        .then(|| format!("A person's review of {}.", text::count(sweep.in_review, "trial")));
    let nobody = (sweep.phase == Phase::Interrupted)
        .then(|| "Nothing is running it. `loopyard resume` goes on.".to_owned());
    let setup = (sweep.preparing > 0).then(|| format!("Preparing {}.", text::count(sweep.preparing, "task")));
    sweep
        .notices
        .iter()
        .map(|notice| text::one_line(notice))
        .chain(review)
        .chain(nobody)
        .chain(setup)
        .collect()
}

pub(crate) fn dollars(amount: Option<Money>) -> String {
    amount.map_or("unknown".into(), |amount| amount.to_string())
}

pub(crate) fn out_of(some: Option<u32>, all: Option<u32>) -> String {
    some.zip(all).map(|(some, all)| format!("{some}/{all}")).unwrap_or_default()
}

pub(crate) fn when(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%F %R UTC")) } }
}

/// Some figures, side by side.
pub(crate) fn tiles<const N: usize>(figures: [(&str, Option<Markup>); N]) -> Markup {
    html! {
        dl.tiles {
            @for (name, figure) in figures {
                @if let Some(figure) = figure { div { dt { (name) } dd { (figure) } } }
            }
        }
    }
}

/// A table. A title that starts with `>` is of numbers.
pub(crate) fn table(titles: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll.sheet {
            table {
                thead { tr { @for title in titles { th.number[title.starts_with('>')] scope="col" { (title.trim_start_matches('>')) } } } }
                tbody { (rows) }
            }
        }
    }
}

/// A sweep's labels, each of which leads to the sweeps that have it.
pub(crate) fn labels(sweep: &SweepStatus) -> Markup {
    html! {
        @for (key, value) in &sweep.labels {
            @let label = format!("{key}={value}");
            a.label-link href=(address::with("/", [("search", Some(label.as_str()))])) { (text::one_line(&label)) } " "
        }
    }
}
