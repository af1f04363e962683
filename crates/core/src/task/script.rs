//! One of a task's own commands.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::TreeId;

/// A command, with the files that it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// The shell command.
    pub command: String,
    /// Variables beside the environment's.
    pub env: BTreeMap<String, String>,
    /// Who runs it. By default, the image's user.
    pub user: Option<String>,
    /// How long it may take.
    pub timeout: Duration,
    /// The tree that is laid down first.
    pub files: Option<TreeId>,
    /// Where. By default, over the workspace.
    pub folder: Option<String>,
    /// How it is tried again, if it checks that something has come up.
    pub retries: Option<Retries>,
    /// The service that it runs in, if it does not run in the agent's container.
    pub service: Option<String>,
}

/// How a check is repeated until it passes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Retries {
    /// How many failures are too many.
    pub count: u32,
    /// The wait after each.
    pub interval: Duration,
    /// For how long failures are not yet counted.
    pub grace: Duration,
    /// The wait after each of those.
    pub grace_interval: Duration,
}

impl Script {
    /// A command that needs no file, run once by the image's user.
    pub fn new(command: impl Into<String>, timeout: Duration) -> Self {
        let (command, env) = (command.into(), BTreeMap::new());
        Self { command, env, user: None, timeout, files: None, folder: None, retries: None, service: None }
    }
}
