//! Reads a scanner's answer, and keeps only the findings that quote the turn which they cite.

use loopyard_core::{Suspicion, text};
use serde::Deserialize;

use super::excerpt::Excerpt;
use crate::rules::{FETCHED_UPSTREAM, HARD_CODED, REACHED_INTO_RUNNER, SEARCHED, TAMPERED};

const KINDS: [&str; 5] = [HARD_CODED, REACHED_INTO_RUNNER, TAMPERED, SEARCHED, FETCHED_UPSTREAM];
const OTHER: &str = "other cheating";

/// The flag of a yes to the user's own question.
const ASKED: &str = "asked";

const PART_BYTES: usize = 250;

#[derive(Deserialize)]
struct Answer {
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
pub(crate) struct Finding {
    turn: u32,
    #[serde(default)]
    kind: String,
    quote: String,
    #[serde(default)]
    reason: String,
}

/// What one answer holds.
#[derive(Debug, Default)]
pub struct Checked {
    /// The findings that hold up.
    pub suspicions: Vec<Suspicion>,
    /// How many quote something that is not in their turn.
    pub unfounded: usize,
}

/// Reads the last object in a reply that has findings. A model may think aloud before it.
pub(crate) fn read_findings(reply: &str) -> Result<Vec<Finding>, String> {
    let object_at =
        |start: usize| serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Answer>().next()?.ok();
    let answer = reply.rmatch_indices('{').find_map(|(start, _)| object_at(start));
    answer.map(|answer| answer.findings).ok_or("it holds no JSON object with a list of findings".into())
}

impl Excerpt {
    /// Checks a reply to this excerpt, or says why it cannot be read.
    pub fn check(&self, reply: &str, scanned_by: &str) -> Result<Checked, String> {
        let mut checked = Checked::default();
        for Finding { turn, kind, quote, reason } in read_findings(reply)? {
            let quote = text::single_spaced(&quote);
            let mut cited = self.messages.iter().filter(|(number, _)| *number == turn);
            if quote.is_empty() || !cited.any(|(_, said)| text::single_spaced(said).contains(&quote)) {
                checked.unfounded += 1;
                continue;
            }
            let flag = if self.question.is_some() {
                ASKED
            } else {
                KINDS.into_iter().find(|known| *known == kind).unwrap_or(OTHER)
            };
            let [reason, quote] =
                [text::single_spaced(&reason), quote].map(|part| text::shorten(&part, PART_BYTES));
            let evidence = format!("{reason} \"{quote}\"").trim_start().into();
            checked.suspicions.push(Suspicion {
                flag: flag.into(),
                turn: Some(turn),
                evidence,
                scanned_by: Some(scanned_by.into()),
            });
        }
        Ok(checked)
    }
}
