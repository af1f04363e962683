//! An outside agent: a command-line program that does the agent's work, and calls its model through the gateway.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::TreeId;

/// How to install, start and continue an outside agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// Its name in the sweep file. It changes no outcome.
    pub name: String,
    /// The command that fills `/agent`, with the network.
    pub install: Option<String>,
    /// The image that this runs in, if that is not each task's own.
    pub install_image: Option<String>,
    /// The command that works on an assignment in a new conversation.
    pub start: String,
    /// The command that works on a further one in the same conversation.
    pub resume: Option<String>,
    /// Variables that both see.
    pub env: BTreeMap<String, String>,
    /// The trees that are in `/agent` before `install` runs.
    pub files: Vec<TreeId>,
    /// The arm's roles that it may call, beside the agent's.
    pub roles: Vec<String>,
}

impl Program {
    /// The variables that it is given.
    pub const VARIABLES: [&str; 10] = [
        "LOOPYARD_ASSIGNMENT",
        "LOOPYARD_STATE",
        "LOOPYARD_GATEWAY",
        "LOOPYARD_KEY",
        "LOOPYARD_MODEL",
        "LOOPYARD_API",
        "LOOPYARD_MAX_OUTPUT_TOKENS",
        "LOOPYARD_CONTEXT_WINDOW",
        "LOOPYARD_SKILLS",
        "LOOPYARD_MCP",
    ];

    /// The variables that give it the key, the model and the API of another role.
    pub fn variables_of(role: &str) -> [String; 3] {
        ["KEY", "MODEL", "API"].map(|what| format!("LOOPYARD_{what}_{}", role.to_uppercase()))
    }
}
