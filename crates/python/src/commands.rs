//! The commands that a loop runs in the workspace.
//!
//! A new sandbox has only the work. An agent can notice that its commits or its files in /tmp are gone, and a script
//! cannot. So each command is run again there, on the workspace as it was then.

use std::time::Duration;

use loopyard_core::{Digest, Fault, Halt, Suspension};
use loopyard_runtime::StageInput;
use loopyard_sandbox::{Command, Exit, Workspace};
use loopyard_time::Stopwatch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::snapshots::{StageStart, look};

/// How much of a command's output a loop is given, in bytes.
const OUTPUT_BYTES: usize = 64 << 10;

/// The status of a command that cannot be started, as a shell has it.
const CANNOT_START: i32 = 126;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Commands {
    /// Those that ran to their end.
    pub(crate) finished: Vec<Finished>,
    /// The layer of the real work, while the workspace may hold something else.
    pub(crate) work: Option<Digest>,
    time: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Finished {
    /// The blob of its text.
    pub(crate) script: Digest,
    /// The layer of the work that it found.
    pub(crate) before: Digest,
}

impl Commands {
    /// Runs a command for at most so many seconds, and gives what the loop is told of it.
    pub(crate) async fn run(
        &mut self,
        (script, seconds): (&str, Option<f64>),
        start: &StageStart,
        input: &StageInput<'_>,
        workspace: &mut Workspace,
    ) -> Result<Value, Halt> {
        let left = input.time.saturating_sub(self.time);
        if left.is_zero() {
            return Err(Halt::limit("time"));
        }
        let asked =
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX);
        let timeout = asked.min(input.arm.limits.command).min(left);

        // Such a task goes on in its own container, or starts again.
        if !input.workspaces.keep_state_outside() && workspace.is_mirrored() {
            self.work = Some(start.store(look(workspace).await?).await?);
        }
        let (stopwatch, was_away) = (Stopwatch::start(), workspace.sandbox.time_away());
        let (status, output) = execute(script, timeout, workspace).await?;
        self.time += stopwatch.elapsed().saturating_sub(workspace.sandbox.time_away() - was_away);

        if let Some(before) = self.work.filter(|_| status.is_some()) {
            self.finished
                .push(Finished { script: start.blobs.put_json(&script).await.map_err(Fault::from)?, before });
        }
        self.work = None;
        if status.is_none() && timeout == left {
            return Err(Halt::limit("time"));
        }
        Ok(json!({"returncode": status, "output": output}))
    }

    /// Gives a new sandbox what the finished commands left beside the work, and undoes one that was cut short.
    pub(crate) async fn repeat(
        &mut self,
        start: &StageStart,
        timeout: Duration,
        workspace: &mut Workspace,
    ) -> Result<(), Halt> {
        let work = match self.work {
            Some(work) => work,
            None if self.finished.is_empty() => return Ok(()),
            None => *self.work.insert(start.store(look(workspace).await?).await?),
        };
        for Finished { script, before } in &self.finished {
            let script: String = start.blobs.get_json(*script).await.map_err(Fault::from)?;
            start.restore(*before, workspace).await?;
            execute(&script, timeout, workspace).await?;
        }
        start.restore(work, workspace).await?;
        self.work = None;
        Ok(())
    }
}

/// A command's exit status, unless it ran out of time, and its output.
async fn execute(
    script: &str,
    timeout: Duration,
    workspace: &mut Workspace,
) -> Result<(Option<i32>, String), Halt> {
    match workspace.sandbox.run(Command { script, timeout, keep: OUTPUT_BYTES, env: &[] }).await? {
        Ok(output) => match output.exit {
            Exit::Status(status) => Ok((Some(status), output.text)),
            Exit::TimedOut => Ok((None, output.text)),
            Exit::Interrupted => Err(Suspension::Drained.into()),
        },
        // The agent may have removed the shell, or the workspace's folder.
        Err(refused) => Ok((Some(CANNOT_START), refused.0)),
    }
}
