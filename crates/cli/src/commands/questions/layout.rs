//! Files of questions, and the funnel that made them, as people read them.

use std::{collections::BTreeMap, path::PathBuf};

use loopyard_core::{Digest, text};
use loopyard_looparena::questions::{
    Manifest, QuestionFile,
    build::{Funnel, Reason},
};
use loopyard_report::{Document, Grid};
use serde::Serialize;

/// What a file of questions holds.
#[derive(Serialize)]
pub(super) struct Summary {
    file: PathBuf,
    sha256: Digest,
    /// Whether each question was found to be as the builder wrote it.
    has_manifest: bool,
    questions: Vec<String>,
    /// Those that were built, and are neither here nor noted as dropped.
    missing: Vec<String>,
    shortcuts: BTreeMap<String, f64>,
}

impl Summary {
    pub(super) fn of(QuestionFile { source, entries, manifest }: &QuestionFile) -> std::io::Result<Self> {
        let mut shortcuts = BTreeMap::new();
        for (_, entry) in entries {
            for (name, chance) in entry.shortcuts() {
                *shortcuts.entry(name).or_default() += chance;
            }
        }
        shortcuts.values_mut().for_each(|sum| *sum /= entries.len() as f64);

        let built =
            manifest.iter().flat_map(|it| it.questions.keys().filter(|id| !it.dropped.contains_key(*id)));
        Ok(Self {
            file: source.path().to_owned(),
            sha256: Digest::of(std::fs::read(source.path())?),
            has_manifest: manifest.is_some(),
            questions: entries.iter().map(|(_, entry)| entry.id.clone()).collect(),
            missing: built.filter(|id| entries.iter().all(|(_, entry)| entry.id != **id)).cloned().collect(),
            shortcuts,
        })
    }

    pub(super) fn document(&self) -> Document {
        let built = if self.has_manifest { ", each as it was built" } else { "" };
        let count = text::count(self.questions.len(), "question");
        let mut document = with_hash(format!("{} holds {count}{built}.", self.file.display()), self.sha256);

        let mut grid = Grid::new(["Shortcut that reads no evidence", ">Accuracy"]);
        for (name, accuracy) in self.shortcuts.clone() {
            grid.row([name, format!("{:.2}%", 100.0 * accuracy)]);
        }
        document.grid(grid).paragraph(format!("Ids: {}", self.questions.join(", ")));
        if !self.missing.is_empty() {
            document.paragraph(format!(
                "These were taken out with no reason in the manifest: {}",
                self.missing.join(", ")
            ));
        }
        document
    }
}

pub(super) fn with_hash(words: String, hash: Digest) -> Document {
    let mut document = Document::default();
    document.verbatim(format!("{words}\nSHA-256: {hash}"));
    document
}

pub(super) fn funnel(Manifest { funnel, rule, .. }: &Manifest, conclusion: String) -> Document {
    let Funnel { recorded, sampled, rejected, .. } = funnel;
    let mut steps = Grid::new(["Control points that", ">Count", ">Fell"]);
    steps.row(["were recorded".into(), recorded.to_string(), String::new()]);
    steps.row(["were tried".into(), sampled.to_string(), String::new()]);

    let mut left = *sampled;
    for (reason, words) in Reason::STEPS {
        let fell = rejected.iter().filter(|rejection| rejection.reason == reason).count();
        left -= fell;
        steps.row([words.into(), left.to_string(), if fell > 0 { fell.to_string() } else { String::new() }]);
    }

    let mut falls = Grid::new(["Rejected", ">Round", "Why"]);
    for rejection in rejected {
        falls.row([
            rejection.trial.to_string(),
            rejection.round.to_string(),
            text::shorten(&rejection.detail, 100),
        ]);
    }

    let mut document = Document::default();
    document.grid(steps);
    if !rejected.is_empty() {
        document.grid(falls);
    }
    document.paragraph(rule).verbatim(conclusion);
    document
}
