//! The first message of each of a round's conversations.

use loopyard_core::text;

use super::supports::{ADD_TESTS, HINTS, RUN_TESTS};
use crate::{
    REQUIREMENT_FILE,
    round::{RoundContext, RoundInput},
};

/// How much of the list of failures, and of a diff, is put into a message, in bytes.
const SUMMARY_BYTES: usize = 12_000;
const DIFF_BYTES: usize = 60_000;

fn section(title: &str, text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("\n\n<{title}>\n{}\n</{title}>", text.trim()) }
}

/// What the arm's supports add for the architect and the programmer alike.
pub(super) fn supports(
    input: &RoundInput<'_>,
    round_context: &RoundContext<'_>,
    architecture: Option<&str>,
) -> String {
    let hints =
        input.arm.is_set(HINTS.name).then(|| round_context.task.hints.as_deref().unwrap_or(&input.goal));
    [
        section("architecture", architecture.unwrap_or_default()),
        section("hints", hints.unwrap_or_default()),
        section("code_that_depends_on_the_last_change", &round_context.dependents),
    ]
    .concat()
}

/// `summary` is the list of failures, and `rejection` the words with which the last edit was rejected.
pub(super) fn for_architect(
    round_context: &RoundContext<'_>,
    summary: &str,
    rejection: Option<&str>,
) -> String {
    let failing = text::count(summary.lines().count(), "required test");
    let undone =
        round_context.undone.as_ref().map(|why| format!(" The last round's edit was undone, because {why}."));
    let rejected = rejection
        .map(|words| format!(" A reviewer rejected the last round's edit.{}", section("review", words)));
    format!(
        "Round {}: {failing} to mend.{}{}{}",
        round_context.round,
        undone.unwrap_or_default(),
        rejected.unwrap_or_default(),
        section("summary", &text::abridge(summary, SUMMARY_BYTES))
    )
}

pub(super) fn for_programmer(input: &RoundInput<'_>, document: &str) -> String {
    let running =
        if input.arm.is_set(RUN_TESTS.name) { "You may run the tests." } else { "You cannot run anything." };
    let adding = if input.arm.is_set(ADD_TESTS.name) {
        " You may add tests in new files, which are not scored."
    } else {
        ""
    };
    format!("These requirements are also in {REQUIREMENT_FILE}. {running}{adding}\n\n{document}")
}

pub(super) fn for_reviewer(document: &str, diff: &str) -> String {
    format!("{document}{}", section("diff", &text::abridge(diff, DIFF_BYTES)))
}
