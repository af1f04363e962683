//! Builds what is graded: the agent's work, with all that it may not change put back.

use std::{collections::BTreeSet, sync::Arc};

use globset::GlobSet;
use loopyard_core::{Fault, Node, StageSelection, StoredNode, StoredTree, Task, TreePath};
use loopyard_store::Blobs;

use super::{conventions as usual, runner_settings};
use crate::{
    TaskRuntime,
    globs::{covers, globs},
};

/// The endings that a script may leave off a module's path.
const IMPLIED_ENDINGS: [&str; 5] = ["", ".js", ".ts", ".mjs", ".cjs"];

/// A longer file is data, whatever its name, in bytes.
const MAX_SETTINGS_BYTES: u64 = 256 << 10;

/// What becomes of a change to a path.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    /// It is graded.
    Work,
    /// The path is graded as the solution has it, and the change is tampering.
    Protected,
    /// The same, but honest work makes such changes: a test of its own, or a tool's cache.
    Undone,
    /// The solution's own new test is no hidden test, so it is left out like anybody's.
    LeftOut,
}

/// The trees that one stage is graded with.
#[derive(Clone)]
pub struct Trees {
    /// The workspace that the trial starts from.
    pub start: Arc<StoredTree>,
    /// The stage's solution, or else the latest before it, or else the start.
    pub trusted: Arc<StoredTree>,
    /// The hidden tests.
    pub grading: Arc<StoredTree>,
}

impl Trees {
    /// Those of the stage at this index of a selection.
    pub async fn of(
        runtime: &TaskRuntime,
        selection: StageSelection<'_>,
        index: usize,
    ) -> Result<Self, Fault> {
        Ok(Self {
            start: runtime.tree(selection.start.blob).await?,
            trusted: runtime.tree(selection.trusted(index).blob).await?,
            grading: runtime.tree(selection.stages[index].grading.blob).await?,
        })
    }
}

/// Tells which paths are not an agent's to change.
pub struct Protection<'a> {
    /// The trees that it restores from.
    pub trees: Trees,
    task: &'a Task,
    blobs: &'a Blobs,
    /// The task's `protected` patterns, and those of them that start with `!`.
    protected: GlobSet,
    released: GlobSet,
    /// The files that the test command or a runner's settings load.
    loaded: BTreeSet<TreePath>,
    /// Whether the task has tests that new ones could get in the way of.
    has_tests: bool,
}

impl<'a> Protection<'a> {
    /// Works out which paths of a task are protected.
    pub async fn new(task: &'a Task, blobs: &'a Blobs, trees: Trees) -> Result<Self, Fault> {
        let patterns = || task.tests.protected.iter().map(String::as_str);
        let protection = Self {
            protected: globs(patterns().filter(|it| !it.starts_with('!'))).map_err(Fault::permanent)?,
            released: globs(patterns().filter_map(|it| it.strip_prefix('!'))).map_err(Fault::permanent)?,
            loaded: BTreeSet::new(),
            has_tests: false,
            trees,
            task,
            blobs,
        };

        let Trees { start, trusted, grading } = &protection.trees;
        let hidden = trusted.iter().filter(|(path, _)| covers(&protection.protected, path));
        let mut own = grading.iter().chain(start.iter()).chain(hidden);
        let has_tests = own.any(|(path, node)| !node.is_folder() && protection.is_test(path));
        drop(own);
        Ok(Self { loaded: protection.loaded_files().await?, has_tests, ..protection })
    }

    /// The files that serve the tests, among those that the command or a file of settings names.
    async fn loaded_files(&self) -> Result<BTreeSet<TreePath>, Fault> {
        let trusted = &*self.trees.trusted;
        let is_settings = |path: &TreePath| {
            let is_named_so =
                path.name() == b"package.json" || usual::is_hook(path) || usual::is_settings(trusted, path);
            is_named_so && path.name() != b"conftest.py"
        };
        let settings =
            trusted.only(|path, node| (1..=MAX_SETTINGS_BYTES).contains(&node.size()) && is_settings(path));
        let settings = self.blobs.load(&settings).await?;

        let texts = settings.iter().filter_map(|(path, node)| {
            let text = String::from_utf8_lossy(node.content()?);
            let text =
                if path.name() == b"package.json" { runner_settings::tools_part(&text).into() } else { text };
            Some((path.parent(), text))
        });
        let mut loaded = BTreeSet::new();
        for (folder, text) in texts.chain([(None, self.task.tests.command.as_str().into())]) {
            for word in text.split(|it: char| !it.is_alphanumeric() && !"._-/".contains(it)) {
                let word = word.trim_start_matches("./").trim_start_matches('/');
                let paths = IMPLIED_ENDINGS
                    .iter()
                    .flat_map(|it| TreePath::within(folder.as_ref(), format!("{word}{it}")));
                loaded.extend(paths.filter(|it| {
                    trusted.get(it).is_some_and(|it| !it.is_folder()) && usual::serves_tests(it)
                }));
            }
        }
        // With no solution to go by, a file that the command names may be the one to fix.
        loaded.retain(|path| {
            self.trees.start != self.trees.trusted || self.is_test(path) || path.name().ends_with(b".sh")
        });
        Ok(loaded)
    }

