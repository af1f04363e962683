//! The network that a trial had, and what it did with that.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::NetworkMode;

/// The hosts that sandboxes asked their worker for. A sandbox with the public network asks for none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// Those that were allowed.
    pub reached: BTreeSet<String>,
    /// Those that were not.
    pub refused: BTreeSet<String>,
    /// Whether there were more than are listed.
    pub has_more: bool,
}

/// The network of one trial.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NetworkUse {
    /// The widest that its agent had.
    pub mode: NetworkMode,
    /// Whether its task was sealed, so that the repositories in its image had no history.
    pub sealed: bool,
    /// The hosts that its agent and its tests asked for.
    pub hosts: Traffic,
}

impl Traffic {
    /// How many hosts each list holds. A scan of addresses must not fill the journal.
    const MAX_HOSTS: usize = 200;

    /// Notes one host.
    pub fn note(&mut self, host: &str, is_allowed: bool) {
        let hosts = if is_allowed { &mut self.reached } else { &mut self.refused };
        if hosts.len() < Self::MAX_HOSTS {
            hosts.insert(host.to_owned());
        }
        self.has_more |= !hosts.contains(host);
    }

    /// Adds other traffic.
    pub fn add(&mut self, other: &Self) {
        other.reached.iter().for_each(|host| self.note(host, true));
        other.refused.iter().for_each(|host| self.note(host, false));
        self.has_more |= other.has_more;
    }

    /// Whether no host was asked for.
    pub fn is_empty(&self) -> bool {
        self.reached.is_empty() && self.refused.is_empty()
    }
}

impl NetworkUse {
    /// Its facts for people to read, each with its name. One that does not apply is empty.
    pub fn facts(network: Option<&Self>) -> [(&'static str, String); 3] {
        let mode = network.map(|it| format!("{}{}", it.mode, if it.sealed { ", sealed" } else { "" }));
        let list = |hosts: &BTreeSet<String>| Vec::from_iter(hosts.iter().map(String::as_str)).join(", ");
        [
            ("Network", mode.unwrap_or_default()),
            ("Reached", network.map(|it| list(&it.hosts.reached)).unwrap_or_default()),
            ("Refused", network.map(|it| list(&it.hosts.refused)).unwrap_or_default()),
        ]
    }
}
