//! `fixed`, LoopArena's "fixed control": each round restates the goal, until the agent declares it met.

use async_trait::async_trait;
use loopyard_agent::{StepContext, Thread};
use loopyard_core::Halt;
use loopyard_runtime::{
    Loop, LoopDefinition, StageInput, Step,
    loops::{
        AGENT, AGENT_PROMPT, GRADE_ROUNDS, IMAGES, ONE_TOOL_CALL, SUMMARISE, SUMMARISER, SUMMARISER_PROMPT,
    },
    restore,
};
use serde::{Deserialize, Serialize};

const DECLARATION: &str = "Goal complete.";

/// The loop `fixed`.
pub static FIXED: LoopDefinition = LoopDefinition {
    name: "fixed",
    version: 1,
    roles: &[AGENT, SUMMARISER],
    prompts: &[AGENT_PROMPT, SUMMARISER_PROMPT, ("restatement", include_str!("fixed.md"))],
    options: &[ONE_TOOL_CALL, SUMMARISE, GRADE_ROUNDS, IMAGES],
    restore: Some(restore::<Fixed>),
    ..LoopDefinition::DEFAULT
};

#[derive(Default, Serialize, Deserialize)]
struct Fixed {
    agent: Option<Thread>,
    rounds: u32,
}

#[async_trait]
impl Loop for Fixed {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let (agent, restatement) = (input.agent()?, input.prompt("restatement")?);
        let goal = || format!("{}\n\n{restatement}", input.goal);
        let thread = self.agent.get_or_insert_with(|| agent.begin(context, goal()));

        let Some(note) = agent.step(thread, context).await? else { return Ok(Step::Working) };
        self.rounds += 1;

        // The goal is restated at least once, so a declaration in the first round does not count.
        if self.rounds > 1 && note.trim_end().lines().next_back().map(str::trim) == Some(DECLARATION) {
            return Ok(Step::Finished { note });
        }
        agent.assign(thread, context, goal());
        Ok(Step::Round { action: "restate".into(), note })
    }
}
