//! A sandbox's working directory, mirrored in the worker's memory.

use loopyard_core::{Changes, Node, Tree};

use crate::{Sandbox, SandboxError};

/// The most that a workspace may hold, in bytes, which is twice what a task may start with. The worker
/// keeps it in memory.
const MAX_BYTES: usize = 2 << 30;

/// A sandbox with a repository in it.
pub struct Workspace {
    /// The sandbox.
    pub sandbox: Sandbox,
    tree: Tree,
    unsaved: Changes,
    /// Why a look failed. Changes were lost with it, so a later one would show a tree that never was.
    blinded: Option<SandboxError>,
}

impl Workspace {
    /// Fills a sandbox's working directory.
    pub async fn fill(mut sandbox: Sandbox, tree: Tree) -> Result<Self, SandboxError> {
        let workdir = sandbox.workdir().to_owned();
        sandbox.apply(&tree.to_changes()).await?;
        sandbox.track(&workdir).await?;
        Ok(Self { sandbox, tree, unsaved: Changes::default(), blinded: None })
    }

    /// The files as they were at the last look, which outlive the sandbox.
    pub fn last_seen(&self) -> &Tree {
        &self.tree
    }

    /// The files as they are now.
    pub async fn look(&mut self) -> Result<&Tree, SandboxError> {
        if let Some(error) = &self.blinded {
            return Err(error.clone());
        }
        let mut found = self.changes().await.inspect_err(|error| self.blinded = Some(error.clone()))?;

        found.0.retain(|path, node| self.tree.get(path) != node.as_ref());
        self.tree.apply(&found);
        self.unsaved.0.append(&mut found.0);
        Ok(&self.tree)
    }

    async fn changes(&mut self) -> Result<Changes, SandboxError> {
        let size = |node: Option<&Node>| node.and_then(Node::content).map_or(0, |content| content.len());
        let mut bytes: usize = self.tree.iter().map(|(_, node)| size(Some(node))).sum();

        let mut found = Changes::default();
        loop {
            let (batch, more) = self.sandbox.changes().await?;
            for (path, node) in &batch.0 {
                bytes = (bytes + size(node.as_ref())).saturating_sub(size(self.tree.get(path)));
            }
            if bytes > MAX_BYTES {
                return Err(SandboxError::Destroyed("its workspace grew past 2 GiB".into()));
            }

            found.0.extend(batch.0);
            if !more {
                return Ok(found);
            }
        }
    }

    /// What the looks since the last call have found changed: the next layer of the snapshot.
    pub fn take_layer(&mut self) -> Changes {
        std::mem::take(&mut self.unsaved)
    }
}
