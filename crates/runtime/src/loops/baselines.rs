//! The loops that call no model. They show a task set's floor and ceiling, and test the harness for free.

use async_trait::async_trait;
use loopyard_agent::Desk;
use loopyard_core::{Fault, Halt, Suspension};
use loopyard_sandbox::{Exit, Output};
use loopyard_store::share_of_changes;
use loopyard_tasks::Errand;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Brief, Definition, Loop, Step, Switch, restore};

/// How much of a script's output a round's note has, in bytes.
const NOTED_BYTES: usize = 400;

/// A shell's status for a program that is missing.
const NOT_FOUND: i32 = 127;

/// The share of the solution's hunks that `reference` applies.
pub const SHARE: Switch = Switch {
    name: "share",
    expects: "a number from 0 to 1",
    read: |value| value.as_f64().filter(|share| (0.0..=1.0).contains(share)).map(Value::from),
};

/// The loop that changes nothing.
pub static IDLE: Definition =
    Definition { name: "idle", version: 1, restore: Some(restore::<Idle>), ..Definition::DEFAULT };

/// The loop that applies the solution.
pub static REFERENCE: Definition = Definition {
    name: "reference",
    version: 1,
    options: &[SHARE],
    sees_solution: true,
    restore: Some(restore::<Reference>),
    ..Definition::DEFAULT
};

/// The loop that applies a file of predictions.
pub static PREDICTIONS: Definition = Definition {
    name: "predictions",
    version: 1,
    restore: Some(restore::<Predictions>),
    ..Definition::DEFAULT
};

/// Runs a script, and gives its exit status and output.
async fn run(errand: &Errand, desk: &mut Desk<'_>) -> Result<(i32, String), Halt> {
    let output = errand.run(&mut desk.workspace.sandbox, &desk.workspace.blobs, NOTED_BYTES).await?;
    match output.map_err(|refused| Fault::lasting(format!("its script cannot start: {refused}")))? {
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
    async fn step(&mut self, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        let Some(errand) = &brief.errand else {
            return Ok(Step::Finished { note: "There is no patch to apply.".into() });
        };
        match run(errand, desk).await? {
            (0, _) => Ok(Step::Finished { note: "Applied the patch.".into() }),
            (NOT_FOUND, _) => Err(Fault::lasting("its sandbox has neither git nor patch").into()),
            (_, said) => Err(Halt::violation(format!("the patch does not apply: {}", said.trim()))),
        }
    }
}

/// Changes nothing.
#[derive(Default, Serialize, Deserialize)]
struct Idle {}

#[async_trait]
impl Loop for Idle {
    async fn step(&mut self, _: &Brief<'_>, _: &mut Desk<'_>) -> Result<Step, Halt> {
        Ok(Step::Finished { note: "Changed nothing.".into() })
    }
}

/// Applies the solution, or a seeded share of the hunks that lead to it.
#[derive(Default, Serialize, Deserialize)]
struct Reference {}

#[async_trait]
impl Loop for Reference {
    async fn step(&mut self, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        if let Some(errand) = &brief.errand {
            let (status, said) = run(errand, desk).await?;
            return Ok(Step::Finished {
                note: format!("Ran the solution, which exited with {status}.\n{said}"),
            });
        }
        let solution =
            brief.solution.as_ref().ok_or_else(|| Fault::lasting("the stage has no solution to apply"))?;
        let share = brief.arm.options.get(SHARE.name).and_then(Value::as_f64).unwrap_or(1.0);

        let changes =
            share_of_changes(&desk.workspace.blobs, desk.workspace.last_seen(), solution, share, brief.seed)
                .await;
        desk.workspace.apply(&changes.map_err(Fault::from)?).await?;
        Ok(Step::Finished { note: format!("Applied a share of {share} of the solution's hunks.") })
    }
}
