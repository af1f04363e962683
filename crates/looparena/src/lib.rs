//! LoopArena asks how well a model manages a coding agent.
//!
//! The paper compares three loops. In `solo`, which belongs to the runtime, nobody manages the agent. In [`FIXED`], the
//! goal is restated after each round. In [`CONTROLLED`], a controller model decides what happens next. [`questions`] test
//! a controller on one decision, with no agent at all, and [`forks`] replay a trial from one of its decisions.

mod controlled;
mod fixed;
pub mod forks;
pub mod questions;

pub use controlled::{Action, CONTROLLED, Contract};
pub use fixed::FIXED;
