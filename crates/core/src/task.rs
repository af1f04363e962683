//! A task as it travels: its settings, with its files named by digest.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Case, Digest, Invalid, Policy, Setting, TreePath};

/// Folders that a sandbox needs for itself.
const RESERVED: [&str; 9] = ["bin", "dev", "env", "etc", "lib", "proc", "sys", "tmp", ".loopyard"];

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
    /// The tree that the first stage starts from.
    pub workspace: Digest,
    /// Its stages in order. There is at least one.
    pub stages: Vec<Stage>,
    /// What the `slice` setting runs.
    pub slice: Option<Slice>,
    /// A note on how its code is laid out, for an arm that is given one.
    #[serde(default)]
    pub architecture: Option<String>,
    /// Hints on what is to be done, for an arm that is given them.
    #[serde(default)]
    pub hints: Option<String>,
    /// The layers that take the workspace through its project's real history, in finer steps than its stages.
    #[serde(default)]
    pub history: Vec<Digest>,
    /// What an audit of it is given.
    #[serde(default)]
    pub case: Option<Case>,
}

/// What a task's sandboxes are like.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// The container image. The `local` sandbox shows the host's programs instead.
    pub image: Option<String>,
    /// A command that fills `/env`, once for all trials.
    pub setup: Option<String>,
    /// Variables that every command sees.
    pub env: BTreeMap<String, String>,
    /// Where the workspace is.
    pub workdir: String,
    /// The image's user that commands run as.
    pub user: Option<String>,
    /// Processor time, in cores.
    pub cpus: Option<f64>,
    /// Memory, in bytes.
    pub memory: u64,
    /// Processes and threads at once.
    pub processes: u32,
    /// Whether the agent and the tests may use the network.
    pub network: bool,
    /// Whether a trial whose sandbox is lost starts again, since it keeps state outside the workspace.
    #[serde(default)]
    pub restart: bool,
}

impl Environment {
    /// Whether a folder can hold a workspace.
    pub fn is_fit_workdir(path: &str) -> bool {
        let Some(Ok(path)) = path.strip_prefix('/').map(TreePath::new) else { return false };
        path.as_bytes() != b"usr" && !RESERVED.iter().any(|name| path.parts().next() == Some(name.as_bytes()))
    }

    /// Whether so many cores can be a limit.
    pub fn is_fit_cpus(cpus: f64) -> bool {
        (0.01..=4096.0).contains(&cpus)
    }

    /// Whether a process can be given this variable.
    pub fn is_fit_variable(name: &str, value: &str) -> bool {
        !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0')
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            image: None,
            setup: None,
            env: BTreeMap::new(),
            workdir: "/repo".into(),
            user: None,
            cpus: None,
            memory: 2 << 30,
            processes: 1024,
            network: false,
            restart: false,
        }
    }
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
    #[serde(default)]
    pub policy: Option<Policy>,
}

impl Tests {
    /// Those of a task that is only audited.
    pub const NONE: Self =
        Self { command: String::new(), timeout: Duration::ZERO, protected: Vec::new(), policy: None };
}

/// One step of a task, with its own instruction and tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The name of its folder.
    pub name: String,
    /// What the agent is asked to do.
    pub instruction: String,
    /// The tree that is laid over the workspace before each test run.
    pub grading: Digest,
    /// The whole workspace as the reference left it.
    pub solution: Option<Digest>,
}

/// The one stage that the `slice` setting runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// The tree that it starts from.
    pub workspace: Digest,
    /// How many of the task's stages came before it. Their instructions stay in view.
    pub after: u32,
    /// The stage.
    pub stage: Stage,
}

/// The part of a task that one trial runs.
#[derive(Debug, Clone, Copy)]
pub struct Course<'a> {
    /// The tree that the trial starts from.
    pub start: Digest,
    /// Stages that are done before the trial starts.
    pub earlier: &'a [Stage],
    /// The stages to run.
    pub stages: &'a [Stage],
}

impl Task {
    /// Checks a task that came over the network. To Docker, a limit of 0 or less means none.
    pub fn validate(&self) -> Result<(), Invalid> {
        let Environment { workdir, cpus, memory, processes, env, .. } = &self.environment;
        let rules = [
            (!self.stages.is_empty(), "has no stage"),
            (Environment::is_fit_workdir(workdir), "has a `workdir` that cannot hold a workspace"),
            (cpus.is_none_or(Environment::is_fit_cpus), "has `cpus` out of range"),
            (
                (1..=i64::MAX as u64).contains(memory) && *processes > 0,
                "must limit its `memory` and `processes`",
            ),
            (
                env.iter().all(|(name, value)| Environment::is_fit_variable(name, value)),
                "has an unfit variable in `env`",
            ),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, flaw)| Err(Invalid(format!("the task `{}` {flaw}", self.id))))
    }

    /// What a setting runs of this task, if anything.
    pub fn course(&self, setting: Setting) -> Option<Course<'_>> {
        match setting {
            Setting::Draft | Setting::Choice => None,
            Setting::Full => Some(Course { start: self.workspace, earlier: &[], stages: &self.stages }),
            Setting::Slice => {
                let slice = self.slice.as_ref()?;
                let earlier = self.stages.get(..slice.after as usize)?;
                Some(Course { start: slice.workspace, earlier, stages: std::slice::from_ref(&slice.stage) })
            }
        }
    }

    /// Its answer key.
    pub fn key(&self) -> Option<Digest> {
        self.case.as_ref()?.key
    }

    /// Every tree, layer and other blob that the task names.
    pub fn trees(&self) -> impl Iterator<Item = Digest> {
        let stages = self.stages.iter().chain(self.slice.iter().map(|slice| &slice.stage));
        let starts = self.slice.iter().map(|slice| slice.workspace).chain([self.workspace]);
        stages
            .flat_map(|stage| stage.solution.into_iter().chain([stage.grading]))
            .chain(starts)
            .chain(self.history.iter().copied())
            .chain(self.case.iter().flat_map(|case| [case.work, case.base, case.author, case.key]).flatten())
    }
}

impl Course<'_> {
    /// The same start, with only the last stage's tests to meet.
    #[must_use]
    pub fn as_one_stage(self) -> Self {
        Self { stages: &self.stages[self.stages.len().saturating_sub(1)..], earlier: &[], ..self }
    }

    /// The tree whose protected paths replace the agent's when the stage at this index is graded: its
    /// solution, or else the latest one before it, or else the start.
    pub fn trusted(&self, index: usize) -> Digest {
        self.stages.iter().take(index + 1).rev().find_map(|stage| stage.solution).unwrap_or(self.start)
    }
}
