//! The operator's say over a worker's sandboxes.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use loopyard_core::SandboxKind;

use crate::{PodSettings, TaskSecrets};

/// How to make sandboxes.
#[derive(Debug, Clone)]
pub struct Options {
    /// The kind. `Auto` is `Local` if bubblewrap works here, and else `Docker`.
    pub kind: SandboxKind,
    /// Loopyard's home, under which scratch folders are made.
    pub home: PathBuf,
    /// Folders of the host that no sandbox may see, wherever they are.
    pub private: Vec<PathBuf>,
    /// The Docker engine's address, in place of `DOCKER_HOST` or the usual socket.
    pub docker_host: Option<String>,
    /// Whether `local` makes control groups, where it may.
    pub cgroups: bool,
    /// Whether `local` starts sandboxes from templates, where it may.
    pub templates: bool,
    /// How long a supervisor may be silent before its sandbox counts as lost.
    pub patience: Duration,
    /// How `kubernetes` makes pods.
    pub pods: PodSettings,
    /// The `HOST:PORT` of this worker's coordinator, which a sealed pod must not be able to reach.
    pub coordinator: Option<String>,
    /// Whether a sandbox with a network may reach the host's own: in `local` all of it, and in `docker` its private addresses.
    pub shares_host_network: bool,
    /// Whether the credentials of the host's package mirrors and proxy go with their addresses.
    pub shares_credentials: bool,
    /// The secrets that tasks may ask for.
    pub secrets: TaskSecrets,
}

impl Options {
    /// The usual options.
    pub fn new(kind: SandboxKind, home: &Path) -> Self {
        let private = std::env::current_dir().into_iter().chain([home.to_owned()]).collect();
        Self {
            kind,
            home: home.to_owned(),
            private,
            docker_host: None,
            cgroups: true,
            templates: true,
            patience: Duration::from_secs(120),
            pods: PodSettings::default(),
            coordinator: None,
            shares_host_network: true,
            shares_credentials: false,
            secrets: TaskSecrets::from_environment(),
        }
    }
}
