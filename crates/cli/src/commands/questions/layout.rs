//! Files of questions, and the funnel that made them, as people read them.

use std::{collections::BTreeMap, path::PathBuf};

use loopyard_choice::{
    Manifest, QuestionFile,
    build::{Funnel, Reason},
};
use loopyard_core::{Digest, Letter, text};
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
    /// How often each letter is the right one.
    ideals: BTreeMap<Letter, usize>,
    shortcuts: BTreeMap<String, f64>,
}

impl Summary {
    pub(super) fn of(QuestionFile { source, entries, manifest }: &QuestionFile) -> std::io::Result<Self> {
        let (mut ideals, mut shortcuts) =
            (BTreeMap::from(Letter::ALL.map(|letter| (letter, 0))), BTreeMap::new());
        for (_, entry) in entries {
            *ideals.entry(entry.ideal).or_default() += 1;
            for (name, chance) in entry.shortcuts() {
                *shortcuts.entry(name).or_default() += chance;
            }
        }
        shortcuts.values_mut().for_each(|sum| *sum /= entries.len() as f64);

        Ok(Self {
            file: source.path().to_owned(),
            sha256: Digest::of(std::fs::read(source.path())?),
            has_manifest: manifest.is_some(),
            questions: entries.iter().map(|(_, entry)| entry.id.clone()).collect(),
            ideals,
            shortcuts,
        })
    }

    pub(super) fn document(&self) -> Document {
        let built = if self.has_manifest { ", each as it was built" } else { "" };
        let count = text::count(self.questions.len(), "question");
        let mut document = with_hash(format!("{} holds {count}{built}.", self.file.display()), self.sha256);

        let mut grid = Grid::new(["Shortcut that reads no evidence", ">Accuracy"]);
        let letters = self
            .ideals
            .iter()
            .map(|(it, count)| (format!("always {it}"), *count as f64 / self.questions.len() as f64));
        for (name, accuracy) in self.shortcuts.clone().into_iter().chain(letters) {
            grid.row([name, format!("{:.2}%", 100.0 * accuracy)]);
        }
        document.grid(grid).paragraph(format!("Ids: {}", self.questions.join(", ")));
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
