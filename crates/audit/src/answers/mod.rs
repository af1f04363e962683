//! A person's answers to cards. Each is kept in the regression test that it writes, and nowhere else, so it
//! travels with the project.

mod regression;
mod suite;

use loopyard_core::{Digest, Finding, Tree, text};
use serde::{Deserialize, Serialize};

pub use self::{regression::Regression, suite::Suite};
use crate::code::Language;

/// What begins the comment that records an answer.
const MARKER: &str = "loopyard-decision: ";

/// The version of that comment's JSON.
const FORMAT: u32 = 1;

/// One of a card's two choices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    /// What the code does.
    A,
    /// The opposite.
    B,
}

/// One answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    format: u32,
    /// The card's id.
    pub id: String,
    /// What was chosen.
    pub choice: Choice,
    /// Who chose.
    pub by: String,
    /// When.
    pub at: String,
    /// What was chosen, as a sentence of a plan.
    pub rule: String,
    /// Hashes of the card's description, its scenario and its test. A later card that shares one is the same.
    marks: Vec<String>,
}

impl Answer {
    /// An answer to a card.
    pub fn new(card: &Finding, choice: Choice, by: &str, at: &str) -> Self {
        let Finding { description, given, when, then, opposite, .. } = card;
        let [given, when, then, opposite] =
            [given, when, then, opposite].map(|text| text.trim_end_matches('.'));
        let rule = match choice {
            Choice::A => format!("{description} Given {given}, when {when}, then {then}."),
            Choice::B => format!("Given {given}, when {when}, then {opposite}."),
        };
        Self {
            format: FORMAT,
            id: card.id.clone(),
            choice,
            by: by.into(),
            at: at.into(),
            rule,
            marks: marks(card),
        }
    }
}

fn marks(Finding { description, file, given, when, then, test, .. }: &Finding) -> Vec<String> {
    let words = |text: &str| text::single_spaced(&text.to_lowercase()).trim_end_matches('.').to_owned();
    let texts = [words(description), [given, when, then].map(|text| words(text)).join("\n"), test.clone()];
    texts.iter().map(|text| Digest::of(format!("{file}\n{text}")).to_string()[..12].to_owned()).collect()
}

/// The answers that a project's tests record.
#[derive(Debug, Default)]
pub struct Answered {
    /// Each, after the path of its test.
    pub answers: Vec<(String, Answer)>,
    /// The tests whose record cannot be read, each with why.
    pub unreadable: Vec<String>,
}

impl Answered {
    /// Finds them, and takes their tests out of the tree, so that answering changes nothing that is audited.
    pub fn take_from(tree: &mut Tree) -> Self {
        let (mut answered, mut tests) = (Self::default(), Vec::new());
        for (path, node) in tree.iter().filter(|(path, _)| Language::of(&path.to_string()).is_some()) {
            let text = String::from_utf8_lossy(node.content().map_or(&[][..], |bytes| bytes));
            let comments = text.lines().filter_map(|line| {
                let line = line.trim_start_matches(['\u{feff}', ' ']);
                line.strip_prefix("# ").or(line.strip_prefix("// "))?.strip_prefix(MARKER)
            });

            for json in comments {
                match serde_json::from_str::<Answer>(json) {
                    Ok(answer) if answer.format <= FORMAT => {
                        answered.answers.push((path.to_string(), answer))
                    }
                    Ok(_) => answered.unreadable.push(format!("{path}: a newer Loopyard wrote it")),
                    Err(error) => answered.unreadable.push(format!("{path}: {error}")),
                }
                tests.push(path.clone());
            }
        }

        for test in tests {
            tree.remove(&test);
        }
        // Git keeps no empty folder either.
        let files: Vec<_> = tree.iter().filter(|(_, node)| **node != loopyard_core::Node::Folder).collect();
        *tree = files.into_iter().map(|(path, node)| (path.clone(), node.clone())).collect();
        answered
    }

    /// The answer to a card, with the path of its test, if it has one.
    pub fn to(&self, card: &Finding) -> Option<&(String, Answer)> {
        let marks = marks(card);
        self.answers
            .iter()
            .find(|(_, answer)| card.is_card() && answer.marks.iter().any(|it| marks.contains(it)))
    }

    /// The answers as further sentences of the plan, so that a model does not find them again in other words.
    pub fn rules(&self) -> Vec<String> {
        self.answers.iter().map(|(_, answer)| answer.rule.clone()).collect()
    }
}
