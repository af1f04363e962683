//! Reads each test's status from a log, in the forms that SWE-bench's Python repositories print.
//!
//! A data set's test ids are whatever SWE-bench's own reading gave, cut short or mangled. So each form here has
//! the same quirks, and one that is "fixed" would no longer match those ids.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A way to read a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    /// pytest's summary. An id ends at its first space.
    Pytest,
    /// The same, with a path among an id's parameters cut to its last part.
    PytestOptions,
    /// pytest's summary or its verbose lines, perhaps in colour. Ids stay whole.
    PytestV2,
    /// pytest's summary, with mouse buttons by their numbers.
    Matplotlib,
    /// pytest's summary or its verbose lines, of which only passes and failures count.
    Seaborn,
    /// Django's test runner.
    Django,
    /// SymPy's test runner.
    Sympy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Passed,
    Failed,
    Skipped,
    Error,
    ExpectedFailure,
}

const WORDS: [(&str, Status); 5] = [
    ("PASSED", Status::Passed),
    ("FAILED", Status::Failed),
    ("SKIPPED", Status::Skipped),
    ("ERROR", Status::Error),
    ("XFAIL", Status::ExpectedFailure),
];

/// Each test's last status, with the place where it was first named.
#[derive(Default)]
pub(super) struct Statuses(pub(super) HashMap<String, (usize, Status)>);

impl Statuses {
    fn set(&mut self, id: &str, status: Status) {
        let place = self.0.len();
        self.0.entry(id.to_owned()).or_insert((place, status)).1 = status;
    }
}

impl LogFormat {
    /// The form that SWE-bench reads under this name, such as `parse_log_flask`, or for this repository's own name.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim_start_matches("parse_log_") {
            "pytest" | "astroid" | "flask" | "marshmallow" | "pvlib" | "pyvista" | "sqlfluff" | "xarray" => {
                Self::Pytest
            }
            "pytest_options" | "pydicom" | "pylint" | "requests" => Self::PytestOptions,
            "pytest_v2" | "astropy" | "scikit" | "sphinx" => Self::PytestV2,
            "matplotlib" => Self::Matplotlib,
            "seaborn" => Self::Seaborn,
            "django" => Self::Django,
            "sympy" => Self::Sympy,
            _ => return None,
        })
    }

    pub(super) fn read(self, log: &str) -> Statuses {
        let mut found = Statuses::default();
        match self {
            Self::Pytest => summary(log, &mut found, str::to_owned),
            Self::PytestOptions => summary(log, &mut found, with_short_path),
            Self::Matplotlib => {
                let log = log.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3");
                summary(&log, &mut found, str::to_owned);
            }
            Self::PytestV2 => log.split('\n').for_each(|line| whole_ids(line, &mut found)),
            Self::Seaborn => log.split('\n').for_each(|line| seaborn(line, &mut found)),
            Self::Django => django(log, &mut found),
            Self::Sympy => sympy(log, &mut found),
        }
        found
    }
}

fn status(word: &str) -> Option<Status> {
    WORDS.into_iter().find(|(known, _)| *known == word).map(|(_, status)| status)
}

fn opens_with_status(line: &str) -> bool {
    WORDS.iter().any(|(word, _)| line.starts_with(word))
}

/// Whether it is `SKIPPED [3] file.py: reason`, which names no test.
fn is_count_of_skips(status: Status, word: &str) -> bool {
    let count = word.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    status == Status::Skipped
        && count.is_some_and(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))
}

fn summary(log: &str, found: &mut Statuses, id: fn(&str) -> String) {
    for line in log.split('\n').filter(|line| opens_with_status(line)) {
        let line = if line.starts_with("FAILED") { &line.replace(" - ", " ") } else { line };
        let mut words = line.split_whitespace();
        if let Some((status, word)) = words.next().and_then(status).zip(words.next())
            && !is_count_of_skips(status, word)
        {
            found.set(&id(word), status);
        }
    }
}

fn with_short_path(id: &str) -> String {
    let Some((name, parameters)) = id.rsplit_once(']').and_then(|(head, _)| head.split_once('[')) else {
        return id.to_owned();
    };
    let is_path = parameters.starts_with('/') && !parameters.starts_with("//") && !parameters.contains('*');
    format!(
        "{name}[{}]",
        parameters.rfind('/').filter(|_| is_path).map_or(parameters, |last| &parameters[last..])
    )
}

