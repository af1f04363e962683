//! What a loop is told of its arm and its stage.

use std::{sync::Arc, time::Duration};

use loopyard_agent::{Agent, Outside, React, Summariser, Toolset};
use loopyard_core::{Arm, Digest, Fault, Model, StageSelection, StoredTree};
use loopyard_tasks::LoadedScript;

use super::keys::{AGENT, AGENT_PROMPT, ONE_TOOL_CALL, OWN_COMMAND_LIMIT, SUMMARISE, SUMMARISER};

/// An arm and one stage of a task.
pub struct StageInput<'a> {
    /// The arm.
    pub arm: &'a Arm,
    /// What is to be done, with the instructions of earlier stages in view.
    pub goal: String,
    /// The stage's solution, for a loop that [sees it](crate::LoopDefinition::sees_solution).
    pub solution: Option<Arc<StoredTree>>,
    /// The script that a baseline runs: a solution of that kind, or the applying of a prediction.
    pub loaded_script: Option<LoadedScript>,
    /// The most time that the agent gets, which the task may set.
    pub time: Duration,
    /// The seed of this task, stage and repeat. It is the same in every arm.
    pub seed: Digest,
}

impl StageInput<'_> {
    /// The goal of the stage at this index of a selection.
    pub fn goal_of(selection: StageSelection<'_>, index: usize) -> String {
        let current = &selection.stages[index].instruction;
        let earlier = selection.earlier.iter().chain(&selection.stages[..index]);
        let earlier: String = earlier
            .map(|stage| format!("<earlier_instruction>\n{}\n</earlier_instruction>\n\n", stage.instruction))
            .collect();

        // A task with its own scripts may go on past a stage that failed, and says itself what is to be known.
        if earlier.is_empty() || selection.stages[index].scripts.is_some() {
            return current.clone();
        }
        format!(
            "The repository already meets these earlier instructions.\n\n{earlier}Your task now:\n\n{current}"
        )
    }

    /// The model in a role.
    pub fn model(&self, role: &str) -> Result<&Model, Fault> {
        self.arm
            .models
            .get(role)
            .ok_or_else(|| Fault::permanent(format!("the arm has no model as its {role}")))
    }

    /// The text of one of the arm's prompts.
    pub fn prompt(&self, name: &str) -> Result<&str, Fault> {
        let prompt = self.arm.prompts.get(name).map(|text| text.trim());
        prompt.ok_or_else(|| Fault::permanent(format!("the arm has no prompt `{name}`")))
    }

    /// The agent that edits the code.
    pub fn agent(&self) -> Result<Box<dyn Agent + '_>, Fault> {
        if let Some(outside) = self.outside(AGENT_PROMPT.0, &[OWN_COMMAND_LIMIT])? {
            return Ok(outside);
        }
        let mut agent = self.react(AGENT.name, AGENT_PROMPT.0)?;
        if self.arm.is_set(SUMMARISE.name) {
            let (model, system) = (self.model(SUMMARISER.name)?, self.prompt(SUMMARISER.name)?);
            agent.summariser = Some(Summariser { model, system });
        }
        Ok(Box::new(agent))
    }

    /// The arm's outside agent, if it has one, with a prompt before its first assignment.
    pub fn outside(
        &self,
        prompt: &str,
        waives: &'static [&'static str],
    ) -> Result<Option<Box<dyn Agent + '_>>, Fault> {
        let Some(program) = &self.arm.program else { return Ok(None) };
        Ok(Some(Box::new(Outside {
            role: AGENT.name,
            program,
            model: self.model(AGENT.name)?,
            preface: self.prompt(prompt)?,
            turns: self.arm.limits.turns,
            time: self.time,
            one_tool_call: self.arm.is_set(ONE_TOOL_CALL.name),
            restarts_on_overflow: self.arm.is_set(SUMMARISE.name),
            waives,
        })))
    }

    /// A role's model with a prompt, and with the agent's tools and limits.
    pub fn react(&self, role: &'static str, prompt: &str) -> Result<React<'_>, Fault> {
        Ok(React {
            role,
            model: self.model(role)?,
            system: self.prompt(prompt)?,
            tools: Toolset::Full,
            turns: self.arm.limits.turns,
            time: self.time,
            command: self.arm.limits.command,
            one_tool_call: self.arm.is_set(ONE_TOOL_CALL.name),
            fence: None,
            summariser: None,
        })
    }
}
