//! Reads the user's folders, archives and git repositories into trees.

pub mod disk;
pub(crate) mod folder;
pub mod git;
pub(crate) mod limits;
pub(crate) mod listing;
pub(crate) mod loader;
pub(crate) mod patch;
mod pointers;
pub(crate) mod task_folder;
pub(crate) mod upload;
