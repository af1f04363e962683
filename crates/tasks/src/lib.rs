//! Tasks: reading them from folders, preparing and grading them, proving them sound, and mining and importing others.

mod check;
mod diff;
mod disk;
pub mod evolution;
mod file;
mod folder;
mod git;
mod history;
pub mod import;
mod judge;
pub mod junit;
mod key;
mod lab;
mod load;
pub mod mine;
mod protect;
mod runner_settings;
mod setup;
mod shell;

pub use check::{StageCheck, TaskCheck, check};
pub use diff::{share_of_hunks, unified_diff};
pub use disk::read_tree;
pub use folder::{read_folder, read_revision, user_name};
pub use git::Checkout;
pub use lab::{Lab, REPORT, Site};
pub use load::load;
pub use shell::quoted;
