//! How a container is set up and started, beyond its image and its limits.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{Network, Script, TreeId};

/// How a container is set up and started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Container {
    /// In place of its image's `ENTRYPOINT`. The image's `CMD` is then not used.
    pub entry_point: Option<CommandLine>,
    /// In place of its image's `CMD`.
    pub command: Option<CommandLine>,
    /// When that is started again.
    pub restart: Option<Restart>,
    /// The check that it is ready, in place of its image's.
    pub health_check: Option<Script>,
    /// What must hold of other containers before it starts, by their names.
    pub depends_on: BTreeMap<String, Readiness>,
    /// What it calls itself.
    pub hostname: Option<String>,
    /// Further names by which the other containers reach it.
    pub aliases: Vec<String>,
    /// Whether it has the agent's container's network, loopback address included.
    pub shares_network: bool,
    /// Further entries of its `/etc/hosts`: an address for each name.
    pub extra_hosts: BTreeMap<String, String>,
    /// Its name servers, in place of the usual ones.
    pub name_servers: Vec<String>,
    /// The folders that it shares with other containers.
    pub volumes: Vec<Volume>,
    /// Folders that are held in memory: the mount options of each, by its path.
    pub memory_folders: BTreeMap<String, String>,
    /// Files of the task that are copied into it. Each tree holds one file or folder, and is under the path of that.
    pub files: BTreeMap<String, TreeId>,
}

/// A program and its arguments, which no shell reads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    /// The program, and then each argument.
    pub words: Vec<String>,
}

/// A folder that containers share. It starts with what the first one's image has there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    /// Its name among the task's containers.
    pub name: String,
    /// Where this container has it.
    pub path: String,
    /// Whether this container may only read it.
    pub is_read_only: bool,
}

words! {
    /// When a container's command is started again.
    Restart {
        /// Whenever it ends.
        Always = "always",
        /// If it ends with a status other than 0.
        OnFailure = "on-failure",
    }
}

words! {
    /// What one container waits for in another.
    Readiness {
        /// Its command has been started.
        Started = "service_started",
        /// Its health check has passed.
        Healthy = "service_healthy",
        /// Its command has ended with the status 0.
        Completed = "service_completed_successfully",
    }
}

impl Container {
    /// The name of the container that the agent works in.
    pub const MAIN: &str = "main";

    /// Whether its names, addresses and paths are only that. An engine takes some other words as ways to its host.
    pub fn is_fit(&self) -> bool {
        let volume_names = self.volumes.iter().map(|volume| &volume.name);
        let mut names =
            self.hostname.iter().chain(&self.aliases).chain(self.extra_hosts.keys()).chain(volume_names);
        let mut addresses = self.extra_hosts.values().chain(&self.name_servers);
        let volume_paths = self.volumes.iter().map(|volume| &volume.path);
        let mut paths = volume_paths.chain(self.memory_folders.keys()).chain(self.files.keys());

        names.all(|name| Network::is_host_name(name))
            && addresses.all(|address| address.parse::<IpAddr>().is_ok())
            && paths.all(|path| path.len() > 1 && path.starts_with('/') && !path.starts_with("/.loopyard"))
    }
}
