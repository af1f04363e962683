//! Runs and grades the stages of a task that brings its own scripts.

pub(crate) mod artifacts;
pub(crate) mod patch;
pub mod reward;
pub mod script;
pub(crate) mod stage;
pub(crate) mod verdicts;
pub mod verifier;
