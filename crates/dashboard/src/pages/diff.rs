//! A diff, with a part for each file. A line keeps its sign, so its colour is never all that tells.

use loopyard_core::text;
use maud::{Markup, html};

/// How many lines are shown. A browser slows with more, and `show --diff` has them all.
const MAX_LINES: usize = 10_000;

/// How much of one line is shown, in bytes.
const LINE_BYTES: usize = 2000;

pub(super) fn section(diff: &str) -> Markup {
    let lines: Vec<_> = diff.lines().take(MAX_LINES).collect();
    // A line that was removed may begin as a file's heading does, but the next then cannot.
    let is_heading = |at: usize| {
        let names = |at: usize, sign: &str, side: &str| {
            lines
                .get(at)
                .and_then(|line| line.strip_prefix(sign))
                .is_some_and(|name| name.starts_with(side) || name == "/dev/null")
        };
        names(at, "--- ", "a/") && names(at + 1, "+++ ", "b/")
    };
    let starts: Vec<_> = (0..lines.len()).filter(|at| is_heading(*at)).chain([lines.len()]).collect();

    html! {
        h2 #diff { "What changed" }
        @if lines.is_empty() { p { "Nothing." } }
        @for part in starts.windows(2) { (file(&lines[part[0]..part[1]])) }
        @if diff.lines().nth(MAX_LINES).is_some() { p.legend { "There is more, which " code { "loopyard show --diff" } " prints." } }
    }
}

fn file(lines: &[&str]) -> Markup {
    let [old, new, body @ ..] = lines else { return html! {} };
    let (name, fate) = match (old.strip_prefix("--- a/"), new.strip_prefix("+++ b/")) {
        (None, name) => (name, "new, "),
        (name, None) => (name, "deleted, "),
        (_, name) => (name, ""),
    };
    let count = |sign| body.iter().filter(|line| line.starts_with(sign)).count();

    html! {
        details open {
            summary { (text::one_line(name.unwrap_or_default())) " " span.faint { (fate) "+" (count('+')) " −" (count('-')) } }
            pre.diff {
                @for line in body {
                    span.added[line.starts_with('+')].removed[line.starts_with('-')].hunk[line.starts_with("@@")] {
                        (text::printable(&text::shorten(line, LINE_BYTES)))
                    }
                }
            }
        }
    }
}
