//! Keeps a workspace's tests as the target has them, while an agent can see them.

use std::sync::Arc;

use globset::GlobSet;
use loopyard_core::{Course, Fault, Node, Task, Tree, TreePath};

use super::FAILURES_FOLDER;
use crate::{
    Lab,
    protect::{self, CUSTOMARY_TESTS, HOOKS, covers},
};

/// Where the programmer finds the architect's document.
pub const REQUIREMENT_FILE: &str = "requirement.xml";

/// Tells which paths are not an agent's to change, and puts them back.
pub struct Guard<'a> {
    task: &'a Task,
    start: Arc<Tree>,
    trusted: Arc<Tree>,
    grading: Arc<Tree>,
    hooks: GlobSet,
    protected: GlobSet,
    customary: GlobSet,
    may_add_tests: bool,
}

impl<'a> Guard<'a> {
    /// The guard of a course of one stage.
    pub async fn new(
        lab: &Lab,
        task: &'a Task,
        course: Course<'_>,
        may_add_tests: bool,
    ) -> Result<Self, Fault> {
        Ok(Self {
            task,
            start: lab.tree(course.start).await?,
            trusted: lab.tree(course.trusted(0)).await?,
            grading: lab.tree(course.stages[0].grading).await?,
            hooks: protect::globs(HOOKS).map_err(Fault::lasting)?,
            protected: protect::globs(task.tests.protected.iter().map(String::as_str))
                .map_err(Fault::lasting)?,
            customary: protect::globs(CUSTOMARY_TESTS).map_err(Fault::lasting)?,
            may_add_tests,
        })
    }

    /// Whether a path would be a test of the agent's own. One that the start or the target has is not, since
    /// it may be source.
    fn is_new_test(&self, path: &TreePath) -> bool {
        let is_known =
            [&self.start, &self.trusted, &self.grading].iter().any(|tree| tree.get(path).is_some());
        !is_known
            && !covers(&self.hooks, path)
            && (covers(&self.protected, path) || covers(&self.customary, path))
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
        is_handout(path)
            || self.grading.get(path).is_some()
            || covers(&self.hooks, path)
            || covers(&self.protected, path)
    }

    /// A round's work without what the harness handed out for that round. `start` is as it began.
    pub fn without_handouts(work: &Tree, start: &Tree) -> Tree {
        let mut tree = work.clone();
        tree.remove_where(is_handout);
        for (path, node) in start.iter().filter(|(path, _)| is_handout(path)) {
            tree.insert(path.clone(), node.clone());
        }
        tree
    }

    /// The workspace that a round begins with, after this work: the target's tests, and any that were added.
    pub fn settle(&self, work: &Tree) -> Result<Tree, Fault> {
        let mut tree =
            protect::assemble(self.task, work, &self.trusted, &self.grading).map_err(Fault::lasting)?;
        let added = work
            .iter()
            .filter(|(path, node)| **node != Node::Folder && !path.is_cache() && self.is_added_test(path));
        for (path, node) in added {
            tree.insert(path.clone(), node.clone());
        }
        Ok(tree)
    }
}

fn is_handout(path: &TreePath) -> bool {
    path.as_bytes() == REQUIREMENT_FILE.as_bytes() || path.parts().next() == Some(FAILURES_FOLDER.as_bytes())
}
