//! One round as a row of results.

use serde::{Deserialize, Serialize};

use crate::{Money, Round, Row, model::money::as_usd};

/// A round, as `export --rounds` writes it. A field that a trial's row has too has the same name and unit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundRow {
    trial: Option<String>,
    arm: String,
    task: String,
    setting: Option<String>,
    repeat: Option<u32>,
    round: u32,
    stage: String,
    action: String,
    note: String,
    /// The agent's model calls. A trial's `turns` count those of every role.
    turns: u32,
    #[serde(rename = "cost_usd", with = "as_usd")]
    cost: Option<Money>,
    tests_passed: Option<u32>,
    tests_required: Option<u32>,
    newly_passed: Option<u32>,
    newly_broken: Option<u32>,
    rolled_back: Option<bool>,
}

impl RoundRow {
    /// The row of one of a trial's rounds.
    pub fn new(trial: &Row, round: Round) -> Self {
        let shift = round.shift.as_ref();
        Self {
            trial: trial.trial.clone(),
            arm: trial.arm.clone(),
            task: trial.task.clone(),
            setting: trial.setting.clone(),
            repeat: trial.repeat,
            round: round.number,
            stage: round.stage,
            action: round.action,
            note: round.note,
            turns: round.turns,
            cost: round.cost,
            tests_passed: round.tests_passed,
            tests_required: round.tests_required,
            newly_passed: shift.map(|shift| shift.newly_passed),
            newly_broken: shift.map(|shift| shift.newly_broken),
            rolled_back: shift.map(|shift| shift.rolled_back),
        }
    }
}
