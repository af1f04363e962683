//! What a trial's loop and its agent are given for one stage.

use std::sync::Arc;

use loopyard_core::{Digest, Fault, Network, Stage, TrialWork};
use loopyard_tasks::{LoadedScript, visible_command};
use serde_json::json;

use super::Trial;
use crate::{StageInput, Workspaces};

impl<'a> Trial<'a> {
    pub(super) async fn input(&self, index: usize) -> Result<StageInput<'a>, Fault> {
        let (TrialWork { seed, repeat, .. }, stage) = (self.assignment, &self.selection.stages[index]);
        let solution = match stage.solution.filter(|_| self.definition.sees_solution) {
            Some(solution) => Some(self.runtime.tree(solution.blob).await?),
            None => None,
        };
        let seed = Digest::of_json(json!([seed, self.task.id, stage.name, repeat]));
        let own_time = stage.scripts.as_ref().and_then(|scripts| scripts.time);
        let time = self.arm.limits.time_for(own_time);
        let loaded_script = self.load_script(stage).await?;
        let instructions = self.arm.additions.iter().flat_map(|additions| &additions.instructions);
        let test_command = self.test_command(index).await?;
        let goal = self.goal(index, test_command.as_deref());
        let goal = instructions.fold(goal, |goal, more| format!("{goal}\n\n{more}"));
        let workspaces = self.workspaces(index);
        Ok(StageInput { arm: self.arm, goal, solution, loaded_script, time, seed, test_command, workspaces })
    }

    pub(super) fn workspaces(&self, index: usize) -> Workspaces<'a> {
        let record = &self.recorder.record;
        Workspaces {
            prepared_task: Arc::clone(&self.prepared_task),
            lease: self.lease,
            task: self.task,
            arm: self.arm,
            selection: self.selection,
            index,
            start: record.start,
            earlier: record.stages[..index].iter().flat_map(|stage| stage.layers.iter().copied()).collect(),
            always_tracked: self.always_tracked,
        }
    }

    /// The script that a baseline runs in a stage, if any.
    async fn load_script(&self, stage: &Stage) -> Result<Option<LoadedScript>, Fault> {
        let scripts = stage.scripts.as_ref();
        if let Some(patches) = self.arm.patches {
            let user = scripts.and_then(|scripts| scripts.user.clone());
            let own =
                self.runtime.tree(patches).await?.only(|path, _| path.as_bytes() == self.task.id.as_bytes());
            return Ok(LoadedScript::of_prediction(
                &self.runtime.blobs.load(&own).await?,
                &self.task.id,
                user,
            ));
        }
        match scripts.and_then(|it| it.solution.as_ref()).filter(|_| self.definition.sees_solution) {
            Some(solution) => self.runtime.load_script(solution).await.map(Some),
            None => Ok(None),
        }
    }

    /// What is to be done in a stage. An arm that is tested after each round takes all the stages as one.
    fn goal(&self, index: usize, test_command: Option<&str>) -> String {
        if self.arm.is_tested_each_round() {
            return self
                .stages
                .iter()
                .map(|stage| stage.instruction.as_str())
                .collect::<Vec<_>>()
                .join("\n\n");
        }
        let goal = StageInput::goal_of(self.selection, index) + &self.network_note(index);
        match test_command {
            Some(command) => format!(
                "{goal}\n\nThis command runs the tests that are in the repository:\n\n    {}",
                command.replace('\n', "\n    ")
            ),
            None => goal,
        }
    }

    /// The command that runs the repository's own tests, unless it would give the hidden ones away.
    async fn test_command(&self, index: usize) -> Result<Option<String>, Fault> {
        if self.arm.is_tested_each_round() || self.task.environment.from_image {
            return Ok(None);
        }
        let tree = async |blob| self.runtime.tree(blob).await;
        let (grading, solution) = (
            tree(self.selection.stages[index].grading.blob).await?,
            tree(self.selection.trusted(index).blob).await?,
        );
        Ok(visible_command(&self.task.tests, &*tree(self.start).await?, &[&grading, &solution]))
    }

    /// The built-in agent is told to expect no network.
    fn network_note(&self, index: usize) -> String {
        let reach = match self.task.agent_network(&self.selection.stages[index]) {
            _ if self.arm.program.is_some() => return String::new(),
            Network::Public if self.task.environment.from_image => "do have a network".into(),
            Network::Off | Network::Public => return String::new(),
            Network::Mirrors => "can reach the package mirrors, and no other host".into(),
            Network::Allowlist { hosts } => format!("can reach only these hosts: {}", hosts.join(", ")),
        };
        format!("\n\nFor this task, you {reach}.")
    }
}
