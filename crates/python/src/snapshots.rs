//! A loop's saved workspaces. Each is stored as its changes since the stage began.

use std::sync::Arc;

use loopyard_core::{Digest, Fault, StoredTree, text};
use loopyard_store::{Blobs, Diff};

/// How much of a diff a loop is given, in bytes.
const DIFF_BYTES: usize = 1 << 20;

/// The workspace as the stage found it. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct StageStart {
    pub(crate) tree: Arc<StoredTree>,
    pub(crate) blobs: Blobs,
}

impl StageStart {
    /// Stores some work, and gives the blob of its layer.
    pub(crate) async fn store(&self, work: &StoredTree) -> Result<Digest, Fault> {
        Ok(self.blobs.store_layer(&self.tree.changes_to(work)).await?)
    }

    /// The work in such a layer.
    pub(crate) async fn load(&self, layer: Digest) -> Result<StoredTree, Fault> {
        let mut work = StoredTree::clone(&self.tree);
        work.apply(&self.blobs.open_layer(layer).await?);
        Ok(work)
    }

    pub(crate) async fn diff(&self, work: &StoredTree) -> Result<String, Fault> {
        let diff = Diff::load(&self.blobs, &self.tree, work).await?;
        let unified = tokio::task::spawn_blocking(move || diff.unified()).await.map_err(Fault::transient)?;
        Ok(text::abridge(&unified, DIFF_BYTES).into_owned())
    }
}
