//! `history`, the baseline that applies what the project's maintainers really did.

use async_trait::async_trait;
use loopyard_agent::Desk;
use loopyard_core::{Arm, Halt};
use loopyard_runtime::{Definition, Step};
use serde::{Deserialize, Serialize};

use crate::{
    evolve::paper_limits,
    round::{RoundInput, RoundLoop},
};

/// The loop `history`.
pub static HISTORY: Definition = Definition {
    name: "history",
    version: 1,
    sees_solution: true,
    limits: paper_limits,
    normalise: |options| drop(options.insert(Arm::EVOLVES.into(), true.into())),
    ..Definition::DEFAULT
};

/// The history is spread evenly over the rounds, so that the last round has the solution.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// How many of the milestones have been reached.
    reached: usize,
}

#[async_trait]
impl RoundLoop for History {
    async fn step(&mut self, brief: &RoundInput<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        let ground = brief.round;
        let all = ground.milestones.len();
        let due = (ground.round as usize * all / brief.arm.limits.rounds.max(1) as usize).min(all);
        if due <= self.reached {
            return Ok(Step::Round { action: "wait", note: String::new() });
        }

        let milestone = ground.guard.settle(&ground.milestones[due - 1]).await?;
        let changes = desk.workspace.last_seen().changes_to(&milestone);
        desk.workspace.apply(&changes).await?;
        self.reached = due;
        Ok(Step::Round { action: "apply", note: format!("Applied the history up to step {due} of {all}.") })
    }
}
