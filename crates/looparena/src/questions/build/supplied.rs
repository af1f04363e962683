//! A file of contracts that a user supplies in place of drafts.

use loopyard_core::{InputError, Source, TrialId};
use serde::Deserialize;
use serde_json::Value;

use crate::{Contract, questions::answer::three_contracts};

const HELP: &str =
    "Each line is a JSON object with a `trial`, a `round`, three `contracts`, and perhaps `written_by`.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    trial: TrialId,
    round: u32,
    contracts: Vec<Value>,
    written_by: Option<String>,
}

/// Three contracts for one control point.
#[derive(Debug, Clone)]
pub(super) struct Supplied {
    /// Its line in the file.
    pub(super) line: usize,
    /// The trial.
    pub(super) trial: TrialId,
    /// The round.
    pub(super) round: u32,
    /// The contracts.
    pub(super) contracts: [Contract; 3],
    /// Who the supplier says wrote them.
    pub(super) written_by: Option<String>,
}

/// Reads and checks such a file.
pub(super) fn read_supplied(source: &Source) -> Result<Vec<Supplied>, InputError> {
    let mut all: Vec<Supplied> = Vec::new();
    for read in source.parse_json_lines() {
        let (line, Line { trial, round, contracts, written_by }) =
            read.map_err(|refusal| refusal.help(HELP))?;
        let contracts =
            three_contracts(&contracts).map_err(|flaw| source.refuse_line(line, flaw).help(HELP))?;

        if let Some(first) = all.iter().find(|other| (other.trial, other.round) == (trial, round)) {
            let refusal =
                source.refuse_line(line, format!("this control point is also on line {}", first.line));
            return Err(refusal.help("A control point gets one try. Remove one."));
        }
        all.push(Supplied { line, trial, round, contracts, written_by });
    }
    if all.is_empty() {
        Err(InputError::of(source.path(), "the file holds no contracts").help(HELP))
    } else {
        Ok(all)
    }
}
