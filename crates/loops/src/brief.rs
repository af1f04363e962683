//! What a loop is told of its arm and its stage.

use std::{sync::Arc, time::Duration};

use loopyard_agent::{Agent, Outside, React, Summariser, Toolset};
use loopyard_core::{Arm, Course, Digest, Fault, Model, Review, StoredTree, Task, TestRun};
use loopyard_tasks::{Errand, evolution::Guard};
use serde_json::Value;

use crate::{Role, Switch};

pub(crate) const AGENT: Role = Role { name: Arm::AGENT, default: None, needs: None };
pub(crate) const AGENT_PROMPT: (&str, &str) = ("agent", include_str!("agent.md"));

pub(crate) const SUMMARISER: Role =
    Role { name: loopyard_agent::SUMMARISER, default: Some(AGENT.name), needs: Some(SUMMARISE.name) };
pub(crate) const SUMMARISER_PROMPT: (&str, &str) = (SUMMARISER.name, include_str!("summariser.md"));

/// What a result says of an outside agent, which runs its commands itself.
pub(crate) const OWN_COMMAND_LIMIT: &str = "command limit not enforced";

/// Several tool calls in one reply are a violation.
pub const ONE_TOOL_CALL: Switch = flag("one_tool_call");

/// A conversation that outgrows its context window goes on in a fresh one.
pub const SUMMARISE: Switch = flag("summarise");

/// The work is graded after each round. The loop never learns of it.
pub const GRADE_ROUNDS: Switch = flag("grade_rounds");

pub(crate) const fn flag(name: &'static str) -> Switch {
    Switch { name, expects: "true or false", read: |value| value.as_bool().map(Value::from) }
}

/// An arm and one stage of a task.
pub struct Brief<'a> {
    /// The arm.
    pub arm: &'a Arm,
    /// What is to be done, with the instructions of earlier stages in view.
    pub goal: String,
    /// The stage's solution, for a loop that [sees it](crate::Definition::sees_solution).
    pub solution: Option<Arc<StoredTree>>,
    /// The script that a baseline runs: a solution of that kind, or the applying of a prediction.
    pub errand: Option<Errand>,
    /// The most time that the agent gets, which the task may set.
    pub time: Duration,
    /// The seed of this task, stage and repeat. It is the same in every arm.
    pub seed: Digest,
    /// How things stand, in an arm that [evolves](Arm::evolves). Such an arm is briefed anew for each round.
    pub ground: Option<Ground<'a>>,
}

/// Where a round starts from, in an arm that is tested after every round.
pub struct Ground<'a> {
    /// The task.
    pub task: &'a Task,
    /// The round, from 1.
    pub round: u32,
    /// The workspace as the round begins.
    pub start: StoredTree,
    /// The code that depends on the latest edit that was kept, if the arm is told of that.
    pub dependents: String,
    /// Why the last round's edit was undone, if it was.
    pub undone: Option<String>,
    /// The test run of the workspace as the round begins.
    pub run: TestRun,
    /// The test run that sets the required tests.
    pub target: &'a TestRun,
    /// The guard of the tests.
    pub guard: &'a Guard<'a>,
    /// What people have said of the trial's rounds, in order.
    pub reviews: Vec<Review>,
    /// The project's real history up to the solution, for a loop that sees that.
    pub milestones: &'a [Arc<StoredTree>],
}

impl Brief<'_> {
    /// The goal of the stage at this index of a course.
    pub fn goal_of(course: Course<'_>, index: usize) -> String {
        let current = &course.stages[index].instruction;
        let earlier = course.earlier.iter().chain(&course.stages[..index]);
        let earlier: String = earlier
            .map(|stage| format!("<earlier_instruction>\n{}\n</earlier_instruction>\n\n", stage.instruction))
            .collect();

        // A task with its own scripts may go on past a stage that failed, and says itself what is to be known.
        if earlier.is_empty() || course.stages[index].procedure.is_some() {
            return current.clone();
        }
        format!(
            "The repository already meets these earlier instructions.\n\n{earlier}Your task now:\n\n{current}"
        )
    }

    pub(crate) fn ground(&self) -> Result<&Ground<'_>, Fault> {
        self.ground.as_ref().ok_or_else(|| Fault::lasting("the arm is not one that evolves"))
    }

    pub(crate) fn model(&self, role: &str) -> Result<&Model, Fault> {
        self.arm.models.get(role).ok_or_else(|| Fault::lasting(format!("the arm has no model as its {role}")))
    }

    pub(crate) fn prompt(&self, name: &str) -> Result<&str, Fault> {
        let prompt = self.arm.prompts.get(name).map(|text| text.trim());
        prompt.ok_or_else(|| Fault::lasting(format!("the arm has no prompt `{name}`")))
    }

    /// The agent that edits the code.
    pub(crate) fn agent(&self) -> Result<Box<dyn Agent + '_>, Fault> {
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
    pub(crate) fn outside(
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
    pub(crate) fn react(&self, role: &'static str, prompt: &str) -> Result<React<'_>, Fault> {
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
