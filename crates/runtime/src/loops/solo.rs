//! `solo`: the agent runs once, to its own end.

use async_trait::async_trait;
use loopyard_agent::{StepContext, Thread};
use loopyard_core::Halt;
use serde::{Deserialize, Serialize};

use crate::{
    Loop, LoopDefinition, StageInput, Step,
    loops::{AGENT, AGENT_PROMPT, IMAGES, ONE_TOOL_CALL, SUMMARISE, SUMMARISER, SUMMARISER_PROMPT},
    restore,
};

/// The loop `solo`.
pub static SOLO: LoopDefinition = LoopDefinition {
    name: "solo",
    version: 1,
    roles: &[AGENT, SUMMARISER],
    prompts: &[AGENT_PROMPT, SUMMARISER_PROMPT],
    options: &[ONE_TOOL_CALL, SUMMARISE, IMAGES],
    restore: Some(restore::<Solo>),
    ..LoopDefinition::DEFAULT
};

#[derive(Default, Serialize, Deserialize)]
struct Solo {
    agent: Option<Thread>,
}

#[async_trait]
impl Loop for Solo {
    async fn step(&mut self, input: &StageInput<'_>, context: &mut StepContext<'_>) -> Result<Step, Halt> {
        let agent = input.agent()?;
        let thread = self.agent.get_or_insert_with(|| agent.begin(context, input.goal.clone()));

        Ok(agent.step(thread, context).await?.map_or(Step::Working, |note| Step::Finished { note }))
    }
}
