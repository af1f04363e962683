//! Prepares tasks in sandboxes, proves them sound, and grades work on them. It knows no task format.

mod ages;
mod artifacts;
mod check;
mod controls;
mod doubt;
mod failures;
pub mod globs;
pub mod grading;
mod image;
mod lab;
mod memo;
mod own_release;
mod patch;
mod procedure;
pub mod reports;
mod repository;
pub mod reward;
pub mod script;
mod setup;
mod site;
mod verdicts;
pub mod verifier;
mod visible;

pub use check::{Earlier, StageCheck, TaskCheck, check, check_with};
pub use controls::stage_key;
pub use grading::{Grader, REPORT, Required, judge::MAX_LISTED};
pub use lab::{LOG_BYTES, Lab, QUOTED_BYTES, VerifierFor};
pub use patch::patch_script;
pub use procedure::Handed;
pub use script::Errand;
pub use site::Site;
pub use visible::visible_command;
