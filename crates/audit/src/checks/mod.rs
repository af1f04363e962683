//! Checks: the few lines that a model writes to assert one outcome, and how they are run.

mod runner;
mod setup;

use std::{collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};

pub use self::{runner::CheckRunner, setup::Setup};
pub(crate) use self::{runner::EXITED, setup::text_of};
use crate::code::{Language, walk};

/// A path from the top of the project, where a script loads a file.
static LOADED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b((?:import|require)\(\s*["'`])\./([^"'`]+)"#).expect("the pattern is valid")
});

/// The body of a function that asserts something of a project.
#[derive(Debug, Clone, Copy)]
pub struct Check<'a> {
    /// The file that it is about, whose language it is in.
    pub file: &'a str,
    /// Its statements.
    pub body: &'a str,
    /// The lines of that file of which it must run one, if any.
    pub lines: &'a [u32],
}

impl<'a> Check<'a> {
    /// A check that need not run any line.
    pub(crate) fn new(file: &'a str, body: &'a str) -> Self {
        Self { file, body, lines: &[] }
    }

    pub(crate) fn is_python(&self) -> bool {
        Language::of(self.file).is_some_and(Language::is_python)
    }

    /// Its statements, indented. The lines of a text that spans several stay as they are.
    pub(crate) fn indented(&self, indent: &str) -> String {
        let language = if self.is_python() { Language::Python } else { Language::JavaScript };
        let mut inside = BTreeSet::new();
        if let Ok(tree) = language.parse(self.body) {
            walk(&tree, |node, _| {
                let is_text = matches!(node.kind(), "string" | "template_string");
                if is_text {
                    inside.extend(node.start_position().row + 1..=node.end_position().row);
                }
                !is_text
            });
        }
        let line = |(row, text): (usize, &str)| {
            if text.is_empty() || inside.contains(&row) {
                format!("{text}\n")
            } else {
                format!("{indent}{text}\n")
            }
        };
        self.body.lines().enumerate().map(line).collect()
    }
}

/// A script's statements, with another path wherever it loads one of the project's files.
pub(crate) fn relocated(body: &str, path_to: impl Fn(&str) -> String) -> String {
    LOADED
        .replace_all(body, |found: &Captures<'_>| format!("{}{}", &found[1], path_to(&found[2])))
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_changes_no_text() {
        let check = Check::new("a.py", "text = '''a\nb'''\n\nassert text");

        assert_eq!(check.indented("    "), "    text = '''a\nb'''\n\n    assert text\n");
    }
}
