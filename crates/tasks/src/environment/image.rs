//! What is known of an image that a task lives in, and how it is entered, as Docker would.

use std::sync::Arc;

use loopyard_core::{Digest, Environment, StoredTree, Task};
use loopyard_sandbox::{ImageFacts, Sandbox, SandboxError};
use loopyard_store::Blobs;

use crate::environment::{containers, file_ages};

/// What is wanted of an image's workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum WorkspaceUse {
    Nothing,
    /// To show what an agent changed.
    ForShow,
    ForGrading,
}

/// What has been found in an image.
pub(crate) struct Image {
    pub(super) facts: ImageFacts,
    /// Whether it has a folder of its own where a verifier's files go.
    pub(crate) has_tests: bool,
    /// Whether it uses the folder where an outside agent goes.
    pub(crate) has_agent: bool,
    /// Its workspace without the history, if that was wanted and could be had, and the blob of that.
    pub(crate) workspace: Option<(Arc<StoredTree>, Digest)>,
    /// Whether that lacks the workspace's ignored and largest files, since the whole is too large.
    pub(crate) is_partial: bool,
}

impl WorkspaceUse {
    pub(crate) fn by(task: &Task) -> Self {
        if task.stage_scripts().all(|scripts| scripts.is_rewarded()) {
            Self::ForShow
        } else {
            Self::ForGrading
        }
    }
}

impl Image {
    /// An environment with this image's folder and user, where it names none.
    pub(crate) fn fill_in(&self, environment: &Environment) -> Environment {
        let mut filled = environment.clone();
        filled.user.get_or_insert_with(|| self.facts.user.clone());
        if filled.workdir.is_empty() {
            filled.workdir.clone_from(&self.facts.workdir);
        }
        filled
    }

    /// Starts what a new sandbox of it runs by itself: its entry point, and its services.
    pub(crate) async fn start(
        &self,
        sandbox: &mut Sandbox,
        environment: &Environment,
        blobs: &Blobs,
    ) -> Result<(), SandboxError> {
        if environment.container.is_some()
            || !environment.services.is_empty()
            || !self.facts.entry_point.is_empty()
        {
            Box::pin(containers::start(sandbox, environment, &self.facts.entry_point, blobs)).await?;
        }
        sandbox.note_own_processes().await
    }

    /// Makes the workspace in such a sandbox this tree.
    pub(crate) async fn lay(
        &self,
        sandbox: &mut Sandbox,
        blobs: &Blobs,
        work: &StoredTree,
    ) -> Result<(), SandboxError> {
        let Some((own, _)) = &self.workspace else { return Ok(()) };
        sandbox
            .lay(blobs, &own.changes_to(work), &|_, head| {
                file_ages::unless_compiled(head, file_ages::CHANGED)
            })
            .await
    }
}
