//! Runs a loop that is written in Python.
//!
//! The loop's file runs in a sandbox of its own, and asks the worker for each step. The worker keeps a log of its
//! answers. To resume a trial, it runs the file from the start, and answers from the log until that is used up.

mod agents;
mod commands;
mod log;
mod parallel;
mod process;
mod protocol;
mod snapshots;
mod state;
mod steps;

use loopyard_runtime::{
    LoopDefinition,
    loops::{
        AGENT, AGENT_PROMPT, GRADE_ROUNDS, IMAGES, ONE_TOOL_CALL, SUMMARISE, SUMMARISER, SUMMARISER_PROMPT,
    },
    restore,
};

/// The loop of every arm that has a [file](loopyard_core::LoopFile). No sweep file names it.
pub static PYTHON: LoopDefinition = LoopDefinition {
    name: "python",
    version: 1,
    roles: &[AGENT, SUMMARISER],
    prompts: &[AGENT_PROMPT, SUMMARISER_PROMPT],
    options: &[ONE_TOOL_CALL, SUMMARISE, GRADE_ROUNDS, IMAGES],
    restore: Some(restore::<state::PythonLoop>),
    ..LoopDefinition::DEFAULT
};
