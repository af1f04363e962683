//! `solo`: the agent runs once, to its own end.

use async_trait::async_trait;
use loopyard_agent::{Desk, Thread};
use loopyard_core::Halt;
use serde::{Deserialize, Serialize};

use crate::{
    Brief, Definition, Loop, Step,
    loops::{AGENT, AGENT_PROMPT, ONE_TOOL_CALL, SUMMARISE, SUMMARISER, SUMMARISER_PROMPT},
    restore,
};

/// The loop `solo`.
pub static SOLO: Definition = Definition {
    name: "solo",
    version: 1,
    roles: &[AGENT, SUMMARISER],
    prompts: &[AGENT_PROMPT, SUMMARISER_PROMPT],
    options: &[ONE_TOOL_CALL, SUMMARISE],
    restore: Some(restore::<Solo>),
    ..Definition::DEFAULT
};

#[derive(Default, Serialize, Deserialize)]
struct Solo {
    agent: Option<Thread>,
}

#[async_trait]
impl Loop for Solo {
    async fn step(&mut self, brief: &Brief<'_>, desk: &mut Desk<'_>) -> Result<Step, Halt> {
        let agent = brief.agent()?;
        let thread = self.agent.get_or_insert_with(|| agent.begin(desk, brief.goal.clone()));

        Ok(agent.step(thread, desk).await?.map_or(Step::Working, |note| Step::Finished { note }))
    }
}
