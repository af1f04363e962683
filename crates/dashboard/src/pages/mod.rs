//! The pages, one a file, and the small parts that several of them have.

mod diff;
pub(crate) mod round;
pub(crate) mod schedules;
pub(crate) mod sweep;
pub(crate) mod sweeps;
mod tests_run;
pub(crate) mod transcript;
pub(crate) mod trial;
pub(crate) mod trials;
pub(crate) mod workers;

use jiff::Timestamp;
use loopyard_core::{Money, Phase, Row, Stop, SweepStatus, text};
use maud::{Markup, html};

/// A badge always has a word, so its colour is never all that tells.
fn badge(word: &str, is_good: Option<bool>) -> Markup {
    html! { span.badge.good[is_good == Some(true)].bad[is_good == Some(false)] { (word) } }
}

fn phase(phase: Phase) -> Markup {
    let is_good = match phase {
        Phase::Running => Some(true),
        Phase::Finished | Phase::Cancelled => None,
        Phase::Paused | Phase::Blocked | Phase::Review | Phase::Interrupted => Some(false),
    };
    badge(phase.as_str(), is_good)
}

fn result(row: &Row) -> Markup {
    let word = match row.success {
        Some(true) => "success",
        Some(false) => "failure",
        None if row.stop == Some(Stop::Dropped) => "dropped",
        None if row.has_ended() => "no verdict",
        None if row.attempts > Some(0) => "begun",
        None => "waiting",
    };
    badge(word, row.success)
}

fn progress(sweep: &SweepStatus) -> Markup {
    let done = sweep.done();
    html! {
        (done) " of " (sweep.trials)
        div.meter aria-hidden="true" { div style={ "width:" (100 * done / sweep.trials.max(1)) "%" } {} }
    }
}

/// What a sweep is waiting on, or what has gone wrong in it.
fn wait_reasons(sweep: &SweepStatus) -> Vec<String> {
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

fn dollars(amount: Option<Money>) -> String {
    amount.map_or("unknown".into(), |amount| amount.to_string())
}

fn out_of(some: Option<u32>, all: Option<u32>) -> String {
    some.zip(all).map(|(some, all)| format!("{some}/{all}")).unwrap_or_default()
}

fn when(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%F %R UTC")) } }
}

/// Some figures, side by side.
fn tiles<const N: usize>(figures: [(&str, Option<Markup>); N]) -> Markup {
    html! {
        dl.tiles {
            @for (name, figure) in figures {
                @if let Some(figure) = figure { div { dt { (name) } dd { (figure) } } }
            }
        }
    }
}

/// A table. A title that starts with `>` is of numbers.
fn table(titles: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll.sheet {
            table {
                thead { tr { @for title in titles { th.number[title.starts_with('>')] scope="col" { (title.trim_start_matches('>')) } } } }
                tbody { (rows) }
            }
        }
    }
}
