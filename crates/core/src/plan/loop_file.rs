//! A loop that a user has written in Python.

use serde::{Deserialize, Serialize};

/// The file of a loop, with what it needs to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopFile {
    /// The arm's `loop`, as the sweep file gives it. It changes no outcome.
    pub name: String,
    /// Its text.
    pub source: String,
    /// The packages that it declares, as pip takes them.
    pub dependencies: Vec<String>,
    /// The image that it runs in, where sandboxes are containers.
    pub image: String,
}

impl LoopFile {
    /// The arm's option that holds the table which the loop sees as its own options.
    pub const OPTIONS: &str = "options";
}