fn whole_ids(line: &str, found: &mut Statuses) {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\d+m").expect("it is valid"));
    let line = COLOUR.replace_all(line, "").replace(|letter| ('\x01'..' ').contains(&letter), "");

    if opens_with_status(&line) {
        let line =
            line.split_once(" - ").filter(|_| line.starts_with("FAILED")).map_or(&line[..], |(head, _)| head);
        if let [first, id @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
            && let Some((status, word)) = status(first).zip(id.first())
            && !is_count_of_skips(status, word)
        {
            found.set(&id.join(" "), status);
        }
    } else if let [id @ .., last] = &line.split_whitespace().collect::<Vec<_>>()[..]
        && let Some(status) = status(last).filter(|_| !id.is_empty() && line.ends_with(last))
    {
        found.set(&id.join(" "), status);
    }
}

fn seaborn(line: &str, found: &mut Statuses) {
    let mut words = line.split_whitespace();
    match words.next().zip(words.next()) {
        Some((_, id)) if line.starts_with("FAILED") => found.set(id, Status::Failed),
        Some((id, "PASSED")) if line.contains(" PASSED ") => found.set(id, Status::Passed),
        Some((_, id)) if line.starts_with("PASSED") && !line.contains(" PASSED ") => {
            found.set(id, Status::Passed)
        }
        _ => {}
    }
}

fn django(log: &str, found: &mut Statuses) {
    /// This test prints a version where its status should be.
    const VERSION_TEST: &str = "--version is equivalent to version";
    /// A migration prints this, and no line break, before a test's name.
    const MIGRATION: &str = "Applying sites.0002_alter_domain_unique...";

    let mut under_way = None;
    for line in log.split('\n').map(str::trim) {
        if line.contains(VERSION_TEST) {
            found.set(VERSION_TEST, Status::Passed);
        }
        under_way = line.split_once(" ... ").map(|(id, _)| id).or(under_way);

        if let Some(id) =
            [" ... ok", " ... OK", " ...  OK"].iter().find_map(|ending| line.strip_suffix(ending))
        {
            let unmigrated = id.strip_prefix(MIGRATION).filter(|id| id.starts_with("test_no_migrations"));
            found.set(unmigrated.unwrap_or(id), Status::Passed);
        }
        if let Some((id, _)) = line.split_once(" ... skipped") {
            found.set(id, Status::Skipped);
        }
        for (ending, heading, status) in
            [(" ... FAIL", "FAIL:", Status::Failed), (" ... ERROR", "ERROR:", Status::Error)]
        {
            let in_line = line.split_once(ending).map(|(id, _)| id).filter(|_| line.ends_with(ending));
            let in_heading = line.split_whitespace().nth(1).filter(|_| line.starts_with(heading));
            in_line.into_iter().chain(in_heading).for_each(|id| found.set(id, status));
        }
        // A test that prints something has its status on a later line.
        if let Some(id) = under_way.filter(|_| line.starts_with("ok")) {
            found.set(id, Status::Passed);
        }
    }

    // What these print may hold other tests' lines, so that the one under way is lost from sight.
    static NOISY: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let noises = [
            r"Testing against Django installed in (?s:.*?) silenced\)\.",
            "Internal Server Error: /.*/",
            r"System check identified no issues \(0 silenced\)",
        ];
        noises.map(|noise| {
            Regex::new(&format!(r"(?m)^(?<id>.*?)\s\.{{3}}\s{noise}\nok$")).expect("it is valid")
        })
    });
    for passed in NOISY.iter().flat_map(|noisy| noisy.captures_iter(log)) {
        found.set(&passed["id"], Status::Passed);
    }
}

fn sympy(log: &str, found: &mut Statuses) {
    // A failure's traceback stands under `____ path.py:name ____`.
    for line in log.split('\n') {
        let heading = line.split_once(' ').and_then(|(_, rest)| rest.rsplit_once(' '));
        if let Some((id, _)) = heading.filter(|(id, _)| id.contains(".py:")) {
            found.set(id, Status::Failed);
        }
    }
    for line in log.split('\n').map(str::trim).filter(|line| line.starts_with("test_")) {
        let endings = [(" E", Status::Error), (" F", Status::Failed), (" ok", Status::Passed)];
        let status = endings.into_iter().find(|(ending, _)| line.ends_with(ending));
        if let Some((id, (_, status))) = line.split_whitespace().next().zip(status) {
            found.set(id, status);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_form_of_pytests_summary_gives_each_plain_id_its_last_status(
            lines in prop::collection::vec(("[ab]{1,2}[.]py::test_[a-c]", any::<bool>(), "[a-z= ]{0,9}"), 0..9),
        ) {
            let word = |has_passed: bool| WORDS[usize::from(!has_passed)];
            let log: String = lines.iter().map(|(id, it, noise)| format!("{} {id}\n{noise}\n", word(*it).0)).collect();
            let expected: HashMap<_, _> = lines.iter().map(|(id, it, _)| (id.clone(), word(*it).1)).collect();

            for name in ["pytest", "pytest_options", "pytest_v2", "matplotlib", "seaborn"] {
                let found = LogFormat::named(name).unwrap().read(&log).0.into_iter();
                prop_assert_eq!(&found.map(|(id, (_, status))| (id, status)).collect::<HashMap<_, _>>(), &expected);
            }
        }
    }
}
