//! One module a command, each with its own flags.

pub(crate) mod audit;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod gc;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod list;
pub(crate) mod plan;
pub(crate) mod prompts;
pub(crate) mod questions;
pub(crate) mod report;
mod results_file;
pub(crate) mod review;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod steer;
pub(crate) mod sweep_file;
pub(crate) mod task;
mod task_import;
mod task_mine_git;
pub(crate) mod trials;
pub(crate) mod watch;
pub(crate) mod worker;
