//! SWE-bench's predictions: read from a file, and applied in a sandbox.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use loopyard_core::{Node, Refusal, Script, Source, Tree, TreePath};
use serde::Deserialize;

use crate::{
    Errand,
    swe_bench::records::{records, refuse},
};

/// Far longer than any patch takes.
const TIMEOUT: Duration = Duration::from_secs(600);

const HELP: &str = r#"Each prediction is like {"instance_id": "…", "model_name_or_path": "…", "model_patch": "diff --git …"}."#;

/// The script that applies a patch, and the files that it needs.
pub(crate) fn applying(patch: Bytes) -> (Script, Tree) {
    let script = Script {
        folder: Some("/tmp/loopyard-patch".into()),
        ..Script::new(include_str!("apply_patch.sh"), TIMEOUT)
    };
    (script, TreePath::new("patch").into_iter().map(|path| (path, Node::file(patch.clone()))).collect())
}

impl Errand {
    /// The one that applies a task's prediction as this user, if it has one that is not empty.
    pub fn of_prediction(patches: &Tree, task: &str, user: Option<String>) -> Option<Self> {
        let patch = patches.at(task)?.content().filter(|it| !it.trim_ascii().is_empty())?;
        let (script, files) = applying(patch.clone());
        Some(Self { script: Script { user, ..script }, files: Some(Arc::new((&files).into())) })
    }
}

#[derive(Deserialize)]
struct Prediction {
    instance_id: String,
    model_name_or_path: Option<String>,
    /// It may be null, but a file without the key is of another kind.
    #[serde(deserialize_with = "Option::deserialize")]
    model_patch: Option<String>,
}

/// A file of predictions.
#[derive(Debug, Clone)]
pub struct Predictions {
    /// The model that made them, if they all name the same one.
    pub model: Option<String>,
    /// Each patch, under its task's id.
    pub patches: Tree,
}

impl Predictions {
    /// Reads JSON Lines, a JSON list, or a JSON object by instance.
    pub fn read(source: &Source) -> Result<Self, Refusal> {
        let (mut patches, mut models) = (Tree::default(), Vec::new());
        for (line, prediction) in records::<Prediction>(source).map_err(|refusal| refusal.help(HELP))? {
            let id = &prediction.instance_id;
            let path = TreePath::new(id).ok().filter(|_| !id.contains('/'));
            let path =
                path.ok_or_else(|| refuse(source, line, format!("`{id}` cannot be a task's id")).help(HELP))?;
            if patches.get(&path).is_some() {
                let refusal = refuse(source, line, format!("there are two predictions for `{id}`"));
                return Err(
                    refusal.help("Keep one. Each model's and each repeat's need a file of their own.")
                );
            }
            patches.insert(path, Node::file(prediction.model_patch.unwrap_or_default()));
            models.push(prediction.model_name_or_path);
        }
        models.dedup();
        Ok(Self {
            model: models.pop().flatten().filter(|name| models.is_empty() && !name.trim().is_empty()),
            patches,
        })
    }
}
