//! A loop's saved workspaces. Each is stored as its changes since the stage began.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Digest, Fault, Halt, StoredTree, text};
use loopyard_sandbox::{Command, NOW, Workspace};
use loopyard_store::{Blobs, Diff};

/// How much of a diff a loop is given, in bytes.
const DIFF_BYTES: usize = 1 << 20;

/// Python and others know a changed source by its time in whole seconds, and would else keep what they built before.
const CLOCK_TICK: Duration = Duration::from_millis(1050);

/// An agent may have made a folder read-only.
const UNLOCK_FOLDERS: &str = r"find . -type d ! -perm -700 -exec chmod u+rwx {} \;";
const UNLOCK_TIME: Duration = Duration::from_secs(120);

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

    /// Makes a workspace hold the work in such a layer.
    pub(crate) async fn restore(&self, layer: Digest, workspace: &mut Workspace) -> Result<(), Halt> {
        let work = self.load(layer).await?;
        let changes = look(workspace).await?.changes_to(&work);
        if changes.0.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(CLOCK_TICK).await;

        let sandbox = &mut workspace.sandbox;
        let folder = &sandbox.workdir().to_owned();
        if sandbox.lay_at(folder, &self.blobs, &changes, NOW).await?.is_ok() {
            return Ok(());
        }
        // Whatever this says, the second try tells whether it has helped.
        let unlock = Command { script: UNLOCK_FOLDERS, timeout: UNLOCK_TIME, keep: 0, env: &[] };
        sandbox.run(unlock).await?.ok();
        let laid = sandbox.lay_at(folder, &self.blobs, &changes, NOW).await?;
        laid.map_err(|refused| {
            Halt::violation(format!("a snapshot cannot be restored over the workspace: {refused}"))
        })
    }

    pub(crate) async fn diff(&self, work: &StoredTree) -> Result<String, Fault> {
        let diff = Diff::load(&self.blobs, &self.tree, work).await?;
        let unified = tokio::task::spawn_blocking(move || diff.unified()).await.map_err(Fault::transient)?;
        Ok(text::abridge(&unified, DIFF_BYTES).into_owned())
    }
}

/// A workspace's files as they are now.
pub(crate) async fn look(workspace: &mut Workspace) -> Result<&StoredTree, Halt> {
    workspace.look().await?;
    if !workspace.is_mirrored() {
        return Err(Fault::permanent(
            "this task's workspace is not stored, so a loop cannot save, copy or compare it",
        )
        .into());
    }
    Ok(workspace.last_seen())
}
