//! The file beside built questions, which holds their hashes and how each came to be.
//!
//! It is a file of its own, so that the questions stay in LoopArena's format and a model never sees it.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use loopyard_core::{Digest, InputError, Letter, Source, SweepId, TrialId};
use serde::{Deserialize, Serialize};

use crate::questions::{
    Entry, QuestionFile,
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

/// Writes questions, and their manifest with their hash in it.
pub fn write_questions(path: &Path, entries: &[Entry], manifest: &mut Manifest) -> Result<(), InputError> {
    let lines: String = entries.iter().map(|entry| format!("{}\n", serde_json::json!(entry))).collect();
    manifest.sha256 = Digest::of(&lines);

    // A manifest also vouches for the questions that were dropped, so a crash between the two loses nothing.
    let written = replace(&Manifest::path_for(path), &format!("{:#}\n", serde_json::json!(manifest)));
    written
        .and_then(|()| replace(path, &lines))
        .map_err(|error| InputError::of(path, format!("cannot write it: {error}")))
}

/// Takes questions out of a built file, with the reason. The others stay as they are.
pub fn drop_questions(path: &Path, ids: &[String], reason: &str) -> Result<(usize, Manifest), InputError> {
    let QuestionFile { entries, manifest, .. } = QuestionFile::read(path)?;
    let mut manifest = manifest.ok_or_else(|| {
        let refusal = InputError::of(path, format!("there is no {}", Manifest::path_for(path).display()));
        refusal
            .help("This reviews what `loopyard questions build` wrote. From another file, delete the lines.")
    })?;

    let is_here = |id: &String| entries.iter().any(|(_, entry)| entry.id == *id);
    let is_droppable = |id: &String| {
        is_here(id) || (manifest.questions.contains_key(id) && !manifest.dropped.contains_key(id))
    };
    if let Some(unknown) = ids.iter().find(|id| !is_droppable(id)) {
        let flaw =
            if manifest.dropped.contains_key(unknown) { "was dropped before" } else { "is not in the file" };
        return Err(InputError::of(path, format!("`{unknown}` {flaw}"))
            .help("`loopyard questions check` lists the questions."));
    }
    if reason.trim().is_empty() || entries.iter().all(|(_, entry)| ids.contains(&entry.id)) {
        return Err(InputError::new("a review must give a reason, and leave a question")
            .help("To drop all, delete the file."));
    }
    manifest.dropped.extend(ids.iter().map(|id| (id.clone(), reason.to_owned())));

    let kept: Vec<_> =
        entries.into_iter().map(|(_, entry)| entry).filter(|entry| !ids.contains(&entry.id)).collect();
    write_questions(path, &kept, &mut manifest)?;
    Ok((kept.len(), manifest))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
