//! The task formats. Each has a folder here, with a loader and, if its tasks bring their own tests, a verifier.

pub mod files;
mod format;
pub mod harbor;
mod mcp;
mod native;
mod registry;
pub mod swe_bench;
mod variables;

pub use files::{
    disk::read_tree,
    folder::{read_folder, read_revision, user_name},
    git::Checkout,
    loader::Loader,
    patch::git_patch,
    upload::unpack_upload,
};
pub use mcp::McpTable;
pub use native::schema::{schema_of, task_schema};
pub use registry::{load, load_with, verifier_for};
pub use swe_bench::predictions::Predictions;
