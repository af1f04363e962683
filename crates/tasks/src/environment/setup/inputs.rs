//! What a run of `setup` took from its workspace. Any other workspace that has the same can share that run.

use std::collections::BTreeSet;

use loopyard_core::{Digest, Hasher, Node, StoredTree, TreePath};
use serde::{Deserialize, Serialize};

/// A command that reads more paths than this reads the project itself, and no other workspace will match.
const MAX_PATHS: usize = 1000;

/// A tool may only ask whether one of the root's files of these kinds exists, which leaves no trace.
const SETTINGS_ENDINGS: [&str; 11] =
    ["toml", "json", "lock", "txt", "cfg", "ini", "yaml", "yml", "xml", "mod", "sum"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Inputs {
    /// All of the workspace.
    Everything,
    /// The files that were read, and the folders that were listed. The root is the empty text.
    Paths(BTreeSet<String>),
}

impl Inputs {
    /// The inputs of a command that touched these paths, if its sandbox could tell.
    pub(super) fn of(reads: Option<Vec<Option<TreePath>>>) -> Self {
        let Some(reads) = reads else { return Self::Everything };
        let is_git = |path: &TreePath| path.parts().next() == Some(b".git");
        let (git, others): (Vec<_>, Vec<_>) =
            reads.into_iter().partition(|path| path.as_ref().is_some_and(is_git));

        // The commit's id depends on every file.
        let has_commit =
            |path: &TreePath| matches!(path.parts().nth(1), Some(b"objects" | b"refs" | b"index"));
        let text = |path: Option<TreePath>| {
            String::from_utf8(path.map_or(Vec::new(), |it| it.as_bytes().into())).ok()
        };
        match others.into_iter().map(text).collect::<Option<BTreeSet<_>>>() {
            Some(paths) if paths.len() <= MAX_PATHS && !git.iter().flatten().any(has_commit) => {
                Self::Paths(paths)
            }
            _ => Self::Everything,
        }
    }

    /// A digest of what a workspace has at these inputs, and at the paths that `script` could ask after.
    pub(super) fn fingerprint(&self, script: &str, workspace: &StoredTree) -> Digest {
        let Self::Paths(paths) = self else { return workspace.fingerprint() };
        let is_read =
            |path: &TreePath| str::from_utf8(path.as_bytes()).is_ok_and(|path| paths.contains(path));
        let words: BTreeSet<_> =
            script.split(|it: char| !it.is_alphanumeric() && !"._-/".contains(it)).collect();
        let is_asked_after = |path: &TreePath| {
            let (text, ending) = (path.to_string(), path.as_path().extension().unwrap_or_default());
            let is_settings = text.starts_with('.') || SETTINGS_ENDINGS.iter().any(|it| ending == *it);
            words.contains(&*text)
                || words.contains(&*format!("./{text}"))
                || (is_settings && path.parent().is_none())
        };

        let mut hasher = Hasher::default();
        hasher.update(format!("{paths:?}"));
        hasher.update(
            workspace.only(|path, node| is_read(path) && !Node::is_folder(node)).fingerprint().bytes(),
        );
        for (path, _) in workspace.iter() {
            if path.parent().map_or(paths.contains(""), |folder| is_read(&folder)) || is_asked_after(path) {
                hasher.update(path.as_bytes());
                hasher.update([0]);
            }
        }
        hasher.finish()
    }
}
