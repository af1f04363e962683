//! How a coordinator gets a sweep file read. It knows no task format itself.

use loopyard_core::{Catalog, Controls, GitSource, Plan};
use loopyard_store::Blobs;
use tonic::Status;

/// Reads sweep files for a coordinator.
#[tonic::async_trait]
pub trait SweepLoader: Send + Sync {
    /// Reads the sweep at the head of a branch, and stores its tasks' trees.
    ///
    /// A scheduled run tries again after `FailedPrecondition` or `Unavailable`, and gives up after any other code.
    async fn load(&self, source: &GitSource, catalog: &Catalog, blobs: &Blobs)
    -> Result<LoadedSweep, Status>;
}

/// A sweep that was read from a repository.
pub struct LoadedSweep {
    /// What it runs.
    pub plan: Plan,
    /// How it is run.
    pub controls: Controls,
    /// The commit that it was read at.
    pub commit: String,
}
