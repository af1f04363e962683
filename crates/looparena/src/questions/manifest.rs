//! The file beside built questions, which holds their hashes and how each came to be.
//!
//! It is a file of its own, so that the questions stay in LoopArena's format and a model never sees it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loopyard_core::{Digest, InputError, Letter, Source, SweepId, TrialId};
use serde::{Deserialize, Serialize};

use crate::questions::{
    Entry,
    build::{Funnel, Replay, WINNER_RULE},
};

/// The version of the manifest's layout.
const FORMAT: u32 = 1;

/// How a file of questions was built.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of this layout.
    pub format: u32,
    /// The SHA-256 of the file, as it was last written.
    pub sha256: Digest,
    /// The sweep whose control points these are.
    pub source: SweepId,
    /// The seeds of the two plans.
    pub seeds: [u64; 2],
    /// Whether those were sent, to the models whose API takes one.
    pub seeds_sent: bool,
    /// The rule that named each winner.
    pub rule: String,
    /// What became of the control points.
    pub funnel: Funnel,
    /// Each question that was kept, by its id.
    pub questions: BTreeMap<String, Provenance>,
    /// The reason for each that a review has dropped since, by its id.
    pub dropped: BTreeMap<String, String>,
}

/// Where one question came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// Its [hash](Entry::hash).
    pub hash: Digest,
    /// The recorded trial.
    pub trial: TrialId,
    /// The round of its control point.
    pub round: u32,
    /// Its candidates.
    pub candidates: BTreeMap<Letter, Candidate>,
}

/// Who wrote a candidate, and how it fared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// `recorded`, `drafted` or `supplied`.
    pub origin: String,
    /// Whether a model wrote it. For one that was supplied, that is not known.
    pub model_written: Option<bool>,
    /// The model that wrote it, or whoever its supplier said did.
    pub written_by: Option<String>,
    /// Its replay under each plan.
    pub replays: [Replay; 2],
}

impl Manifest {
    /// One that lists no question yet.
    pub fn new(source: SweepId, seeds: [u64; 2], seeds_sent: bool) -> Self {
        Self {
            format: FORMAT,
            sha256: Digest::of([]),
            source,
            seeds,
            seeds_sent,
            rule: WINNER_RULE.into(),
            funnel: Funnel::default(),
            questions: BTreeMap::new(),
            dropped: BTreeMap::new(),
        }
    }

    /// The path of the manifest of a file of questions.
    pub fn path_for(questions: &Path) -> PathBuf {
        questions.with_extension("manifest.json")
    }

    pub(crate) fn beside(questions: &Path) -> Result<Option<Self>, InputError> {
        let path = Self::path_for(questions);
        if !path.exists() {
            return Ok(None);
        }
        let help = "Restore it. Without it, the questions are read unchecked.";
        let manifest: Self = Source::read_data(&path)?.parse_json().map_err(|it| it.help(help))?;
        if manifest.format > FORMAT {
            return Err(InputError::of(&path, "a newer Loopyard wrote this").help("Upgrade."));
        }
        Ok(Some(manifest))
    }

    pub(crate) fn vouches_for(&self, entry: &Entry) -> bool {
        self.questions.get(&entry.id).is_some_and(|built| built.hash == entry.hash())
    }
}
