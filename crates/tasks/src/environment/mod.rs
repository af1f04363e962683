//! Prepares a task's images and `setup`, and opens sandboxes for it.

mod containers;
pub(crate) mod failures;
pub(crate) mod file_ages;
pub(crate) mod filling;
pub(crate) mod image;
pub(crate) mod images;
mod layout;
mod lent_commits;
pub(crate) mod memo;
pub(crate) mod own_release;
mod preparation;
pub(crate) mod prepared_task;
pub(crate) mod programs;
pub(crate) mod repository;
pub(crate) mod sealing;
pub(crate) mod setup;
pub(crate) mod task_runtime;
