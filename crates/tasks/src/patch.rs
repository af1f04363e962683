//! Patches as SWE-bench's predictions hold them: read from a file, applied in a sandbox, and made from a trial's work.

use std::{collections::BTreeMap, fs, io, sync::Arc, time::Duration};

use bytes::Bytes;
use loopyard_core::{Node, Refusal, Script, Source, Tree, TreePath};
use serde::Deserialize;
use serde_json::Value;

use crate::{Errand, disk, git::git};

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
        let patch =
            patches.get(&TreePath::new(task).ok()?)?.content().filter(|it| !it.trim_ascii().is_empty())?;
        let (script, files) = applying(patch.clone());
        Some(Self { script: Script { user, ..script }, files: Some(Arc::new(files)) })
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

/// A record's line is seldom short enough to quote.
pub(crate) fn refuse(source: &Source, line: usize, message: impl std::fmt::Display) -> Refusal {
    Refusal::at(source.path(), line, "", message)
}

/// The records of one of SWE-bench's files, each with its line: JSON Lines, a JSON list, or a JSON object by `instance_id`.
pub(crate) fn records<T: serde::de::DeserializeOwned>(source: &Source) -> Result<Vec<(usize, T)>, Refusal> {
    type Raw<'a> = &'a serde_json::value::RawValue;
    let text = source.text();
    let whole = match serde_json::from_str::<Value>(text) {
        Ok(Value::Object(object))
            if !object.contains_key("instance_id") && object.values().all(Value::is_object) =>
        {
            serde_json::from_str::<BTreeMap<String, Raw<'_>>>(text).map(|by_id| by_id.into_values().collect())
        }
        Ok(Value::Object(_)) => serde_json::from_str(text).map(|only| vec![only]),
        _ if text.trim_start().starts_with('[') => serde_json::from_str::<Vec<Raw<'_>>>(text),
        _ => serde_json::Deserializer::from_str(text).into_iter().collect(),
    };
    let whole = whole
        .map_err(|error| refuse(source, error.line().max(1), format!("this is not valid JSON: {error}")))?;
    if whole.is_empty() {
        return Err(Refusal::of(source.path(), "the file holds no record"));
    }

    let breaks: Vec<_> = text.match_indices('\n').map(|(place, _)| place).collect();
    let read = |raw: Raw<'_>| {
        let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
        let line = 1 + breaks.partition_point(|place| *place < start);
        let record = serde_json::from_str(raw.get()).and_then(serde_json::from_value::<T>);
        Ok((
            line,
            record.map_err(|error| {
                refuse(source, line, loopyard_core::text::shorten(&error.to_string(), 300))
            })?,
        ))
    };
    whole.into_iter().map(read).collect()
}

/// The changes from one tree to another as a patch that `git apply` takes, and the new files that it leaves out
/// because the repository ignores them.
pub async fn git_patch(before: &Tree, after: &Tree) -> io::Result<(String, Vec<String>)> {
    let changed = before.changes_to(after).0;
    let is_wanted = |path: &TreePath| {
        (changed.contains_key(path) || path.name() == b".gitignore") && !disk::is_left_out(path)
    };

    let scratch = tempfile::tempdir()?;
    let (folder, work) = (scratch.path(), scratch.path().join("work"));
    let run = async |arguments: &[&str]| {
        git(
            folder,
            &[&["-c", "core.excludesFile=/dev/null", "--git-dir=git", "--work-tree=work"], arguments]
                .concat(),
        )
        .await
    };
    git(folder, &["init", "--quiet", "--bare", "--template=", "git"]).await?;
    // The repository's own attributes could change bytes, or have a program run.
    let attributes = folder.join("git/info/attributes");
    fs::create_dir_all(folder.join("git/info"))?;
    fs::write(&attributes, "* -text -filter -ident !diff !working-tree-encoding\n")?;

    let (mut trees, mut untracked) = (Vec::new(), Vec::new());
    for (tree, flags) in [(before, &["--all", "--force"][..]), (after, &["--all"])] {
        let wanted = tree.iter().filter(|(path, _)| is_wanted(path));
        disk::write_tree(&work, &wanted.map(|(path, node)| (path.clone(), node.clone())).collect())?;
        run(&[&["add"], flags].concat()).await?;
        // Files of the same size, written within one tick of the clock, could pass for unchanged.
        run(&["add", "--renormalize", "--update"]).await?;
        trees.push(String::from_utf8_lossy(&run(&["write-tree"]).await?).trim().to_owned());
        untracked = run(&["ls-files", "--others", "-z"]).await?;
        fs::remove_dir_all(&work)?;
    }
    let ignored = String::from_utf8_lossy(&untracked).split_terminator('\0').map(String::from).collect();

    fs::create_dir(&work)?;
    let diff = ["diff-tree", "--patch", "--binary", "--no-renames", &trees[0], &trees[1]];
    if let Ok(text) = String::from_utf8(run(&diff).await?) {
        return Ok((text, ignored));
    }
    // JSON holds only Unicode, and git's binary form is ASCII.
    fs::write(&attributes, "* -diff\n")?;
    let patch = run(&[&["-c", "core.quotePath=true"], &diff[..]].concat()).await?;
    Ok((String::from_utf8(patch).map_err(io::Error::other)?, ignored))
}
