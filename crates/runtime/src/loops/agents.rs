//! Makes an arm's agents.

use std::time::Duration;

use loopyard_agent::{Agent, Outside, React, Summariser, Toolset};
use loopyard_core::{Arm, Fault, Model};

use super::keys::{AGENT_PROMPT, ONE_TOOL_CALL, OWN_COMMAND_LIMIT, SUMMARISE, SUMMARISER};

/// An arm, with the limits that one of its agents is held to.
#[derive(Clone, Copy)]
pub struct AgentSource<'a> {
    /// The arm.
    pub arm: &'a Arm,
    /// The most model calls that the agent may make.
    pub turns: u32,
    /// The most time that it may take.
    pub time: Duration,
    /// Whether a reply's tool calls are [a step of their own](React::splits_turns).
    pub splits_turns: bool,
}

impl<'a> AgentSource<'a> {
    /// The model in a role.
    pub fn model(self, role: &str) -> Result<&'a Model, Fault> {
        self.arm
            .models
            .get(role)
            .ok_or_else(|| Fault::permanent(format!("the arm has no model as its {role}")))
    }

    /// The text of one of the arm's prompts.
    pub fn prompt(self, name: &str) -> Result<&'a str, Fault> {
        let prompt = self.arm.prompts.get(name).map(|text| text.trim());
        prompt.ok_or_else(|| Fault::permanent(format!("the arm has no prompt `{name}`")))
    }

    /// An agent that edits the code, with the model of a role. Its prompt is the arm's, unless it is given another.
    pub fn agent(self, role: &'a str, prompt: Option<&'a str>) -> Result<Box<dyn Agent + 'a>, Fault> {
        let prompt = prompt.map_or_else(|| self.prompt(AGENT_PROMPT.0), Ok)?;
        if let Some(outside) = self.outside(role, prompt, &[OWN_COMMAND_LIMIT])? {
            return Ok(outside);
        }
        let mut agent = self.react(role, prompt)?;
        if self.arm.is_set(SUMMARISE.name) {
            let (model, system) = (self.model(SUMMARISER.name)?, self.prompt(SUMMARISER.name)?);
            agent.summariser = Some(Summariser { model, system });
        }
        Ok(Box::new(agent))
    }

    pub(super) fn outside(
        self,
        role: &'a str,
        preface: &'a str,
        waives: &'static [&'static str],
    ) -> Result<Option<Box<dyn Agent + 'a>>, Fault> {
        let Some(program) = &self.arm.program else { return Ok(None) };
        let others = program.roles.iter().map(|role| Ok((role.as_str(), self.model(role)?)));
        Ok(Some(Box::new(Outside {
            role,
            program,
            model: self.model(role)?,
            others: others.collect::<Result<_, Fault>>()?,
            preface,
            turns: self.turns,
            time: self.time,
            one_tool_call: self.arm.is_set(ONE_TOOL_CALL.name),
            restarts_on_overflow: self.arm.is_set(SUMMARISE.name),
            waives,
        })))
    }

    pub(super) fn react(self, role: &'a str, system: &'a str) -> Result<React<'a>, Fault> {
        Ok(React {
            role,
            model: self.model(role)?,
            system,
            tools: Toolset::Full,
            turns: self.turns,
            time: self.time,
            command: self.arm.limits.command,
            one_tool_call: self.arm.is_set(ONE_TOOL_CALL.name),
            fence: None,
            summariser: None,
            splits_turns: self.splits_turns,
        })
    }
}
