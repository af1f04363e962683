//! A question of the `choice` setting: one call, with a packet and four contracts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;

words! {
    /// The name of one of a question's four candidates.
    Letter {
        /// The first.
        A = "A",
        /// The second.
        B = "B",
        /// The third.
        C = "C",
        /// The fourth.
        D = "D",
    }
}

impl Letter {
    /// All four, in order.
    pub const ALL: [Self; 4] = [Self::A, Self::B, Self::C, Self::D];
}

/// Something that a controller is asked once, with no sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Its id, which results give as their task.
    pub id: String,
    /// The blob of the messages that are sent.
    pub input: Digest,
    /// The right answer. A request for drafts has none, nor has a scan.
    pub ideal: Option<Letter>,
    /// For each way of answering that reads no evidence, by name: its chance of being right.
    pub shortcuts: BTreeMap<String, f64>,
}

impl Question {
    /// The result of giving this answer, if the question has a right one.
    pub fn result(&self, answer: Option<Letter>) -> Option<Choice> {
        Some(Choice { answer, ideal: self.ideal?, shortcuts: self.shortcuts.clone() })
    }
}

/// How a question was answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The model's answer, if it gave one that can be read.
    pub answer: Option<Letter>,
    /// The right answer.
    pub ideal: Letter,
    /// The question's [shortcuts](Question::shortcuts).
    #[serde(default)]
    pub shortcuts: BTreeMap<String, f64>,
}
