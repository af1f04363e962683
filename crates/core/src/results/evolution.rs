//! What comes of a trial that is tested after every round, as SWE-CI's are.

use serde::{Deserialize, Serialize};

/// How a trial's required tests fared from round to round.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Evolution {
    /// How many passed at the start.
    pub initial_passed: u32,
    /// How many there are.
    pub target_passed: u32,
    /// How many passed after each round.
    pub passed_by_round: Vec<u32>,
    /// The rounds that it could have had.
    pub max_rounds: u32,
    /// How many [`Regression`]s it had.
    pub regressions: u32,
    /// How many of those each round had. An older Loopyard left it out.
    pub regressions_by_round: Vec<u32>,
    /// How many tests were set aside, since they are flaky on the reference.
    pub tests_set_aside: u32,
}

/// What one round changed among the required tests, since the last round whose edit was kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Shift {
    /// How many pass now, and did not.
    pub newly_passed: u32,
    /// How many passed, and do not now.
    pub newly_broken: u32,
    /// The first of those that newly pass. The round's record leads to them all.
    pub first_passed: Vec<String>,
    /// The first of those that are newly broken.
    pub first_broken: Vec<String>,
    /// Whether the tests could not be run, so that the round scored nothing and its edit was undone.
    pub rolled_back: bool,
}

impl Shift {
    /// A few words for a table or a log.
    pub fn in_words(&self) -> String {
        match self.rolled_back {
            true => "no test ran, edit undone".into(),
            false => format!("{} fixed, {} broken", self.newly_passed, self.newly_broken),
        }
    }
}

/// A required test that passed, and then did not.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Regression {
    /// The test. A round whose tests could not be run is one regression, of no single test.
    pub test: Option<String>,
    /// The round that broke it.
    pub round: u32,
    /// The first later round in which it passed.
    #[serde(rename = "mended_in")]
    pub fixed_in: Option<u32>,
}

words! {
    /// What a reviewer says of a round's edit.
    Decision {
        /// It goes to the tests.
        Approve = "approve",
        /// It is undone.
        Reject = "reject",
        /// Its author works on it again, with the reviewer's guidance.
        Revise = "revise",
    }
}

/// A review of a round's edit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// What is to happen to it.
    pub decision: Decision,
    /// The reviewer's words.
    #[serde(default)]
    pub guidance: String,
}

impl Review {
    /// Guidance is a journal entry, and those are kept small.
    pub const MAX_GUIDANCE_BYTES: usize = 8000;

    /// What is wrong with it, if anything.
    pub fn flaw(&self) -> Option<String> {
        if self.decision == Decision::Revise && self.guidance.trim().is_empty() {
            return Some("a revision needs guidance, and this is blank".into());
        }
        (self.guidance.len() > Self::MAX_GUIDANCE_BYTES)
            .then(|| format!("the guidance is longer than {} bytes", Self::MAX_GUIDANCE_BYTES))
    }
}