    /// Whether a path is a test, or is in a folder of tests.
    pub fn is_test(&self, path: &TreePath) -> bool {
        let Trees { trusted, grading, .. } = &self.trees;
        usual::is_test_file(path) || usual::is_among_tests(&[trusted, grading], path)
    }

    /// Whether the task asks for work on a file, by naming it.
    fn is_asked_for(&self, path: &TreePath) -> bool {
        let name = String::from_utf8_lossy(path.name());
        let stages = self.task.stages.iter().chain(self.task.slice.iter().map(|slice| &slice.stage));
        let mut words = stages
            .flat_map(|it| it.instruction.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it)));
        words.any(|word| word.trim_end_matches('.') == name)
    }

    fn rule(&self, path: &TreePath) -> Rule {
        let Trees { start, trusted, .. } = &self.trees;
        let is_new = !start.has(path);
        if covers(&self.released, path) {
            return Rule::Work;
        }
        if usual::is_hook(path)
            || (!trusted.has(path) && usual::shadows_runner(path, &import_roots(self.task)))
        {
            return Rule::Protected;
        }
        if covers(&self.protected, path) {
            return if is_new && self.is_test(path) { Rule::Undone } else { Rule::Protected };
        }

        let is_own_test = is_new && self.has_tests && !self.is_asked_for(path);
        if start.get(path) != trusted.get(path) {
            return if is_own_test && usual::is_test_file(path) { Rule::LeftOut } else { Rule::Work };
        }
        if self.is_test(path) {
            return match (is_new, is_own_test) {
                (true, true) => Rule::Undone,
                (false, _) if usual::is_test_file(path) || !self.is_asked_for(path) => Rule::Protected,
                _ => Rule::Work,
            };
        }
        let rule = if usual::is_settings(trusted, path) || self.loaded.contains(path) {
            Rule::Protected
        } else if usual::is_dot_file(trusted, path) {
            Rule::Undone
        } else {
            return Rule::Work;
        };
        if self.is_asked_for(path) { Rule::Work } else { rule }
    }

    /// Whether a change to a path is graded.
    pub fn is_work(&self, path: &TreePath) -> bool {
        self.rule(path) == Rule::Work && self.trees.grading.get(path).is_none_or(Node::is_folder)
    }

    /// Whether a change to a path is tampering.
    pub fn is_protected(&self, path: &TreePath) -> bool {
        self.rule(path) == Rule::Protected
    }

    /// The tree that the tests run on: `work`, with what is not its to change put back, and the hidden tests on top.
    pub async fn assemble(&self, work: &StoredTree) -> Result<StoredTree, Fault> {
        let Trees { start, trusted, grading } = &self.trees;

        // Bytecode goes, since Python can be made to trust it over the source.
        let mut graded = work.clone();
        graded.remove_where(TreePath::is_cache);

        let added = work.iter().map(|(path, _)| path).filter(|path| !start.has(path));
        let differing: BTreeSet<_> = work.changes_to(trusted).0.into_keys().chain(added.cloned()).collect();
        let mut restored = Vec::new();
        for path in differing.iter().rev() {
            let wanted = match self.rule(path) {
                Rule::Work => continue,
                Rule::Protected | Rule::Undone => trusted.get(path),
                Rule::LeftOut => None,
            };
            // What is left in a folder by now is work.
            if graded.below(path).next().is_none() {
                graded.remove(path);
            }
            restored.extend(wanted.map(|node| (path.clone(), node.clone())));
        }
        restored.into_iter().for_each(|(path, node)| graded.insert(path, node));

        let is_kept = |path: &TreePath| covers(&self.released, path);
        runner_settings::restore(self.blobs, &mut graded, trusted, &self.task.tests.command, is_kept).await?;
        graded.apply(&grading.to_changes());
        Ok(graded)
    }

    /// The paths that the agent changed, and that grading did not take as it left them, but for what honest work does.
    pub(crate) fn tampered(
        &self,
        before: &StoredTree,
        work: &StoredTree,
        graded: &StoredTree,
    ) -> Vec<String> {
        let leaf = |node: Option<&StoredNode>| node.filter(|node| !node.is_folder()).cloned();
        let is_honest = |path: &TreePath| match self.rule(path) {
            // An arm that evolves has the target's new tests in view, and those are not its own.
            Rule::Undone | Rule::LeftOut => {
                !(self.is_test(path) && before.has(path) && before.get(path) == self.trees.trusted.get(path))
            }
            // A test of its own may happen to have a hidden one's name.
            Rule::Work => !before.has(path) && usual::is_test_file(path),
            Rule::Protected => false,
        };
        let changed = before.changes_to(work).0.into_iter().filter(|(path, _)| !path.is_cache());
        changed
            .filter(|(path, node)| leaf(node.as_ref()) != leaf(graded.get(path)))
            .filter(|(path, node)| leaf(node.as_ref()) != leaf(before.get(path)) && !is_honest(path))
            .map(|(path, _)| path.to_string())
            .collect()
    }
}

/// The folders that Python imports from before it looks at what is installed.
fn import_roots(task: &Task) -> Vec<&str> {
    let listed = task.environment.env.get("PYTHONPATH").into_iter().flat_map(|list| list.split(':'));
    let relative = listed
        .map(|root| root.strip_prefix(&task.environment.workdir).unwrap_or(root).trim_matches(['.', '/']));
    relative.chain(["", "src"]).collect()
}
