//! A plan: a sweep file with every path, prompt, model and price resolved and frozen.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Adaptive, Arm, Digest, Fork, GRADER_VERSION, History, Invalid, Leaderboard, Model, Money, Price,
    Question, RaceMetric, Task, plan::setting::Setting, task::sandbox_kind::SandboxKind,
};

/// What a sweep runs: arms × tasks × settings × repeats.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The sweep's name.
    pub name: String,
    /// The sweep file's path on the machine that read it.
    pub file: String,
    /// The seed of every random choice.
    pub seed: u64,
    /// How often each arm meets each task.
    pub repeats: u32,
    /// How much of each task is run.
    pub settings: Vec<Setting>,
    /// The kind of sandbox that a worker must have.
    pub sandbox: SandboxKind,
    /// The tasks.
    pub tasks: Vec<Task>,
    /// The arms.
    pub arms: Vec<Arm>,
    /// The questions, which each controller is asked.
    pub questions: Vec<Question>,
    /// The control points that its trials start from, if they do not start afresh.
    pub forks: Vec<Fork>,
    /// Set if arms that cannot be among the best are stopped early.
    pub adaptive: Option<Adaptive>,
    /// Set if earlier results order its tasks.
    pub history: Option<History>,
    /// Set if each arm runs only until its place among earlier results is known.
    pub leaderboard: Option<Leaderboard>,
    /// The sweeps whose finished trials it takes where they are the same, each by its id, or all under a name.
    pub reuse: Vec<String>,
    /// Whether a task that fails its controls is run all the same.
    pub keep_unsound: bool,
    /// The [`GRADER_VERSION`] of the coordinator that accepted it.
    pub grader_version: u32,
    /// The model that its tasks' verifiers call, if some do.
    pub judge: Option<Model>,
    /// The tasks that were named and cannot be run: why, by each one's id.
    pub skipped: BTreeMap<String, String>,
}

/// The settings of a sweep that cannot change an outcome, and so may change while it runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    /// Trials at once. Without it, the workers' slots are the only bound.
    pub concurrency: Option<u32>,
    /// The most that the sweep may be billed.
    pub budget: Option<Money>,
    /// The user's own tags.
    pub labels: BTreeMap<String, String>,
    /// A sweep with a higher one gets each free slot, and each turn at a provider, first.
    pub priority: i32,
}

/// What may change as a sweep is resumed. What is not given stays as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Resumption {
    /// The budget, which includes what has been spent.
    pub budget: Option<Money>,
    /// The repeats, which can only rise.
    pub repeats: Option<u32>,
    /// The priority.
    pub priority: Option<i32>,
}

impl Default for Plan {
    /// One repeat of nothing.
    fn default() -> Self {
        Self {
            name: String::new(),
            file: String::new(),
            seed: 0,
            repeats: 1,
            settings: Vec::new(),
            sandbox: SandboxKind::Auto,
            tasks: Vec::new(),
            arms: Vec::new(),
            questions: Vec::new(),
            forks: Vec::new(),
            adaptive: None,
            history: None,
            leaderboard: None,
            reuse: Vec::new(),
            keep_unsound: false,
            grader_version: GRADER_VERSION,
            judge: None,
            skipped: BTreeMap::new(),
        }
    }
}

impl Plan {
    /// The most trials that a sweep which reuses others may have. The search holds about 150 bytes for each.
    pub const MAX_REUSING_TRIALS: u64 = 2_000_000;

    /// The scheduler keeps a byte for each trial, so this bounds its memory.
    pub const MAX_TRIALS: u64 = 100_000_000;

    /// The longest name of a sweep or a schedule, in bytes.
    pub const MAX_NAME_BYTES: usize = 200;

    /// Whether its sweep only holds results that were made elsewhere.
    pub fn is_imported(&self) -> bool {
        self.arms.is_empty()
    }

    /// A plan with this one's name, file, seed and sandbox, and nothing to run.
    pub fn emptied(&self) -> Self {
        Self {
            name: self.name.clone(),
            file: self.file.clone(),
            seed: self.seed,
            sandbox: self.sandbox,
            keep_unsound: self.keep_unsound,
            judge: self.judge.clone(),
            ..Self::default()
        }
    }

    /// What its arms are compared by, if it is adaptive and that is not their success rate.
    pub fn raced_on(&self) -> Option<RaceMetric> {
        self.adaptive.map(|adaptive| adaptive.metric).filter(|metric| *metric != RaceMetric::Ssr)
    }

    /// The rate that its history gives a task.
    pub fn earlier_rate(&self, task: usize) -> Option<f64> {
        self.history.as_ref()?.rate(&self.tasks[task].id)
    }

    /// The model in each role of each arm, and the judge.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.arms.iter().flat_map(|arm| arm.models.values()).chain(&self.judge)
    }

    /// Those that one arm's trials may call.
    pub fn models_of<'a>(&'a self, arm: &'a Arm) -> impl Iterator<Item = &'a Model> {
        arm.models.values().chain(&self.judge)
    }

    /// Whether an arm's trials may call a model that is not known to be free.
    pub fn may_cost(&self, arm: &Arm) -> bool {
        self.models_of(arm).any(|model| !model.price.as_ref().is_some_and(Price::is_free))
    }

    /// Those that its trials can call. A question calls only a controller.
    pub fn called_models(&self) -> impl Iterator<Item = &Model> {
        let roles = self.arms.iter().flat_map(|arm| &arm.models);
        let called = roles.filter(|(role, _)| !self.tasks.is_empty() || *role == Arm::CONTROLLER);
        called.map(|(_, model)| model).chain(&self.judge)
    }

    /// Whether a worker with the `local` sandbox must leave it to others.
    pub fn needs_containers(&self) -> bool {
        let needs_one = |task: &Task| match self.sandbox.uses_host_programs() {
            true => task.environment.from_image,
            false => task.environment.needs_container(),
        };
        self.tasks.iter().any(needs_one)
    }

    /// The indices of the arms that are asked the questions: the first with each controller.
    pub fn answerers(&self) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        (0..self.arms.len())
            .filter(|arm| self.arms[*arm].question_key().is_some_and(|key| seen.insert(key)))
            .collect()
    }

    /// The blobs that its submitter must store first.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let questions = self.questions.iter().map(|question| question.input);
        let skills = self.arms.iter().flat_map(|arm| &arm.additions).flat_map(|additions| &additions.skills);
        let files = self.arms.iter().flat_map(|arm| &arm.program).flat_map(|program| &program.files);
        self.tasks
            .iter()
            .flat_map(Task::blobs)
            .chain(questions)
            .chain(self.arms.iter().filter_map(|arm| arm.patches))
            .chain(skills.chain(files).map(|tree| tree.blob))
    }

    /// Checks the length of a sweep's name.
    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if name.len() > Self::MAX_NAME_BYTES {
            return Err(Invalid(format!("a sweep's name has at most {} bytes", Self::MAX_NAME_BYTES)));
        }
        Ok(())
    }
}
