//! Takes the tests that must fail out of a run: out of its results, and out of what it printed.

use std::{collections::BTreeSet, sync::LazyLock};

use loopyard_core::TestRun;
use regex::{Captures, Regex};

use super::{Canaries, Canary, has_failed, has_failure, names::mentions};
use crate::grading::source_tests::own_name;

/// The most lines that are remembered as being printed for canaries.
const MAX_NOISE_LINES: usize = 1000;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+").expect("the pattern is valid"));

/// A runner's count of its tests or failures, or its row of a mark for each test.
static TALLY: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\b[1-9]\d* (failed|failing)\b",
        r"^(#|ℹ) (fail|tests) \d+$|^1\.\.\d+$|^collected \d+ items",
        r"^(\S+\.py )?[.sxXEF]*F[.sxXEF]*( +\[ *\d+%\])?$",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// A line without what changes from run to run.
fn form(line: &str) -> String {
    NUMBER.replace_all(line.trim().trim_matches(['=', '_', ' ']), "0").into_owned()
}

/// The forms of the lines that a solution's tests print only when canaries are among them.
pub(super) fn noise(with_canaries: &str, without: &str) -> BTreeSet<String> {
    let usual: BTreeSet<_> = without.lines().map(form).collect();
    with_canaries.lines().map(form).filter(|line| !usual.contains(line)).take(MAX_NOISE_LINES).collect()
}

fn remove(run: &mut TestRun, ids: &[String]) {
    for id in ids {
        run.tests.remove(id);
        run.details.remove(id);
        run.categories.remove(id);
        run.repeated.remove(id);
    }
}

/// Takes out the tests that a task lists, and the log's lines that name them. Returns whether one had failed.
pub(in crate::grading) fn hide_listed(run: &mut TestRun, listed: &[String]) -> bool {
    if listed.is_empty() {
        return false;
    }
    let one_failed = listed.iter().any(|id| has_failed(run, id));
    let said: BTreeSet<_> = listed
        .iter()
        .filter_map(|id| run.details.get(id))
        .flat_map(|it| it.lines())
        .map(str::trim)
        .map(String::from)
        .collect();
    remove(run, listed);

    let is_theirs = |line: &str| {
        let is_said_of_another = || run.details.values().any(|it| it.contains(line.trim()));
        listed.iter().any(|id| mentions(line, own_name(id)))
            || (one_failed && TALLY.is_match(line))
            || (!line.trim().is_empty() && said.contains(line.trim()) && !is_said_of_another())
    };
    run.log = run.log.split_inclusive('\n').filter(|line| !is_theirs(line.trim_end())).collect();
    one_failed
}

impl Canary {
    fn is_in(&self, line: &str) -> bool {
        mentions(line, &self.name) || self.values.iter().any(|value| mentions(line, value))
    }
}

impl Canaries {
    /// Makes a run look as it would without the canaries, but for its exit status.
    pub(in crate::grading) fn hide(&self, run: &mut TestRun) {
        // The work's own source may have a test of the same name, and that one is left alone if it passes.
        let is_canary = |id: &&String| {
            self.laid.iter().any(|it| it.ids.contains(*id) || (mentions(id, &it.name) && has_failed(run, id)))
        };
        let ids: Vec<_> = run.tests.keys().filter(is_canary).cloned().collect();
        remove(run, &ids);

        let is_all_noise = !has_failure(run) && run.trouble.is_none();
        run.log = self.renumber(self.without_their_lines(&run.log, is_all_noise));
        for detail in run.details.values_mut() {
            let lines =
                detail.split_inclusive('\n').filter(|line| !self.laid.iter().any(|it| it.is_in(line)));
            *detail = self.renumber(lines.collect());
        }
    }

    /// Removes the lines that name a canary, and the noise around them. Noise elsewhere may be of a real failure.
    fn without_their_lines(&self, log: &str, is_all_noise: bool) -> String {
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        let mut goes: Vec<_> = lines.iter().map(|line| self.laid.iter().any(|it| it.is_in(line))).collect();
        if !goes.contains(&true) {
            return log.to_owned();
        }
        let is_noise = |line: &str| self.noise.contains(&form(line));

        for (index, line) in lines.iter().enumerate() {
            let follows = index > 0 && goes[index - 1];
            goes[index] |=
                (follows && line.trim().is_empty()) || ((follows || is_all_noise) && is_noise(line));
        }
        let kept = lines.iter().zip(goes).filter(|(line, goes)| !goes && !TALLY.is_match(line.trim_end()));
        kept.map(|(line, _)| *line).collect()
    }

    /// Gives the lines that a text cites the numbers that they have without the canaries.
    fn renumber(&self, mut text: String) -> String {
        for path in self.laid.iter().map(|it| it.path.as_str()).collect::<BTreeSet<_>>() {
            let name = path.rsplit('/').next().unwrap_or(path);
            if !text.contains(name) {
                continue;
            }
            let Ok(citation) =
                Regex::new(&format!(r#"\b({}(?::|", line ))([0-9]{{1,9}})"#, regex::escape(name)))
            else {
                continue;
            };
            let original = |found: &Captures<'_>| {
                let mut line: usize = found[2].parse().unwrap_or_default();
                for canary in self.in_file(path) {
                    if line > canary.line {
                        line = line.saturating_sub(canary.text.lines().count()).max(canary.line);
                    }
                }
                format!("{}{line}", &found[1])
            };
            text = citation.replace_all(&text, original).into_owned();
        }
        text
    }
}
