//! A task as it travels: its settings, with its files named by digest.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Case, Digest, Invalid, McpServer, Network, Placeholder, Policy, RewardRule, Setting, StageScripts,
    TreeId, task::environment::Environment,
};

/// A repository, an instruction and the tests that judge it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The name of its folder.
    pub id: String,
    /// A group that reports can split by.
    pub source: Option<String>,
    /// What its sandboxes are like.
    pub environment: Environment,
    /// How it is graded.
    pub tests: Tests,
    /// The tree that the first stage starts from. It is empty if the [image has it](Environment::from_image).
    pub workspace: TreeId,
    /// Its stages in order. There is at least one.
    pub stages: Vec<Stage>,
    /// What the `slice` setting runs.
    pub slice: Option<Slice>,
    /// A note on how its code is laid out, for an arm that is given one.
    pub architecture: Option<String>,
    /// Hints on what is to be done, for an arm that is given them.
    pub hints: Option<String>,
    /// The layers that take the workspace through its project's real history, in finer steps than its stages.
    pub history: Vec<TreeId>,
    /// What an audit of it is given.
    pub case: Option<Case>,
    /// Patterns of what is no part of the work, in the form of `.gitignore`. They outrank the workspace's own.
    pub ignore: Vec<String>,
    /// Folders of its image that hold skills for the agent.
    pub skill_folders: Vec<String>,
    /// The MCP servers that the agent is given.
    pub mcp_servers: Vec<McpServer>,
    /// The published set that it is from, with its version and commit.
    pub dataset: Option<String>,
}

/// How a task's tests are run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tests {
    /// The shell command. It is empty in a task that is only audited.
    pub command: String,
    /// How long it may take.
    pub timeout: Duration,
    /// Globs of the paths that an agent's edits do not reach.
    pub protected: Vec<String>,
    /// Which categories of tests decide its verdict, if its tests have categories.
    pub policy: Option<Policy>,
    /// The form of the command's output, if the results are read from that.
    pub format: Option<ReportFormat>,
    /// The command that the agent is told to run the visible tests with.
    pub visible: Option<String>,
    /// Which rewards are a pass, if its verifier gives rewards.
    pub reward_rule: RewardRule,
    /// The [key](crate::Model::key) of the sweep's judge, if its verifier calls a model.
    pub judge: Option<Digest>,
}

words! {
    /// A form in which a test runner prints its results.
    ReportFormat {
        /// What `cargo test` prints.
        Cargo = "cargo",
        /// What `go test -json` prints.
        Go = "go",
        /// The Test Anything Protocol.
        Tap = "tap",
    }
}

impl Tests {
    /// Those of a task that is only audited.
    pub const NONE: Self = Self {
        command: String::new(),
        timeout: Duration::ZERO,
        protected: Vec::new(),
        policy: None,
        format: None,
        visible: None,
        reward_rule: RewardRule::DEFAULT,
        judge: None,
    };
}

/// One step of a task, with its own instruction and tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The name of its folder.
    pub name: String,
    /// What the agent is asked to do.
    pub instruction: String,
    /// The tree that is laid over the workspace before each test run.
    pub grading: TreeId,
    /// The whole workspace as the reference left it.
    pub solution: Option<TreeId>,
    /// The scripts that stand in for those two, in a task that is [from its image](Environment::from_image).
    pub scripts: Option<StageScripts>,
}

impl Stage {
    /// Whether it has a solution of either kind.
    pub fn is_solved(&self) -> bool {
        self.solution.is_some() || self.scripts.as_ref().is_some_and(|it| it.solution.is_some())
    }
}

/// The one stage that the `slice` setting runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// The tree that it starts from.
    pub workspace: TreeId,
    /// How many of the task's stages came before it. Their instructions stay in view.
    pub after: u32,
    /// The stage.
    pub stage: Stage,
}

/// The part of a task that one trial runs.
#[derive(Debug, Clone, Copy)]
pub struct StageSelection<'a> {
    /// The tree that the trial starts from.
    pub start: TreeId,
    /// Stages that are done before the trial starts.
    pub earlier: &'a [Stage],
    /// The stages to run.
    pub stages: &'a [Stage],
}

impl Task {
    /// A task with only what every task has.
    pub fn new(
        id: String,
        environment: Environment,
        tests: Tests,
        workspace: TreeId,
        stages: Vec<Stage>,
    ) -> Self {
        Self {
            id,
            source: None,
            environment,
            tests,
            workspace,
            stages,
            slice: None,
            architecture: None,
            hints: None,
            history: Vec::new(),
            case: None,
            ignore: Vec::new(),
            skill_folders: Vec::new(),
            mcp_servers: Vec::new(),
            dataset: None,
        }
    }

    /// Checks a task that came over the network. To Docker, a limit of 0 or less means none.
    pub fn validate(&self) -> Result<(), Invalid> {
        let is_mixed = self.every_stage().any(|it| it.scripts.is_some() != self.environment.from_image);
        let flaw = match self.stages[..] {
            [] => Some("has no stage"),
            _ if is_mixed => {
                Some("needs a procedure in each stage if it is from its image, and else in none")
            }
            _ => self.environments().find_map(Environment::flaw),
        };
        flaw.map_or(Ok(()), |flaw| Err(Invalid(format!("the task `{}` {flaw}", self.id))))
    }

