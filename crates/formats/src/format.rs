//! What a task format must provide.

use async_trait::async_trait;
use loopyard_core::{InputError, Source, Task};

use crate::Loader;

/// Looks up one of the user's environment variables.
pub(crate) type Variables = fn(&str) -> Option<String>;

/// A way to lay a task out in a folder.
#[async_trait]
pub(crate) trait TaskFormat: Sync {
    /// Whether the folder of this `task.toml` is in the format.
    fn recognises(&self, source: &Source) -> bool;

    /// Reads and checks the task, and stores its trees.
    async fn read(&self, source: &Source, loader: &Loader, variables: Variables) -> Result<Task, InputError>;
}
