//! What an arm adds to its agent, or takes from it, so that a sweep can ask whether that helps.

use serde::{Deserialize, Serialize};

use crate::{McpServer, TreeId};

/// An arm's skills, MCP servers and extra instructions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Additions {
    /// Trees that each hold the folders of some skills.
    pub skills: Vec<TreeId>,
    /// Whether a task's own skills are removed.
    pub drops_task_skills: bool,
    /// Servers beside a task's own.
    pub mcp_servers: Vec<McpServer>,
    /// Whether a task's own servers are left out.
    pub drops_task_servers: bool,
    /// Texts that follow each stage's instruction.
    pub instructions: Vec<String>,
}

impl Additions {
    /// The keys of an arm that set them.
    pub const KEYS: [&str; 3] = ["skills", "mcp", "instructions"];

    /// The value of such a key that gives the agent none.
    pub const NONE: &str = "none";

    /// The value that gives it only what the task has, which is the default.
    pub const TASK: &str = "task";
}
