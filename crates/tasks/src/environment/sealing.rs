//! Cuts the history of the repositories in a sealed task's image.

use std::time::Duration;

use loopyard_sandbox::{Command, Exit, Output, Sandbox, SandboxError};

use crate::QUOTED_BYTES;

/// Far longer than searching an image and packing the largest repository's files take.
const TIMEOUT: Duration = Duration::from_secs(1800);

/// Leaves each repository in a new sandbox with only the files that are checked out.
pub(crate) async fn cut_history(sandbox: &mut Sandbox) -> Result<(), SandboxError> {
    let unsealable =
        |reason: &str| SandboxError::Unavailable(format!("the history in its image cannot be cut: {reason}"));
    sandbox.act_as(Some("0")).await?.map_err(|refused| unsealable(&refused.0))?;
    let command =
        Command { script: include_str!("cut_history.sh"), timeout: TIMEOUT, keep: QUOTED_BYTES, env: &[] };
    match sandbox.run_own(command).await?.map_err(|refused| unsealable(&refused.0))? {
        Output { exit: Exit::Status(0), .. } => {
            sandbox.act_as(None).await?.map_err(|refused| unsealable(&refused.0))
        }
        Output { text, .. } => {
            Err(unsealable(&format!("that takes `find`, and the right to change it. {}", text.trim())))
        }
    }
}
