//! A sweep file's limits.

use std::num::NonZeroU32;

use loopyard_core::{
    Limits,
    units::{Dollars, Time},
};
use schemars::JsonSchema;
use serde::Deserialize;

/// Where a trial is stopped. All but `cost_usd` apply to each stage afresh.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitsTable {
    /// The agent's model calls.
    turns: Option<NonZeroU32>,
    /// Cycles of the loop.
    rounds: Option<NonZeroU32>,
    /// The agent's time in model calls and tools. By default, the task's own, or else two hours.
    time: Option<Time>,
    /// The time that one command may take.
    command: Option<Time>,
    /// Each reporter's model calls.
    reporter_turns: Option<NonZeroU32>,
    /// Each reporter's time.
    reporter_time: Option<Time>,
    /// The whole trial's cost at list price.
    cost_usd: Option<Dollars>,
}

impl LimitsTable {
    pub(crate) fn over(&self, base: &Limits) -> Limits {
        Limits {
            turns: self.turns.map_or(base.turns, NonZeroU32::get),
            rounds: self.rounds.map_or(base.rounds, NonZeroU32::get),
            time: self.time.map_or(base.time, |time| time.0),
            time_is_default: base.time_is_default && self.time.is_none(),
            command: self.command.map_or(base.command, |time| time.0),
            reporter_turns: self.reporter_turns.map_or(base.reporter_turns, NonZeroU32::get),
            reporter_time: self.reporter_time.map_or(base.reporter_time, |time| time.0),
            cost: self.cost_usd.map(|dollars| dollars.0).or(base.cost),
        }
    }
}
