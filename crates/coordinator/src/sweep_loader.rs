//! How a coordinator gets a sweep file read. It knows no task format itself.

use bytes::Bytes;
use loopyard_core::{Catalog, Controls, GitSource, Money, Plan};
use loopyard_store::Blobs;
use tonic::Status;

/// Reads sweep files for a coordinator, and stores their tasks' trees.
#[tonic::async_trait]
pub trait SweepLoader: Send + Sync {
    /// Reads the sweep at the head of a branch, and returns it with that commit's id.
    ///
    /// A scheduled run tries again after `FailedPrecondition` or `Unavailable`, and gives up after any other code.
    async fn load_branch(
        &self,
        source: &GitSource,
        catalog: &Catalog,
        blobs: &Blobs,
    ) -> Result<(LoadedSweep, String), Status>;

    /// Reads a sweep that a submitter sent. It must use nothing of the server's but the catalog.
    async fn load_upload(
        &self,
        upload: Upload,
        catalog: &Catalog,
        blobs: &Blobs,
    ) -> Result<LoadedSweep, Status>;
}

/// A sweep file, with all that it names.
pub struct Upload {
    /// A gzipped tar.
    pub archive: Bytes,
    /// The sweep file's path in the archive.
    pub file: String,
    /// A budget in place of the file's.
    pub budget: Option<Money>,
}

/// A sweep that has been read and checked.
pub struct LoadedSweep {
    /// What it runs.
    pub plan: Plan,
    /// How it is run.
    pub controls: Controls,
    /// What its submitter should know.
    pub notes: Vec<String>,
}
