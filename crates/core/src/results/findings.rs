//! What an audit found.

use serde::{Deserialize, Serialize};

use crate::{Ending, Method};

words! {
    /// What running a finding's checks showed.
    Proof {
        /// A scenario's test passed and its twin failed, or a probe's assertion failed.
        Verified = "verified",
        /// The method runs nothing.
        Unchecked = "unchecked",
        /// Its checks could not be run, which shows nothing either way.
        Unproved = "unproved",
        /// The scenario's twin passed too.
        Vacuous = "vacuous",
        /// The scenario's test failed, or the probe passed.
        Refuted = "refuted",
    }
}

impl Proof {
    /// Whether the method puts the finding forward, so that it is counted and scored.
    pub fn stands(self) -> bool {
        matches!(self, Self::Verified | Self::Unchecked)
    }
}

/// An audit's whole result, as it is stored and as `audit --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The [`FORMAT_VERSION`](crate::FORMAT_VERSION) that wrote it.
    pub format: u32,
    /// How they were found.
    pub method: Method,
    /// The scenarios that no sentence of the plan was shown to demand.
    pub decisions: Vec<Finding>,
    /// The dropped requirements that stand.
    pub dropped: Vec<Requirement>,
    /// The sentences whose probes proved nothing, and the claims that a probe refuted.
    pub not_dropped: Vec<Requirement>,
    /// The source files that were audited.
    pub files: Vec<String>,
    /// Those that could not be.
    pub skipped: Vec<Skipped>,
    /// How many decision points the audited code has.
    pub decision_points: u32,
    /// Those on a line that no scenario which stands cites.
    pub uncovered: Vec<Point>,
    /// What else a reader should know.
    pub notes: Vec<String>,
    /// Why some of it was not done, if so.
    pub cut_short: Option<Ending>,
    /// Which control failed, if one did. It then has no findings.
    pub invalid: Option<String>,
}

impl Findings {
    /// The silent decisions that the method puts forward.
    pub fn standing(&self) -> impl Iterator<Item = &Finding> {
        self.decisions.iter().filter(|finding| finding.status.stands())
    }
}

/// A behaviour of the code, as a scenario. One from the census has only a description and a place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A hash of its file and its words.
    pub id: String,
    /// The rule, in one sentence.
    pub description: String,
    /// The file that makes the decision.
    pub file: String,
    /// The lines that do, from 1.
    pub lines: Vec<u32>,
    /// What running it showed.
    pub status: Proof,
    /// The particulars of that.
    pub evidence: Option<String>,
    /// The state that it starts from.
    pub given: String,
    /// What is done.
    pub when: String,
    /// What the code does, which is choice A.
    pub then: String,
    /// What another reasonable program would do, which is choice B.
    pub opposite: String,
    /// The body of a function that asserts choice A.
    pub test: String,
    /// The body of one that asserts choice B.
    pub twin: String,
    /// A sentence of the plan that seems to demand choice B.
    pub contradicts: Option<String>,
}

impl Finding {
    /// Whether it has two choices, each with its test.
    pub fn is_card(&self) -> bool {
        !self.test.is_empty() && !self.twin.is_empty()
    }

    /// `FILE:3-5,9`.
    pub fn place(&self) -> String {
        place(&self.file, &self.lines)
    }
}

/// A file and some of its lines, which are in order, as `FILE:3-5,9`.
pub fn place(file: &str, lines: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = lines.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(run).collect();
    if runs.is_empty() { file.to_owned() } else { format!("{file}:{}", runs.join(",")) }
}

/// A sentence of the plan that the code may not honour.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// Its number in the plan, such as `S4`.
    pub id: String,
    /// The sentence.
    pub sentence: String,
    /// What is amiss.
    pub description: String,
    /// The file that should honour it.
    pub file: Option<String>,
    /// What its probe showed.
    pub status: Proof,
    /// The particulars of that.
    pub evidence: Option<String>,
    /// The body of a function that asserts it.
    pub probe: Option<String>,
}

words! {
    /// A kind of place where code decides something.
    PointKind {
        /// A number, a pattern, or a text or truth value that is given a name or returned.
        Literal = "literal",
        /// A comparison, or a bound.
        Comparison = "comparison",
        /// An exception that is raised, or an assertion.
        Rejection = "rejection",
        /// A rounding.
        Rounding = "rounding",
    }
}

/// A decision point.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its file.
    pub file: String,
    /// Its first line, from 1.
    pub line: u32,
    /// Its kind.
    pub kind: PointKind,
}

/// A source file that was not audited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    /// The file.
    pub file: String,
    /// Why not.
    pub reason: String,
}
