//! What a loop is told of its arm and its stage.

use std::{sync::Arc, time::Duration};

use loopyard_agent::{Agent, React};
use loopyard_core::{Arm, Digest, Fault, Model, StageSelection, StoredTree};
use loopyard_tasks::LoadedScript;

use super::{agents::AgentSource, keys::AGENT};
use crate::Workspaces;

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
    /// The command that runs the tests that are in the repository, if the agent may be told of one.
    pub test_command: Option<String>,
    /// Opens further sandboxes.
    pub workspaces: Workspaces<'a>,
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

    fn agents(&self) -> AgentSource<'_> {
        AgentSource { arm: self.arm, turns: self.arm.limits.turns, time: self.time, splits_turns: false }
    }

    /// The model in a role.
    pub fn model(&self, role: &str) -> Result<&Model, Fault> {
        self.agents().model(role)
    }

    /// The text of one of the arm's prompts.
    pub fn prompt(&self, name: &str) -> Result<&str, Fault> {
        self.agents().prompt(name)
    }

    /// The agent that edits the code.
    pub fn agent(&self) -> Result<Box<dyn Agent + '_>, Fault> {
        self.agents().agent(AGENT.name, None)
    }

    /// The arm's outside agent, if it has one, with a prompt before its first assignment.
    pub fn outside(
        &self,
        prompt: &str,
        waives: &'static [&'static str],
    ) -> Result<Option<Box<dyn Agent + '_>>, Fault> {
        self.agents().outside(AGENT.name, self.prompt(prompt)?, waives)
    }

    /// A role's model with a prompt, and with the agent's tools and limits.
    pub fn react(&self, role: &'static str, prompt: &str) -> Result<React<'_>, Fault> {
        self.agents().react(role, self.prompt(prompt)?)
    }
}
