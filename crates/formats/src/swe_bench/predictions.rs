//! Reads a file of SWE-bench's predictions.

use loopyard_core::{InputError, Node, Source, Tree, TreePath};
use serde::Deserialize;

use crate::swe_bench::records::{records, refuse};

const HELP: &str = r#"Each prediction is like {"instance_id": "…", "model_name_or_path": "…", "model_patch": "diff --git …"}."#;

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
    pub fn read(source: &Source) -> Result<Self, InputError> {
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
