//! The flags that narrow or override a sweep file.

use std::{num::NonZeroU32, path::PathBuf};

use loopyard_core::{Money, SandboxKind, Setting};

/// Flags that narrow or override a sweep file.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// Models that each get a `solo` arm.
    pub models: Vec<String>,
    /// Files of predictions that each get an arm.
    pub predictions: Vec<PathBuf>,
    /// Globs of the ids of the tasks and questions to keep.
    pub tasks: Vec<String>,
    /// The settings to keep.
    pub settings: Vec<Setting>,
    /// Globs of the names of the file's arms to keep.
    pub arms: Vec<String>,
    /// The number of repeats.
    pub repeats: Option<NonZeroU32>,
    /// Trials at once.
    pub concurrency: Option<NonZeroU32>,
    /// The kind of sandbox.
    pub sandbox: Option<SandboxKind>,
    /// The budget.
    pub budget: Option<Money>,
    /// Further labels.
    pub labels: Vec<(String, String)>,
    /// The priority.
    pub priority: Option<i32>,
    /// The sweeps to take finished trials from. An empty text stands for the sweep's own name.
    pub reuse: Option<Vec<String>>,
    /// Whether the tasks that fail their controls are run too.
    pub keep_unsound: bool,
    /// Whether it goes on without the tasks that cannot be run.
    pub skip_unsupported: bool,
    /// Whether every task is sealed.
    pub sealed: bool,
    /// The model that tasks' verifiers call.
    pub judge: Option<String>,
    /// Whether it is only planned, so that a missing judge or secret is noted and not refused.
    pub is_only_planned: bool,
}
