//! What a sweep runs: its arms, the order of its trials, and their keys.

pub(crate) mod adaptive;
pub(crate) mod additions;
pub(crate) mod arm;
pub(crate) mod arm_traits;
mod contenders;
pub(crate) mod forecast;
pub(crate) mod fork;
pub(crate) mod grid;
pub(crate) mod history;
pub(crate) mod key;
pub(crate) mod leaderboard;
pub(crate) mod loop_file;
pub(crate) mod program;
pub(crate) mod question;
pub(crate) mod schedule;
pub(crate) mod setting;
pub(crate) mod sweep;
mod validation;
