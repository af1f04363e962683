//! A diff, with a part for each file. A line keeps its sign, so its colour is never all that tells.

use std::collections::BTreeSet;

use loopyard_core::{TrialId, text};
use maud::{Markup, html};

use crate::{
    address,
    edits::{Edits, Touches},
};

/// How many lines are shown, in all and of one file. A browser slows with more.
const MAX_LINES: usize = 10_000;
const MAX_FILE_LINES: usize = 3000;

/// A file with more lines than this starts folded.
const UNFOLDED_LINES: usize = 300;

/// How much of one line is shown, in bytes.
const LINE_BYTES: usize = 2000;

/// What a trial or one of its rounds changed, and the turns that did it.
pub(crate) struct Changes<'a> {
    pub(crate) trial: TrialId,
    pub(crate) diff: &'a str,
    pub(crate) edits: &'a Edits,
    /// The address of the same diff as plain text, if it has one.
    pub(crate) whole: Option<String>,
}

impl Changes<'_> {
    pub(crate) fn section(&self) -> Markup {
        let lines: Vec<_> = self.diff.lines().collect();
        let files = files(&lines);
        let [added, removed] =
            ['+', '-'].map(|sign| files.iter().map(|file| count(file, sign)).sum::<usize>());

        html! {
            @if files.is_empty() { p { "Nothing." } } @else {
                p.links {
                    span.faint { (text::count(files.len(), "file")) ", +" (added) " −" (removed) }
                    @if let Some(whole) = &self.whole { a href=(whole) { "As plain text" } }
                }
            }
            @for (file, shown) in files.iter().zip(shares(&files)) { (self.file(file, shown)) }
        }
    }

    fn file(&self, lines: &[&str], shown: usize) -> Markup {
        let [old, new, body @ ..] = lines else { return html! {} };
        let (name, fate) = match (old.strip_prefix("--- a/"), new.strip_prefix("+++ b/")) {
            (None, name) => (name, "new, "),
            (name, None) => (name, "deleted, "),
            (_, name) => (name, ""),
        };
        let name = name.unwrap_or_default();

        html! {
            details.file data-key=(text::one_line(name)) open[shown == body.len() && shown <= UNFOLDED_LINES] {
                summary {
                    (text::one_line(name)) " " span.faint { (fate) "+" (count(lines, '+')) " −" (count(lines, '-')) }
                    (self.turns(self.edits.of_file(name)))
                }
                pre.diff {
                    @for line in &body[..shown] {
                        span.added[line.starts_with('+')].removed[line.starts_with('-')].hunk[line.starts_with("@@")] {
                            (text::printable(&text::shorten(line, LINE_BYTES)))
                        }
                    }
                }
                @if shown < body.len() {
                    p.legend {
                        (text::count(body.len() - shown, "more line")) " in "
                        @if let Some(whole) = &self.whole { a href=(whole) { "the diff as plain text" } } @else { code { "loopyard review " (self.trial) } }
                        "."
                    }
                }
            }
        }
    }

    fn turns(&self, Touches { edits, mentions }: Touches) -> Markup {
        let links = |title: &str, turns: &BTreeSet<u32>| {
            html! {
                " " span.faint.edits {
                    (title)
                    @for (place, turn) in turns.iter().enumerate() {
                        @if place > 0 { "," }
                        " " a href=(address::turn(self.trial, *turn)) { @if place == 0 { "turn " } (turn) }
                    }
                }
            }
        };
        html! {
            @if !edits.is_empty() { (links("Edited in", &edits)) } @else if !mentions.is_empty() { (links("Named in", &mentions)) }
        }
    }
}

/// Each file's lines, with the two of its heading first.
fn files<'a>(lines: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let (mut starts, mut at) = (Vec::new(), 0_usize);
    while let Some(line) = lines.get(at) {
        at += 1;
        if line.starts_with("--- ") && lines.get(at).is_some_and(|next| next.starts_with("+++ ")) {
            starts.push(at - 1);
        } else if let Some(mut left) = hunk_size(line) {
            // A hunk's lines are skipped by their count, since they may look like a heading.
            while let Some(line) = lines.get(at).filter(|_| left > 0) {
                let sides = match line.as_bytes().first() {
                    Some(b' ') => 2,
                    Some(b'+' | b'-') => 1,
                    _ => 0,
                };
                (left, at) = (left.saturating_sub(sides), at + 1);
            }
        }
    }
    starts.push(lines.len());
    starts.windows(2).map(|part| &lines[part[0]..part[1]]).collect()
}

/// The lines that a hunk with this heading has on its two sides together.
fn hunk_size(line: &str) -> Option<usize> {
    let (ranges, _) = line.strip_prefix("@@ ")?.split_once(" @@")?;
    ranges
        .split(' ')
        .map(|range| range.split_once(',').map_or(Some(1), |(_, size)| size.parse::<usize>().ok()))
        .sum()
}

fn count(file: &[&str], sign: char) -> usize {
    file.iter().skip(2).filter(|line| line.starts_with(sign)).count()
}

/// How many lines of each file are shown. The shortest are served first, so that a lock file hides no real edit.
fn shares(files: &[&[&str]]) -> Vec<usize> {
    let mut order: Vec<_> = (0..files.len()).collect();
    order.sort_by_key(|index| files[*index].len());

    let (mut shares, mut left) = (vec![0; files.len()], MAX_LINES);
    for index in order {
        shares[index] = files[index].len().saturating_sub(2).min(MAX_FILE_LINES).min(left);
        left -= shares[index];
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_a_heading_stay_in_their_file() {
        let diff = "--- a/one\n+++ b/one\n@@ -1,2 +1,2 @@\n same\n--- a/two\n+++ b/two\n\
                    --- /dev/null\n+++ b/three\n@@ -0,0 +1 @@\n+new\n";
        let lines: Vec<_> = diff.lines().collect();

        let counted: Vec<_> =
            files(&lines).iter().map(|it| (it[1], count(it, '+'), count(it, '-'))).collect();

        assert_eq!(counted, [("+++ b/one", 1, 1), ("+++ b/three", 1, 0)]);
    }
}