    fn every_stage(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(self.slice.iter().map(|slice| &slice.stage))
    }

    /// The procedures of its stages and its slice.
    pub fn stage_scripts(&self) -> impl Iterator<Item = &StageScripts> {
        self.every_stage().flat_map(|stage| &stage.scripts)
    }

    fn stage_scripts_mut(&mut self) -> impl Iterator<Item = &mut StageScripts> {
        let stages = self.stages.iter_mut().chain(self.slice.iter_mut().map(|slice| &mut slice.stage));
        stages.flat_map(|stage| &mut stage.scripts)
    }

    /// The agent's environment and then those of its verifiers, each followed by its services'.
    pub fn environments(&self) -> impl Iterator<Item = &Environment> {
        let verifiers = self.stage_scripts().flat_map(|scripts| &scripts.verifier_environment);
        std::iter::once(&self.environment).chain(verifiers).flat_map(Environment::with_services)
    }

    /// Has the images that it would build pulled from a registry, to which `task build` has pushed them.
    pub fn pull_from(&mut self, registry: &str) {
        self.environment.pull_from(registry);
        for environment in self.stage_scripts_mut().flat_map(|scripts| &mut scripts.verifier_environment) {
            environment.pull_from(registry);
        }
    }

    /// What the agent reaches in one of its stages.
    pub fn agent_network(&self, stage: &Stage) -> Network {
        let own = stage.scripts.as_ref().and_then(|scripts| scripts.agent_network.clone());
        let network = own.unwrap_or_else(|| self.environment.usual_network());
        if self.environment.sealed { network.sealed() } else { network }
    }

    /// Its agent's sandbox. Sealing narrows the network of that, and not of the sandboxes that test the work.
    pub fn agent_environment(&self) -> Environment {
        let (mut environment, usual) = (self.environment.clone(), self.environment.usual_network());
        if self.every_stage().any(|stage| self.agent_network(stage) != usual) {
            environment.set_network(usual, true);
        }
        environment
    }

    /// The marks in its variables and headers, which a worker must fill in.
    fn placeholders(&self) -> impl Iterator<Item = Placeholder<'_>> {
        let scripts = self.stage_scripts().flat_map(StageScripts::scripts).map(|script| &script.env);
        let variables = self.environments().map(|environment| &environment.env).chain(scripts);
        let headers = self.mcp_servers.iter().flat_map(McpServer::header_values);
        variables.flat_map(|env| env.values()).chain(headers).flat_map(|value| Placeholder::all_in(value))
    }

    /// The names of the secrets that it needs of its worker.
    pub fn secrets(&self) -> BTreeSet<&str> {
        self.placeholders().filter_map(Placeholder::secret).collect()
    }

    /// Whether its verifier calls a model.
    pub fn needs_judge(&self) -> bool {
        self.placeholders().any(|placeholder| placeholder == Placeholder::JudgeKey)
    }

    /// What a setting runs of this task, if anything.
    pub fn select_stages(&self, setting: Setting) -> Option<StageSelection<'_>> {
        match setting {
            Setting::Scan | Setting::Draft | Setting::Choice => None,
            Setting::Full => {
                Some(StageSelection { start: self.workspace, earlier: &[], stages: &self.stages })
            }
            Setting::Slice => {
                let slice = self.slice.as_ref()?;
                let earlier = self.stages.get(..slice.after as usize)?;
                Some(StageSelection {
                    start: slice.workspace,
                    earlier,
                    stages: std::slice::from_ref(&slice.stage),
                })
            }
        }
    }

    /// Its answer key.
    pub fn key(&self) -> Option<Digest> {
        self.case.as_ref()?.key
    }

    /// Every blob that the task names. That of a tree may name others.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let starts = self.slice.iter().map(|slice| slice.workspace).chain([self.workspace]);
        let trees = self
            .every_stage()
            .flat_map(|stage| stage.solution.into_iter().chain([stage.grading]))
            .chain(self.stage_scripts().flat_map(|it| it.scripts().filter_map(|it| it.files)))
            .chain(self.environments().filter_map(|environment| Some(environment.build.as_ref()?.context)))
            .chain(self.environments().flat_map(|it| &it.container).flat_map(|it| it.files.values().copied()))
            .chain(starts)
            .chain(self.history.iter().copied());
        trees
            .map(|tree| tree.blob)
            .chain(self.stage_scripts().filter_map(|scripts| scripts.grading.blob()))
            .chain(self.case.iter().flat_map(|case| [case.work, case.base, case.author, case.key]).flatten())
    }
}

impl StageSelection<'_> {
    /// The same start, with only the last stage's tests to meet.
    #[must_use]
    pub fn as_one_stage(self) -> Self {
        Self { stages: &self.stages[self.stages.len().saturating_sub(1)..], earlier: &[], ..self }
    }

    /// The tree whose protected paths replace the agent's when the stage at this index is graded: its
    /// solution, or else the latest one before it, or else the start.
    pub fn trusted(&self, index: usize) -> TreeId {
        self.stages.iter().take(index + 1).rev().find_map(|stage| stage.solution).unwrap_or(self.start)
    }
}
