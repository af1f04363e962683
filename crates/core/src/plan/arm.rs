//! An arm: a loop with its models, prompts, options and limits.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Additions, Digest, JsonMap, LoopFile, Model, Money, Program};

/// A loop with its models and options. Arms are what a report ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    /// Its name, unique in the sweep.
    pub name: String,
    /// The loop that drives it.
    pub loop_name: String,
    /// The version of that loop's behaviour.
    pub loop_version: u32,
    /// The model in each role. A baseline has none.
    pub models: BTreeMap<String, Model>,
    /// The full text of every prompt that the loop uses, built in or replaced.
    pub prompts: BTreeMap<String, String>,
    /// The loop's own options.
    pub options: JsonMap,
    /// Where its trials are stopped.
    pub limits: Limits,
    /// What its table in the sweep file gave each key, as a report compares arms by. It changes no outcome.
    pub keys: BTreeMap<String, String>,
    /// The outside agent that stands in for the built-in one.
    pub program: Option<Program>,
    /// The tree of the patches that it applies, each under its task's id, if it grades predictions.
    pub patches: Option<Digest>,
    /// Its skills, MCP servers and extra instructions, if it has other than its tasks'.
    pub additions: Option<Box<Additions>>,
    /// Its loop's file, if that is not built in.
    pub loop_file: Option<Box<LoopFile>>,
}

impl Arm {
    /// The role of the model that edits code.
    pub const AGENT: &str = "agent";

    /// The role of the model that manages the agent.
    pub const CONTROLLER: &str = "controller";

    /// Its loop, as a sweep file names it.
    pub fn loop_label(&self) -> &str {
        self.loop_file.as_ref().map_or(&self.loop_name, |file| &file.name)
    }

    /// The model that manages the agent. A loop from a file gives its roles their meaning itself.
    pub fn controller(&self) -> Option<&Model> {
        self.models.get(Self::CONTROLLER).filter(|_| self.loop_file.is_none())
    }

    /// Whether a model manages the agent.
    pub fn has_controller(&self) -> bool {
        self.controller().is_some()
    }

    /// Whether an option that is true or false is true.
    pub fn is_set(&self, option: &str) -> bool {
        self.options.get(option).is_some_and(|value| value == true)
    }
}

/// Where a trial is stopped. All but `cost` apply to each stage afresh.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The agent's model calls.
    pub turns: u32,
    /// Cycles of the loop.
    pub rounds: u32,
    /// The agent's time in model calls and tools. Waiting for a provider is not counted.
    pub time: Duration,
    /// Whether nobody set `time`, so that a task's own time takes its place.
    pub time_is_default: bool,
    /// The time that one command may take.
    pub command: Duration,
    /// Each reporter's model calls.
    pub reporter_turns: u32,
    /// Each reporter's time.
    pub reporter_time: Duration,
    /// The whole trial's cost at list price.
    pub cost: Option<Money>,
}

impl Limits {
    /// The most rounds of an arm that is tested after each. A report draws a point for each, and no study comes near so many.
    pub const MAX_ROUNDS: u32 = 10_000;

    /// The agent's time in a stage, whose task may have a time of its own.
    pub fn time_for(&self, own: Option<Duration>) -> Duration {
        match own {
            Some(own) if self.time_is_default => own,
            Some(own) => own.min(self.time),
            None => self.time,
        }
    }
}

impl Default for Limits {
    /// The limits of the LoopArena paper.
    fn default() -> Self {
        Self {
            turns: 600,
            rounds: 128,
            time: Duration::from_secs(7200),
            time_is_default: true,
            command: Duration::from_secs(120),
            reporter_turns: 50,
            reporter_time: Duration::from_secs(900),
            cost: None,
        }
    }
}
