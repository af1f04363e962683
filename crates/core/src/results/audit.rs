//! An audit of silent decisions: its method, what it is given, and what its trial tells of it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Digest, Ending, Tally};

words! {
    /// A way to find silent decisions.
    Method {
        /// The code's author is asked.
        SelfReport = "self-report",
        /// One prompt, with the plan and the code.
        Review = "review",
        /// A review, whose findings are then proved by running them.
        Verified = "verified",
        /// The pipeline, with an extractor that reads the plan.
        Sighted = "sighted",
        /// The pipeline, with a tracer that reads the whole plan at once.
        Traced = "traced",
        /// The whole pipeline.
        Blind = "blind",
        /// The census alone.
        Static = "static",
    }
}

impl Method {
    /// The one that is used where none is named.
    pub const USUAL: Self = Self::Verified;

    /// Whether it extracts scenarios, and traces them to the plan.
    pub fn is_pipeline(self) -> bool {
        matches!(self, Self::Sighted | Self::Traced | Self::Blind)
    }

    /// Whether it runs its scenarios.
    pub fn executes(self) -> bool {
        self == Self::Verified || self.is_pipeline()
    }
}

/// What is known to be in a case's code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AnswerKey {
    /// Its silent decisions.
    pub silent: Vec<KeyItem>,
    /// The requirements that it drops.
    pub dropped: Vec<KeyItem>,
    /// Rules that the plan does state, so that to flag one is a false finding.
    pub specified: Vec<KeyItem>,
}

/// One entry of an answer key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyItem {
    /// Its name, unique in the key.
    pub id: String,
    /// What the code does.
    pub description: String,
    /// Where.
    pub file: Option<String>,
    /// On which lines.
    pub lines: Vec<u32>,
}

/// How an audit's findings compare with an answer key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Score {
    /// The ids of the silent decisions that were found.
    pub found: Vec<String>,
    /// The descriptions of the others, by id.
    pub missed: BTreeMap<String, String>,
    /// The ids of the dropped requirements that were found.
    pub dropped_found: Vec<String>,
    /// The descriptions of the others, by id.
    pub dropped_missed: BTreeMap<String, String>,
    /// The findings that are one of those, duplicates included.
    pub hits: u32,
    /// Those that are wrong, or that the plan states.
    pub false_findings: u32,
    /// Those that are real, and not in the key. They count for neither.
    pub beyond_key: u32,
}

impl Score {
    /// The share of the key's silent decisions that were found, if it has any.
    pub fn recall(&self) -> Option<f64> {
        share(self.found.len() as f64, self.missed.len() as f64)
    }

    /// The share of hits among hits and false findings, if there is either.
    pub fn precision(&self) -> Option<f64> {
        share(self.hits.into(), self.false_findings.into())
    }
}

fn share(some: f64, others: f64) -> Option<f64> {
    (some + others > 0.0).then(|| some / (some + others))
}

/// What an outcome tells of its trial's audit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Audited {
    /// How many silent decisions stand, if that is known.
    pub silent_decisions: Option<u32>,
    /// How many dropped requirements do, if they were looked for.
    pub dropped_requirements: Option<u32>,
    /// How they compare with the task's answer key.
    pub score: Option<Score>,
    /// The work of the auditor or the judge, which measures the trial and so is no part of its cost.
    pub aside: Tally,
}

/// All that a trial's audit has done so far. Its conversations are in the trial's transcript.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditRecord {
    /// How many layers made the workspace that it is of.
    pub layers: usize,
    /// The index of the first conversation of the audit, or once that is over, of the judge.
    pub first: usize,
    /// Why some conversations have no reply, by their index.
    pub unanswered: BTreeMap<usize, Ending>,
    /// What came of each check that was run, in order.
    pub runs: Vec<Ran>,
    /// Its [`Findings`](crate::Findings), once it is over.
    pub findings: Option<Digest>,
    /// The judge's marks, once it has given them all.
    pub marking: Option<Marking>,
    /// Whether the audit of a trial's final work has had its one fault that earns another attempt.
    pub has_faulted: bool,
    /// The work of the auditor or the judge.
    pub aside: Tally,
    /// The time that the trial had taken when that work began.
    pub before_aside: Option<Duration>,
}

/// A judge's marks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Marking {
    /// The [`AnswerKey`] that they are by.
    pub key: Digest,
    /// For each finding that stands, by its id: an id of the key, `valid` or `invalid`.
    pub marks: BTreeMap<String, String>,
}

/// What came of running one check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ran {
    /// It came to its end.
    Passed,
    /// It came to its end, and ran none of the lines that it is about.
    Unreached,
    /// One of its own assertions failed.
    Failed(String),
    /// Some other exception ended it.
    Raised(String),
    /// It does not compile, uses a name that does not exist, or never ended.
    Broken(String),
    /// The sandbox lacks a program or a module that it needs.
    Lacking(String),
}
