//! Writes a mined stage's instruction, from the tests that must newly pass and from the changelog.

use std::collections::BTreeMap;

use loopyard_core::text;
use similar::{ChangeTag, TextDiff};

use super::{gap::Gap, release::Release};

/// Enough to tell what is wanted, and little beside a context window.
const LISTED_TESTS: usize = 80;
const LISTED_SYMBOLS: usize = 60;
const NOTES_BYTES: usize = 8000;

pub(super) fn write(package: &str, before: &Release, release: &Release, gap: &Gap) -> String {
    let (old, new) = (&before.pin.version, &release.pin.version);
    let mut instruction = format!(
        "This repository is {package} {old}. Change its source so that it behaves as {package} {new} does.\n\n\
         The work is judged by the tests of {new}, which you cannot see. Those that pass today must go on passing.\n"
    );

    let notes = added_lines(&before.changelog(), &release.changelog());
    if !notes.trim().is_empty() {
        instruction += &format!("\n## From the changelog\n\n{}\n", text::shorten(notes.trim(), NOTES_BYTES));
    }
    instruction + "\n" + &requirements(gap)
}

/// For a stage of a git history, whose commits say this of themselves.
pub(super) fn of_commits(messages: &str, gap: &Gap) -> String {
    format!(
        "Change this repository's source as its maintainers did next.\n\n\
         The work is judged by their later tests. Those that pass today must go on passing.\n\n\
         ## Their commits\n\n{}\n\n{}",
        text::shorten(messages.trim(), NOTES_BYTES),
        requirements(gap)
    )
}

fn requirements(Gap { listed, symbols, .. }: &Gap) -> String {
    let mut text = String::new();
    if !symbols.is_empty() {
        text += "## New names that the tests use\n\n";
        text.extend(
            symbols.iter().take(LISTED_SYMBOLS).map(|(name, file)| format!("- `{name}`, in {file}\n")),
        );
        text += "\n";
    }
    text + "## Tests that must newly pass\n\n" + &list(listed)
}

/// What a changelog gained, which needs no knowledge of how it is laid out. A line that only replaces
/// another is a correction to an old entry.
fn added_lines(old: &str, new: &str) -> String {
    let diff = TextDiff::from_lines(old, new);
    let gains =
        diff.ops().iter().filter(|operation| operation.new_range().len() > operation.old_range().len());
    let changes = gains.flat_map(|operation| diff.iter_changes(operation));
    changes.filter(|change| change.tag() == ChangeTag::Insert).map(|change| change.value()).collect()
}

/// The tests, with the cases of a parametrised one counted on one line.
fn list(tests: &[String]) -> String {
    let mut functions = BTreeMap::<&str, Vec<&str>>::new();
    for id in tests {
        functions.entry(id.split('[').next().unwrap_or(id)).or_default().push(id);
    }

    let line = |(function, cases): (&&str, &Vec<&str>)| match cases[..] {
        [only] => format!("- {only}\n"),
        _ => format!("- {function} ({} cases)\n", cases.len()),
    };
    let mut list: String = functions.iter().take(LISTED_TESTS).map(line).collect();
    if functions.len() > LISTED_TESTS {
        list += &format!("- and {} more\n", functions.len() - LISTED_TESTS);
    }
    list
}
