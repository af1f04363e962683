//! Makes tasks: from a project's history, or from another benchmark's problems. Only the command line uses it.

mod history;
pub mod import;
pub mod mine;
mod python;
