//! Runs a task's own scripts in a sandbox.

use std::{sync::Arc, time::Duration};

use loopyard_core::{Changes, Script, StoredChanges, StoredTree, TreePath};
use loopyard_sandbox::{Command, Exit, NOW, Output, Refused, Sandbox, SandboxError};
use loopyard_store::Blobs;
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep},
};

/// How much of that output a message quotes, in bytes.
pub const QUOTED_BYTES: usize = 1500;

/// For the few commands of the harness's own, which only make and test paths.
const SHORT_COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// A script with its files at hand.
#[derive(Debug, Clone)]
pub struct LoadedScript {
    /// The script.
    pub script: Script,
    /// The tree that it names.
    pub files: Option<Arc<StoredTree>>,
}

impl LoadedScript {
    /// Lays its files down and runs it, keeping so many bytes of its output. The sandbox goes on acting for its user.
    pub async fn run(
        &self,
        sandbox: &mut Sandbox,
        blobs: &Blobs,
        keep: usize,
    ) -> Result<Result<Output, Refused>, SandboxError> {
        let Script { command, env, user, timeout, folder, retries, .. } = &self.script;
        let workdir = sandbox.workdir().to_owned();
        let laid = match (&self.files, folder) {
            (Some(files), Some(folder)) => {
                lay(sandbox, blobs, folder, |name| files.moved_into(name).to_changes()).await?
            }
            (Some(files), None) => sandbox.lay_at(&workdir, blobs, &files.to_changes(), NOW).await?,
            (None, _) => Ok(()),
        };
        if let Err(refused) = laid.and(sandbox.act_as(user.as_deref()).await?) {
            return Ok(Err(refused));
        }

        let env: Vec<_> = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let (started, mut failures) = (Instant::now(), 0);
        loop {
            let is_early = retries.is_some_and(|retries| started.elapsed() < retries.grace);
            let output = sandbox.run(Command { script: command, timeout: *timeout, keep, env: &env }).await?;
            let has_failed =
                output.as_ref().is_ok_and(|it| !matches!(it.exit, Exit::Status(0) | Exit::Interrupted));

            failures += u32::from(!is_early);
            match retries.filter(|retries| has_failed && (is_early || failures < retries.count)) {
                Some(retries) => {
                    sleep(if is_early { retries.grace_interval } else { retries.interval }).await
                }
                None => return Ok(output),
            }
        }
    }
}

/// Applies the changes that are made for the last part of an absolute path. A link there is replaced, and one above it followed.
pub async fn lay(
    sandbox: &mut Sandbox,
    blobs: &Blobs,
    path: &str,
    changes: impl FnOnce(&TreePath) -> StoredChanges,
) -> Result<Result<(), Refused>, SandboxError> {
    let (parent, name) = path.rsplit_once('/').unwrap_or_default();
    match TreePath::new(name) {
        Ok(name) => sandbox.lay_at(&format!("{parent}/"), blobs, &changes(&name), NOW).await,
        Err(error) => Ok(Err(Refused(error.0))),
    }
}

/// Deletes whatever is at an absolute path.
pub async fn remove(
    sandbox: &mut Sandbox,
    blobs: &Blobs,
    path: &str,
) -> Result<Result<(), Refused>, SandboxError> {
    lay(sandbox, blobs, path, |name| Changes([(name.clone(), None)].into())).await
}

/// Whether a short command succeeds as root. The sandbox goes on acting for root.
pub async fn succeeds(sandbox: &mut Sandbox, script: &str) -> Result<bool, SandboxError> {
    let is_root = sandbox.act_as(Some("0")).await?.is_ok();
    let output = sandbox.run(Command { script, timeout: SHORT_COMMAND_TIMEOUT, keep: 0, env: &[] }).await?;
    Ok(is_root && output.is_ok_and(|output| output.exit == Exit::Status(0)))
}

/// The sandbox of a service, if one is named.
pub(crate) async fn service_of(
    sandbox: &mut Sandbox,
    name: Option<&str>,
) -> Result<Option<OwnedMutexGuard<Sandbox>>, SandboxError> {
    match name {
        Some(name) => sandbox.service(name).await.map(Some),
        None => Ok(None),
    }
}
