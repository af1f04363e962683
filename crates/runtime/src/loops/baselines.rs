//! The loops that call no model. They show a task set's floor and ceiling, and test the harness for free.

use async_trait::async_trait;
use loopyard_agent::StepContext;
use loopyard_core::{Fault, Halt, Suspension};
use loopyard_sandbox::{Exit, Output};
use loopyard_store::share_of_changes;
use loopyard_tasks::LoadedScript;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Loop, LoopDefinition, LoopOption, StageInput, Step, restore};

/// How much of a script's output a round's note has, in bytes.
const NOTED_BYTES: usize = 400;

/// A shell's status for a program that is missing.
const NOT_FOUND: i32 = 127;

/// The share of the solution's hunks that `reference` applies.
pub const SHARE: LoopOption = LoopOption {
    name: "share",
    expects: "a number from 0 to 1",
    read: |value| value.as_f64().filter(|share| (0.0..=1.0).contains(share)).map(Value::from),
};

/// The loop that changes nothing.
pub static IDLE: LoopDefinition =
    LoopDefinition { name: "idle", version: 1, restore: Some(restore::<Idle>), ..LoopDefinition::DEFAULT };

/// The loop that applies the solution.
pub static REFERENCE: LoopDefinition = LoopDefinition {
    name: "reference",
    version: 1,
    options: &[SHARE],
    sees_solution: true,
    restore: Some(restore::<Reference>),
    ..LoopDefinition::DEFAULT
};

/// The loop that applies a file of predictions.
pub static PREDICTIONS: LoopDefinition = LoopDefinition {
    name: "predictions",
    version: 1,
    restore: Some(restore::<Predictions>),
    ..LoopDefinition::DEFAULT
};

/// Runs a script, and gives its exit status and output.
async fn run(loaded_script: &LoadedScript, context: &mut StepContext<'_>) -> Result<(i32, String), Halt> {
    let output =
        loaded_script.run(&mut context.workspace.sandbox, &context.workspace.blobs, NOTED_BYTES).await?;
    match output.map_err(|refused| Fault::permanent(format!("its script cannot start: {refused}")))? {
        Output { exit: Exit::Status(status), text } => Ok((status, text)),
        Output { exit: Exit::TimedOut, .. } => Err(Halt::limit("time")),
        Output { exit: Exit::Interrupted, .. } => Err(Halt::Suspend(Suspension::Drained)),
    }
}

/// Applies the patch that was predicted for the task.
#[derive(Default, Serialize, Deserialize)]
struct Predictions {}

#[async_trait]
impl Loop for Predictions {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let Some(loaded_script) = &input.loaded_script else {
            return Ok(Step::Finished { note: "There is no patch to apply.".into() });
        };
        match run(loaded_script, context).await? {
            (0, _) => Ok(Step::Finished { note: "Applied the patch.".into() }),
            (NOT_FOUND, _) => Err(Fault::permanent("its sandbox has neither git nor patch").into()),
            (_, said) => Err(Halt::violation(format!("the patch does not apply: {}", said.trim()))),
        }
    }
}

/// Changes nothing.
#[derive(Default, Serialize, Deserialize)]
struct Idle {}

#[async_trait]
impl Loop for Idle {
    async fn step(&mut self, _: &StageInput<'_>, _: &mut StepContext<'_>) -> Result<Step, Halt> {
        Ok(Step::Finished { note: "Changed nothing.".into() })
    }
}

/// Applies the solution, or a seeded share of the hunks that lead to it.
#[derive(Default, Serialize, Deserialize)]
struct Reference {}

#[async_trait]
impl Loop for Reference {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        if let Some(loaded_script) = &input.loaded_script {
            let (status, said) = run(loaded_script, context).await?;
            return Ok(Step::Finished {
                note: format!("Ran the solution, which exited with {status}.\n{said}"),
            });
        }
        let solution =
            input.solution.as_ref().ok_or_else(|| Fault::permanent("the stage has no solution to apply"))?;
        let share = input.arm.options.get(SHARE.name).and_then(Value::as_f64).unwrap_or(1.0);

        let changes = share_of_changes(
            &context.workspace.blobs,
            context.workspace.last_seen(),
            solution,
            share,
            input.seed,
        )
        .await;
        context.workspace.apply(&changes.map_err(Fault::from)?).await?;
        Ok(Step::Finished { note: format!("Applied a share of {share} of the solution's hunks.") })
    }
}
