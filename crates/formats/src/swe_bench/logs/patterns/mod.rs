//! The log formats that a few regular expressions describe.
//!
//! A pattern says what it has found by the names of its groups:
//!
//! | Group | Meaning |
//! |---|---|
//! | `id`, `id2`, `id3` | The parts of a test's id |
//! | `passed`, `failed`, `skipped`, `error`, `xfail` | Its status, if the group took part in the match |
//! | `suite` | What the ids of the tests below open with |
//! | `firm` | The status replaces an earlier one, although the format lists it as `weak` |
//!
//! A pattern with no status and no suite makes its line be ignored.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use loopyard_core::text;
use regex::{Captures, Regex};
use serde::Deserialize;

use super::{Status, Statuses, without_escapes};

const STATUS_GROUPS: [(&str, Status); 5] = [
    ("passed", Status::Passed),
    ("failed", Status::Failed),
    ("skipped", Status::Skipped),
    ("error", Status::Error),
    ("xfail", Status::ExpectedFailure),
];

static FORMATS: LazyLock<BTreeMap<String, Format>> = LazyLock::new(|| {
    let files = [include_str!("swe_bench.toml"), include_str!("smith.toml"), include_str!("rebench.toml")];
    toml::from_str(&files.concat()).expect("the embedded files are valid")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Format {
    patterns: Vec<Pattern>,
    scope: Scope,
    /// Whether terminal escape sequences are removed from the log first.
    plain: bool,
    /// What else is removed from it, in order.
    erase: Vec<Pattern>,
    /// What stands between the parts of an id. By default, a space.
    joiner: Option<String>,
    /// The suite of a test that comes before any.
    first_suite: Option<String>,
    /// What is removed from an id, in order.
    cut: Vec<Pattern>,
    spaces: Spaces,
    /// Whether a test with an empty id is left out.
    needs_id: bool,
    /// The statuses that do not replace an earlier one.
    weak: Vec<Status>,
    /// Whether a test's worst status counts, and not its last.
    worst: bool,
}

/// What the patterns are tried on. On a line, the first that matches decides.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    #[default]
    TrimmedLine,
    LineTrimmedAtEnd,
    Line,
    /// Each pattern in turn finds all that it can in the whole log.
    Log,
}

/// What becomes of the white space in an id.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Spaces {
    #[default]
    Kept,
    Trimmed,
    Single,
}

/// It is compiled when first used, since a run needs few of them.
#[derive(Deserialize)]
#[serde(transparent)]
struct Pattern {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl Pattern {
    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new(&self.text).expect("the embedded patterns are valid"))
    }
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FORMATS.keys().map(String::as_str)
}

pub(super) fn read(name: &str, log: &str, found: &mut Statuses) {
    let format = &FORMATS[name];
    let log = if format.plain { without_escapes(log) } else { log.into() };
    let log = removing(&format.erase, log);

    let mut suite = format.first_suite.clone();
    let mut record = |groups: Captures<'_>| match groups.name("suite") {
        Some(name) => suite = Some(name.as_str().into()),
        None => format.record(&groups, suite.as_deref(), found),
    };
    let patterns = || format.patterns.iter().map(Pattern::regex);
    let trim: fn(&str) -> &str = match format.scope {
        Scope::Log => return patterns().flat_map(|pattern| pattern.captures_iter(&log)).for_each(record),
        Scope::TrimmedLine => str::trim,
        Scope::LineTrimmedAtEnd => str::trim_end,
        Scope::Line => |line| line,
    };
    for line in log.split('\n').map(trim) {
        patterns().find_map(|pattern| pattern.captures(line)).into_iter().for_each(&mut record);
    }
}

fn removing<'a>(patterns: &[Pattern], text: Cow<'a, str>) -> Cow<'a, str> {
    patterns.iter().fold(text, |text, pattern| pattern.regex().replace_all(&text, "").into_owned().into())
}

impl Format {
    fn record(&self, groups: &Captures<'_>, suite: Option<&str>, found: &mut Statuses) {
        let Some((_, status)) = STATUS_GROUPS.into_iter().find(|(name, _)| groups.name(name).is_some())
        else {
            return;
        };
        let joiner = self.joiner.as_deref().unwrap_or(" ");
        let parts = ["id", "id2", "id3"].into_iter().filter_map(|name| Some(groups.name(name)?.as_str()));
        let own = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(joiner);
        let own = removing(&self.cut, own.into());
        let own = match self.spaces {
            Spaces::Kept => own.into_owned(),
            Spaces::Trimmed => own.trim().into(),
            Spaces::Single => text::single_spaced(&own),
        };
        if self.needs_id && own.is_empty() {
            return;
        }

        let id = suite.map(|suite| format!("{suite}{joiner}{own}")).unwrap_or(own);
        if self.worst {
            found.set_if_worse(&id, status);
        } else if self.weak.contains(&status) && groups.name("firm").is_none() {
            found.set_if_new(&id, status);
        } else {
            found.set(&id, status);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles_and_names_only_groups_that_mean_something() {
        let known = ["id", "id2", "id3", "suite", "firm", "passed", "failed", "skipped", "error", "xfail"];
        for (name, format) in FORMATS.iter() {
            for pattern in format.patterns.iter().chain(&format.erase).chain(&format.cut) {
                assert!(pattern.regex().capture_names().flatten().all(|it| known.contains(&it)), "{name}");
            }
        }
    }
}
