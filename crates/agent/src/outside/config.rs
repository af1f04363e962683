//! An outside agent's program, model and limits.

use std::time::Duration;

use loopyard_core::{Model, Program};

/// A program that works with a model.
#[derive(Clone)]
pub struct Outside<'a> {
    /// Its role in the loop.
    pub role: &'a str,
    /// How it is run.
    pub program: &'a Program,
    /// Its model.
    pub model: &'a Model,
    /// The other roles that it may call, with their models.
    pub others: Vec<(&'a str, &'a Model)>,
    /// What goes before its first assignment. It has a system prompt of its own.
    pub preface: &'a str,
    /// The most model calls that it may make.
    pub turns: u32,
    /// The most time that it may take.
    pub time: Duration,
    /// Whether several tool calls in one reply are a violation.
    pub one_tool_call: bool,
    /// Whether it starts a fresh conversation if it gives up on one that has overflowed.
    pub restarts_on_overflow: bool,
    /// The rules of its loop that it cannot be held to, as a result names them.
    pub waives: &'a [&'a str],
}
