//! What is known of an image that a task lives in, and how it is entered, as Docker would.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Digest, Environment, StoredTree, Task, text::shell_join};
use loopyard_sandbox::{ImageFacts, Sandbox, SandboxError};
use loopyard_store::Blobs;

use crate::environment::file_ages;

/// Starts an entry point in the background, and waits a while for it to reach the command that it is given.
const ENTER: &str = include_str!("enter.sh");

/// That script waits for five seconds at most.
const ENTER_TIMEOUT: Duration = Duration::from_secs(60);

/// What is wanted of an image's workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum WorkspaceUse {
    Nothing,
    /// To show what an agent changed, if it is small enough.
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

    /// Runs its entry point in a new sandbox of it, and makes the workspace there this tree.
    pub(crate) async fn enter(
        &self,
        sandbox: &mut Sandbox,
        blobs: &Blobs,
        work: &StoredTree,
    ) -> Result<(), SandboxError> {
        if !self.facts.entry_point.is_empty() {
            let script = format!("set -- {}\n{ENTER}", shell_join(&self.facts.entry_point));
            let command =
                loopyard_sandbox::Command { script: &script, timeout: ENTER_TIMEOUT, keep: 0, env: &[] };
            sandbox.run(command).await?.map_err(|refused| SandboxError::Unavailable(refused.0))?;
        }
        let Some((own, _)) = &self.workspace else { return Ok(()) };
        sandbox
            .lay(blobs, &own.changes_to(work), &|_, head| {
                file_ages::unless_compiled(head, file_ages::CHANGED)
            })
            .await
    }
}
