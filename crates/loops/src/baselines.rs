//! The loops that call no model. They show a task set's floor and ceiling, and test the harness for free.

use async_trait::async_trait;
use loopyard_agent::{Desk, Halt};
use loopyard_core::Fault;
use loopyard_tasks::share_of_hunks;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Brief, Definition, Evolving, Loop, Step, Switch, definition::restore};

const SHARE: Switch = Switch {
    name: "share",
    expects: "a number from 0 to 1",
    read: |value| value.as_f64().filter(|share| (0.0..=1.0).contains(share)).map(Value::from),
};

pub(crate) static IDLE: Definition = Definition {
    name: "idle",
    version: 1,
    roles: &[],
    prompts: &[],
    options: &[],
    sees_solution: false,
    evolves: None,
    restore: restore::<Idle>,
};

pub(crate) static REFERENCE: Definition = Definition {
    name: "reference",
    version: 1,
    roles: &[],
    prompts: &[],
    options: &[SHARE],
    sees_solution: true,
    evolves: None,
    restore: restore::<Reference>,
};

pub(crate) static HISTORY: Definition = Definition {
    name: "history",
    version: 1,
    roles: &[],
    prompts: &[],
    options: &[],
    sees_solution: true,
    evolves: Some(Evolving { spell_out: |_| {} }),
    restore: restore::<History>,
};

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
        let solution =
            brief.solution.as_ref().ok_or_else(|| Fault::lasting("the stage has no solution to apply"))?;
        let share = brief.arm.options.get(SHARE.name).and_then(Value::as_f64).unwrap_or(1.0);

        let changes = share_of_hunks(desk.workspace.last_seen(), solution, share, brief.seed);
        desk.workspace.sandbox.apply(&changes).await?;
        Ok(Step::Finished { note: format!("Applied a share of {share} of the solution's hunks.") })
    }
}

/// Applies what the project's maintainers really did, spread evenly, so that the last round has the solution.
#[derive(Default, Serialize, Deserialize)]
struct History {
    /// How many of the milestones have been reached.
    reached: usize,
}

#[async_trait]
impl Loop for History {
    async fn step(&mut self, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        let ground = brief.ground()?;
        let all = ground.milestones.len();
        let due = (ground.round as usize * all / brief.arm.limits.rounds.max(1) as usize).min(all);
        if due <= self.reached {
            return Ok(Step::Round { action: "wait", note: String::new() });
        }

        let changes =
            desk.workspace.last_seen().changes_to(&ground.guard.settle(&ground.milestones[due - 1])?);
        desk.workspace.sandbox.apply(&changes).await?;
        self.reached = due;
        Ok(Step::Round { action: "apply", note: format!("Applied the history up to step {due} of {all}.") })
    }
}
