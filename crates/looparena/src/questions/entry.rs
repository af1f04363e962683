//! One question, as a line of a file holds it.

use std::collections::BTreeMap;

use loopyard_core::{Digest, Letter, Question};
use loopyard_store::{BlobError, Blobs};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::questions::{Prompt, shortcuts};

/// One question as its file has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its id.
    pub id: String,
    /// What is sent.
    pub input: Prompt,
    /// The right answer.
    pub ideal: Letter,
}

impl Entry {
    /// A hash of all of it, whatever the layout of its line.
    pub fn hash(&self) -> Digest {
        Digest::of_json(json!(self))
    }

    /// For each way of answering that reads no evidence: its chance of being right.
    pub fn shortcuts(&self) -> BTreeMap<String, f64> {
        self.input.parts().map(|parts| shortcuts::chances(&parts, self.ideal)).unwrap_or_default()
    }

    /// Stores its messages, and gives it as a plan has it.
    pub async fn store(&self, blobs: &Blobs) -> Result<Question, BlobError> {
        let input = blobs.put_json(&self.input).await?;
        Ok(Question { id: self.id.clone(), input, ideal: Some(self.ideal), shortcuts: self.shortcuts() })
    }
}
