//! Proves a task sound: its solution passes, and doing nothing fails.

pub(crate) mod check;
pub(crate) mod controls;
pub(crate) mod findings;
pub(crate) mod scripted;
