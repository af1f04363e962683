//! A sandbox's working directory, mirrored in the worker's memory.

use loopyard_core::{Changes, Node, Tree, TreePath};

use crate::{Reach, Sandbox, SandboxError};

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
    /// Whether its files are still mirrored, if grading can do without them.
    is_optional_mirror_kept: Option<bool>,
}

impl Workspace {
    /// How much is read of an image's workspace.
    pub const OF_IMAGE: Reach = Reach { skips_git: true, bytes: MAX_BYTES as u64 };

    /// The same, where it is only shown. Data sets and models are not worth a worker's memory.
    pub const FOR_SHOW: Reach = Reach { skips_git: true, bytes: 256 << 20 };

    /// Fills a sandbox's working directory.
    pub async fn fill(mut sandbox: Sandbox, tree: Tree) -> Result<Self, SandboxError> {
        let workdir = sandbox.workdir().to_owned();
        sandbox.apply(&tree.to_changes()).await?;
        sandbox.track(&workdir).await?;
        Ok(Self { sandbox, tree, unsaved: Changes::default(), blinded: None, is_optional_mirror_kept: None })
    }

    /// Takes a sandbox whose image has the workspace, and whose working directory now holds this tree.
    pub async fn of_image(mut sandbox: Sandbox, tree: Tree) -> Result<Self, SandboxError> {
        let workdir = sandbox.workdir().to_owned();
        sandbox.track_within(&workdir, Self::OF_IMAGE).await?;
        Ok(Self { sandbox, tree, unsaved: Changes::default(), blinded: None, is_optional_mirror_kept: None })
    }

    /// The same, where the work is not graded from its snapshots. With no tree, or once it outgrows
    /// [`Self::FOR_SHOW`], it is not mirrored, and that is no fault.
    pub async fn for_show(mut sandbox: Sandbox, tree: Option<Tree>) -> Result<Self, SandboxError> {
        let workdir = sandbox.workdir().to_owned();
        if tree.is_some() {
            sandbox.track_within(&workdir, Self::FOR_SHOW).await?;
        }
        let (is_optional_mirror_kept, tree) = (Some(tree.is_some()), tree.unwrap_or_default());
        Ok(Self { sandbox, tree, unsaved: Changes::default(), blinded: None, is_optional_mirror_kept })
    }

    /// Whether its files are those of the sandbox.
    pub fn is_mirrored(&self) -> bool {
        self.is_optional_mirror_kept != Some(false)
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
        if !self.is_mirrored() {
            return Ok(&self.tree);
        }
        let mut found = match self.changes().await {
            Err(_) if self.is_optional_mirror_kept.is_some() && self.sandbox.is_sound() => {
                self.is_optional_mirror_kept = Some(false);
                return Ok(&self.tree);
            }
            found => found.inspect_err(|error| self.blinded = Some(error.clone()))?,
        };

        found.0.retain(|path, node| self.tree.get(path) != node.as_ref());
        self.tree.apply(&found);
        self.unsaved.0.append(&mut found.0);
        Ok(&self.tree)
    }

    async fn changes(&mut self) -> Result<Changes, SandboxError> {
        let size = |path: &TreePath, node: Option<&Node>| {
            node.map_or(0, |node| path.as_bytes().len() + node.bytes())
        };
        let (mut bytes, mut paths) = (self.tree.bytes(), self.tree.paths());

        let mut found = Changes::default();
        loop {
            let (batch, more) = self.sandbox.changes().await?;
            for (path, node) in &batch.0 {
                let before = self.tree.get(path);
                bytes = (bytes + size(path, node.as_ref())).saturating_sub(size(path, before));
                paths = (paths + usize::from(node.is_some())).saturating_sub(before.is_some().into());
            }
            if bytes > MAX_BYTES {
                return Err(SandboxError::Destroyed("its workspace grew past 2 GiB".into()));
            }
            if paths > Tree::MAX_PATHS {
                let limit = Tree::MAX_PATHS;
                return Err(SandboxError::Destroyed(format!(
                    "its workspace grew past {limit} files and folders"
                )));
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
