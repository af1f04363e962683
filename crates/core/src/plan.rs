//! A plan: a sweep file with every path, prompt, model and price resolved and frozen.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Arm, Grid, Invalid, Model, Money, Task};

words! {
    /// How much of a task is run.
    Setting {
        /// One stage, from where the reference left the stage before.
        Slice = "slice",
        /// Every stage in order.
        Full = "full",
    }
}

words! {
    /// A way to isolate commands.
    SandboxKind {
        /// Whichever kind the worker has.
        Auto = "auto",
        /// Bubblewrap, with the host's programs.
        Local = "local",
        /// A Docker container.
        Docker = "docker",
        /// A pod.
        Kubernetes = "kubernetes",
    }
}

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
}

impl Plan {
    /// The scheduler keeps a byte for each trial, so this bounds its memory.
    pub const MAX_TRIALS: u64 = 100_000_000;

    /// The model in each role of each arm.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.arms.iter().flat_map(|arm| arm.models.values())
    }

    /// Checks what the scheduler relies on, for a plan that came over the network.
    pub fn validate(&self) -> Result<(), Invalid> {
        distinct("arm", self.arms.iter().map(|arm| arm.name.as_str()))?;
        distinct("task", self.tasks.iter().map(|task| task.id.as_str()))?;
        distinct("setting", self.settings.iter().map(|setting| setting.as_str()))?;
        self.tasks.iter().try_for_each(Task::validate)?;
        self.models().try_for_each(|model| Model::check_params(&model.params))?;

        match Grid::new(self).trials() {
            0 => Err(Invalid("the sweep has no trials".into())),
            1..=Self::MAX_TRIALS => Ok(()),
            trials => {
                Err(Invalid(format!("the sweep has {trials} trials; the most is {}", Self::MAX_TRIALS)))
            }
        }
    }
}

fn distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Invalid(format!("the {kind} `{name}` appears twice"))),
        None => Ok(()),
    }
}
