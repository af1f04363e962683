//! Works out which files a sandbox has: those of a tree, and what `setup` left beside them.

use std::{sync::Arc, time::Duration};

use loopyard_core::{StoredChanges, StoredTree, TreePath};
use loopyard_sandbox::{FileAges, Template};

use crate::environment::file_ages;

/// A tree as a sandbox has it.
pub(super) struct Layout {
    /// The files that the repository tracks: the tree, with `setup`'s edits.
    pub(super) tracked: StoredTree,
    pub(super) edited: StoredChanges,
    /// What `setup` left beside them.
    pub(super) added: StoredTree,
    /// The outermost paths of that, which `git status` passes over.
    pub(super) excluded: Vec<TreePath>,
}

/// A template, and what is in it. It has a layer for each kind of repository.
pub(crate) struct FilledTemplate {
    pub(super) template: Arc<Template>,
    pub(super) layout: Layout,
}

impl Layout {
    /// A tree with what `setup` left, wherever the tree is as `setup` saw it. `setup` ran on `base`.
    pub(super) fn new(tree: &StoredTree, base: &StoredTree, setup_changes: &StoredChanges) -> Self {
        let is_as_seen = |path: &TreePath| {
            tree.get(path) == base.get(path)
                && path.ancestors().all(|folder| tree.get(&folder).is_none_or(|node| node.is_folder()))
        };
        let (mut edited, mut added) = (StoredChanges::default(), StoredTree::default());
        for (path, node) in setup_changes.0.iter().filter(|(path, _)| is_as_seen(path)) {
            match node {
                Some(node) if !tree.has(path) => added.insert(path.clone(), node.clone()),
                // The work may have put something into a folder that `setup` removed.
                None if tree.below(path).any(|(inside, _)| !base.has(inside)) => {}
                _ => drop(edited.0.insert(path.clone(), node.clone())),
            }
        }

        let is_outermost =
            |path: &&TreePath| !tree.has(path) && path.parent().is_none_or(|folder| tree.has(&folder));
        let excluded = added.iter().map(|(path, _)| path).filter(is_outermost).cloned().collect();
        let mut tracked = tree.clone();
        tracked.apply(&edited);
        Self { tracked, edited, added, excluded }
    }

    pub(super) fn files(&self) -> StoredTree {
        let mut files = self.tracked.clone();
        files.apply(&self.added.to_changes());
        files
    }

    /// The age of a file. `dating` decides it, unless the file is from `setup`.
    pub(super) fn age(&self, path: &TreePath, head: &[u8], dating: FileAges<'_>) -> Duration {
        let is_from_setup = self.added.has(path) || self.edited.0.contains_key(path);
        if is_from_setup { file_ages::BUILT } else { dating(path, head) }
    }
}
