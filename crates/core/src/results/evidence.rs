//! All that is known of one trial. `show` and the dashboard both lay it out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Conversation, Ending, Findings, Grade, Regression, Round, Row, TestRun};

/// A trial, as it stands or as it stood at the end of a round.
#[derive(Debug, Default, Serialize)]
pub struct Evidence {
    /// Its latest result.
    #[serde(flatten)]
    pub row: Row,
    /// Its rounds. `rounds` is the row's own count of them.
    pub round_results: Vec<Round>,
    /// The stages that have been tested.
    pub stages: Vec<GradedStage>,
    /// The tests that broke. `regressions` is the row's own count of them.
    pub regressed_tests: Vec<Regression>,
    /// What its audit found.
    pub audit: Option<Findings>,
    /// A judge's mark for each finding, by its id.
    pub marks: BTreeMap<String, String>,
    /// What it changed, or what that round did.
    pub diff: String,
    /// Its conversations, once they have been fetched.
    pub transcript: Vec<Conversation>,
    /// The first of the files that were too large to be stored.
    pub left_out: Vec<String>,
    /// What its outside agent and its loop printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<ProgramOutput>,
    /// Whether its schedule has removed all but its figures.
    #[serde(skip)]
    pub is_pruned: bool,
    /// For each conversation, how many of its first messages a fork began with.
    #[serde(skip)]
    pub inherited: Vec<usize>,
}

/// One stage's latest test run.
#[derive(Debug, Serialize)]
pub struct GradedStage {
    /// Its name.
    pub stage: String,
    /// Why its work ended, if it has.
    pub ending: Option<Ending>,
    /// How it was judged.
    pub grade: Grade,
    /// The run.
    pub run: TestRun,
}

/// What an outside agent, or a loop from a file, printed in one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramOutput {
    /// The program's name.
    pub program: String,
    /// Both its streams.
    pub text: String,
}

impl ProgramOutput {
    /// How much of the text is kept, half from its start and half from its end, in bytes.
    pub const KEPT_BYTES: usize = 32 << 10;
}
