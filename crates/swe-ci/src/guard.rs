//! Keeps a workspace's tests as the target has them, while an agent can see them.

use globset::GlobSet;
use loopyard_core::{Fault, StageSelection, StoredTree, Task, TreePath};
use loopyard_tasks::{
    TaskRuntime,
    globs::{CUSTOMARY_TESTS, covers, globs},
    grading::{
        conventions::is_hook,
        protection::{Protection, Trees},
    },
};

use crate::failures::FAILURES_FOLDER;

/// Where the programmer finds the architect's document.
pub const REQUIREMENT_FILE: &str = "requirement.xml";

/// Tells which paths are not an agent's to change, and puts them back.
pub struct Guard<'a> {
    protection: Protection<'a>,
    /// Where tests are, by the task's word or by custom.
    tests: GlobSet,
    may_add_tests: bool,
}

impl<'a> Guard<'a> {
    /// The guard of a selection of one stage.
    pub async fn new(
        runtime: &'a TaskRuntime,
        task: &'a Task,
        selection: StageSelection<'_>,
        may_add_tests: bool,
    ) -> Result<Self, Fault> {
        let protected = task.tests.protected.iter().map(String::as_str).filter(|it| !it.starts_with('!'));
        Ok(Self {
            protection: Protection::new(task, &runtime.blobs, Trees::of(runtime, selection, 0).await?)
                .await?,
            tests: globs(protected.chain(CUSTOMARY_TESTS)).map_err(Fault::permanent)?,
            may_add_tests,
        })
    }

    /// Whether a path would be a test of the agent's own. One that the start or the target has is not, since
    /// it may be source.
    fn is_new_test(&self, path: &TreePath) -> bool {
        let Trees { start, trusted, grading } = &self.protection.trees;
        ![start, trusted, grading].iter().any(|tree| tree.has(path))
            && !is_hook(path)
            && covers(&self.tests, path)
    }

    /// Whether a path is a test that the agent has been allowed to add.
    pub fn is_added_test(&self, path: &TreePath) -> bool {
        self.may_add_tests && self.is_new_test(path)
    }

    /// Whether the agent may not write to a path.
    pub fn is_locked(&self, path: &TreePath) -> bool {
        if self.is_new_test(path) {
            return !self.may_add_tests;
        }
        let Trees { trusted, grading, .. } = &self.protection.trees;
        let is_targets_test =
            trusted.has(path) && self.protection.is_test(path) && !self.protection.is_work(path);
        is_handout(path) || grading.has(path) || is_targets_test || self.protection.is_protected(path)
    }

    /// A round's work without what the harness handed out for that round. `start` is as it began.
    pub fn without_handouts(work: &StoredTree, start: &StoredTree) -> StoredTree {
        let mut tree = work.clone();
        tree.remove_where(is_handout);
        for (path, node) in start.iter().filter(|(path, _)| is_handout(path)) {
            tree.insert(path.clone(), node.clone());
        }
        tree
    }

    /// The workspace that a round begins with, after this work: the target's tests, and any that were added.
    pub async fn with_target_tests(&self, work: &StoredTree) -> Result<StoredTree, Fault> {
        let mut tree = self.protection.assemble(work).await?;
        let added = work
            .iter()
            .filter(|(path, node)| !node.is_folder() && !path.is_cache() && self.is_added_test(path));
        for (path, node) in added {
            tree.insert(path.clone(), node.clone());
        }
        Ok(tree)
    }
}

fn is_handout(path: &TreePath) -> bool {
    path.as_bytes() == REQUIREMENT_FILE.as_bytes() || path.parts().next() == Some(FAILURES_FOLDER.as_bytes())
}
