//! A sandbox's working directory, mirrored in the worker's memory.

use loopyard_core::{Changes, Node, Tree};

use crate::{Sandbox, SandboxError};

/// The most that a workspace may grow between two looks at it, in bytes. The worker holds it in memory.
const MAX_GROWTH_BYTES: usize = 1 << 30;

/// A sandbox with a repository in it.
pub struct Workspace {
    /// The sandbox.
    pub sandbox: Sandbox,
    tree: Tree,
    unsaved: Changes,
}

impl Workspace {
    /// Fills a sandbox's working directory.
    pub async fn fill(mut sandbox: Sandbox, tree: Tree) -> Result<Self, SandboxError> {
        let workdir = sandbox.workdir().to_owned();
        sandbox.apply(&tree.to_changes()).await?;
        sandbox.track(&workdir).await?;
        Ok(Self { sandbox, tree, unsaved: Changes::default() })
    }

    /// The files as they were at the last look, which outlive the sandbox.
    pub fn last_seen(&self) -> &Tree {
        &self.tree
    }

    /// The files as they are now.
    pub async fn look(&mut self) -> Result<&Tree, SandboxError> {
        let mut found = Changes::default();
        let mut bytes = 0;

        loop {
            let (batch, more) = self.sandbox.changes().await?;
            bytes += batch
                .0
                .values()
                .flatten()
                .filter_map(Node::content)
                .map(|content| content.len())
                .sum::<usize>();
            if bytes > MAX_GROWTH_BYTES {
                return Err(SandboxError::Destroyed("its workspace grew by more than 1 GiB".into()));
            }
            found.0.extend(batch.0);
            if !more {
                break;
            }
        }

        found.0.retain(|path, node| self.tree.get(path) != node.as_ref());
        self.tree.apply(&found);
        self.unsaved.0.append(&mut found.0);
        Ok(&self.tree)
    }

    /// What the looks since the last call have found changed: the next layer of the snapshot.
    pub fn take_layer(&mut self) -> Changes {
        std::mem::take(&mut self.unsaved)
    }
}
