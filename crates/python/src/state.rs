//! The state of a Python loop in one stage.

use std::sync::Arc;

use async_trait::async_trait;
use loopyard_agent::StepContext;
use loopyard_core::{Fault, Halt, LoopBlobs, ProgramOutput, text};
use loopyard_runtime::{Loop, StageInput, Step};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::{
    log::Log,
    process::Process,
    protocol::{Answer, Call},
    snapshots::StageStart,
    steps::{Progress, Resources},
};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PythonLoop {
    log: Log,
    progress: Progress,
    /// A sandbox cannot be shared between threads, and a loop's state must be. The lock is never taken.
    #[serde(skip)]
    live: Mutex<Option<Live>>,
}

/// What lasts only as long as this lease.
struct Live {
    process: Process,
    /// The call that the process is waiting on.
    call: Option<Call>,
    resources: Resources,
}

#[async_trait]
impl Loop for PythonLoop {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let blobs = context.workspace.blobs.clone();
        let Live { process, call, resources } = match self.live.get_mut() {
            Some(live) => live,
            empty => {
                let start = StageStart { tree: input.workspaces.stage_start().await?, blobs: blobs.clone() };
                let resources = Resources { arm: Arc::new(input.arm.clone()), start, copies: None };
                let live =
                    empty.insert(Live { process: Process::start(input).await?, call: None, resources });
                self.log.replay(&mut live.process, &blobs).await?;
                self.progress
                    .commands
                    .repeat(&live.resources.start, input.arm.limits.command, context.workspace)
                    .await?;
                live
            }
        };
        let waiting = match call {
            Some(call) => call,
            None => call.insert(self.log.begin(process).await?),
        };

        let (answer, step) = match waiting.mistake(input.arm) {
            Some(mistake) => (Some(Answer::Invalid(mistake)), Step::Working),
            None => self.progress.advance(waiting, resources, input, context).await?,
        };
        if let Some(answer) = answer {
            self.log.end(answer.clone(), &blobs).await?;
            *call = None;
            process.answer(&answer).await?;
        }
        Ok(step)
    }

    async fn stop(&mut self, context: &mut StepContext<'_>) -> Result<(), Fault> {
        let Some(Live { process, resources, .. }) = self.live.get_mut().take() else { return Ok(()) };

        // The turns that are under way have been paid for. Whatever cuts one short, the work is ending anyway.
        let (mut copies, Progress { attempts, agents, .. }) =
            (resources.copies.unwrap_or_default(), &mut self.progress);
        while copies.is_busy() {
            copies.end_turn(attempts, agents, context).await.unwrap_or_default();
        }
        let name = process.name.clone();
        context.keep_output(&name, process.stop().await).await?;

        let steps = text::abridge(&self.log.lines.concat(), ProgramOutput::KEPT_BYTES).into_owned();
        context.keep_output(&format!("{name}: its steps"), steps).await
    }

    fn blobs(&self) -> LoopBlobs {
        let Progress { snapshots, attempts, commands, .. } = &self.progress;
        let mut blobs = LoopBlobs { plain: self.log.entries.clone(), layers: snapshots.clone() };
        blobs.layers.extend(attempts.iter().map(|attempt| attempt.layer).chain(commands.work));
        for command in &commands.finished {
            blobs.plain.push(command.script);
            blobs.layers.push(command.before);
        }
        blobs
    }
}
