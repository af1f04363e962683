//! `history`, the baseline that applies what the project's maintainers really did.

use async_trait::async_trait;
use loopyard_agent::StepContext;
use loopyard_core::{Arm, Halt};
use loopyard_runtime::{LoopDefinition, Step};
use serde::{Deserialize, Serialize};

use crate::{
    evolve::paper_limits,
    round::{RoundInput, RoundLoop},
};

/// The loop `history`.
pub static HISTORY: LoopDefinition = LoopDefinition {
    name: "history",
    version: 1,
    sees_solution: true,
    limits: paper_limits,
    normalise: |options| drop(options.insert(Arm::EVOLVES.into(), true.into())),
    ..LoopDefinition::DEFAULT
};

/// The history is spread evenly over the rounds, so that the last round has the solution.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// How many of the milestones have been reached.
    reached: usize,
}

#[async_trait]
impl RoundLoop for History {
    async fn step(&mut self, input: &RoundInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let round_context = input.round;
        let all = round_context.milestones.len();
        let due = (round_context.round as usize * all / input.arm.limits.rounds.max(1) as usize).min(all);
        if due <= self.reached {
            return Ok(Step::Round { action: "wait".into(), note: String::new() });
        }

        let milestone = round_context.guard.with_target_tests(&round_context.milestones[due - 1]).await?;
        let changes = context.workspace.last_seen().changes_to(&milestone);
        context.workspace.apply(&changes).await?;
        self.reached = due;
        Ok(Step::Round {
            action: "apply".into(),
            note: format!("Applied the history up to step {due} of {all}."),
        })
    }
}
