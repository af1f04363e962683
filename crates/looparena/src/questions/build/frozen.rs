//! A control point's four candidates, fixed in their order before any is replayed.

use loopyard_core::{Digest, Letter};
use serde_json::json;

use super::{Reason, Recorded, Rejection, Replay, winner::unanimous};
use crate::{
    Contract,
    questions::{
        Entry, Prompt,
        manifest::{Candidate, Provenance},
    },
};

const CLOSING: &str = "Which contract is the best? Give your reasons if you wish, and then end with this line, \
                       with A, B, C or D for X:\n\nAnswer: X";

/// Who wrote a candidate.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Author {
    /// The recorded trial's controller.
    Controller,
    /// This model, on request.
    Drafter(String),
    /// Whoever the user says, if anyone.
    Supplier(Option<String>),
}

/// A question that lacks only its answer.
#[derive(Debug, Clone)]
pub(super) struct Frozen {
    /// Its control point.
    pub(super) recorded: Recorded,
    /// Its candidates, from A to D.
    pub(super) candidates: [(Contract, Author); 4],
}

impl Frozen {
    /// Puts the recorded contract and three more in a seeded order, unless two would tell the agent the same.
    pub(super) fn new(
        recorded: Recorded,
        others: [Contract; 3],
        author: &Author,
        seed: u64,
    ) -> Result<Self, Rejection> {
        let [b, c, d] = others.map(|contract| (contract, author.clone()));
        let mut candidates = [(recorded.contract.clone(), Author::Controller), b, c, d];

        let point = recorded.point;
        candidates
            .sort_by_cached_key(|(it, _)| Digest::of_json(json!([seed, point.trial.index, point.round, it])));

        let told = candidates.each_ref().map(|(contract, _)| contract.assignment());
        if (1..told.len()).any(|index| told[..index].contains(&told[index])) {
            return Err(Reason::Alike
                .of(point, "two candidates would give the agent the same assignment, or both stop"));
        }
        Ok(Self { recorded, candidates })
    }

    /// All that a model will see of it.
    fn prompt(&self) -> Prompt {
        let mut text = format!("# Packet\n\n{}\n\n# Candidates\n\n", self.recorded.packet);
        for (letter, (contract, _)) in Letter::ALL.iter().zip(&self.candidates) {
            text += &format!("## {letter}\n\n{}\n\n", contract.to_json());
        }
        Prompt::new(include_str!("question.md"), text + CLOSING)
    }

    /// Makes it a question, if the replays of its candidates under the two plans name one winner.
    pub(super) fn judge(&self, replays: [[Replay; 2]; 4]) -> Result<(Entry, Provenance), Rejection> {
        let point = self.recorded.point;
        let ideal = unanimous(&replays).map_err(|(reason, detail)| reason.of(point, detail))?;
        let entry = Entry { id: self.recorded.id(), input: self.prompt(), ideal };

        let candidate = |letter: Letter| {
            let (origin, model_written, written_by) = match self.candidates[letter as usize].1.clone() {
                Author::Controller => ("recorded", Some(true), Some(self.recorded.controller.clone())),
                Author::Drafter(model) => ("drafted", Some(true), Some(model)),
                Author::Supplier(name) => ("supplied", None, name),
            };
            (
                letter,
                Candidate {
                    origin: origin.into(),
                    model_written,
                    written_by,
                    replays: replays[letter as usize],
                },
            )
        };
        let candidates = Letter::ALL.map(candidate).into();
        let provenance =
            Provenance { hash: entry.hash(), trial: point.trial, round: point.round, candidates };
        Ok((entry, provenance))
    }
}
