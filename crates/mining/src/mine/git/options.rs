//! The user's choices of how a mined repository is tested.

/// What the user says of the tests. With nothing said, they are found by name, and run as the project runs them.
#[derive(Debug, Clone, Default)]
pub struct Testing {
    /// The command that runs them.
    pub command: Option<String>,
    /// The command that installs what they need.
    pub setup: Option<String>,
    /// The Python packages that they need, beside pytest and the project's own dependencies.
    pub requirements: Vec<String>,
    /// The files and folders that hold them.
    pub tests: Vec<String>,
    /// The image.
    pub image: Option<String>,
}
