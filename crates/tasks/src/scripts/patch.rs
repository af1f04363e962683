//! Applies a patch in a sandbox.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use loopyard_core::{Node, Script, Tree, TreePath};

use crate::LoadedScript;

/// Far longer than any patch takes.
const TIMEOUT: Duration = Duration::from_secs(600);

/// The script that applies a patch, and the files that it needs.
pub fn patch_script(patch: Bytes) -> (Script, Tree) {
    let script = Script {
        folder: Some("/tmp/loopyard-patch".into()),
        ..Script::new(include_str!("apply_patch.sh"), TIMEOUT)
    };
    (script, TreePath::new("patch").into_iter().map(|path| (path, Node::file(patch.clone()))).collect())
}

impl LoadedScript {
    /// The script that applies a task's prediction as this user, if it has one that is not empty.
    pub fn of_prediction(patches: &Tree, task: &str, user: Option<String>) -> Option<Self> {
        let patch = patches.at(task)?.content().filter(|it| !it.trim_ascii().is_empty())?;
        let (script, files) = patch_script(patch.clone());
        Some(Self { script: Script { user, ..script }, files: Some(Arc::new((&files).into())) })
    }
}
