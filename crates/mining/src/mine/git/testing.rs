//! How a mined repository's tests are found, and the `task.toml` that runs them.

use std::collections::BTreeSet;

use globset::GlobSet;
use loopyard_core::{InputError, StoredTree, TreePath};
use loopyard_tasks::globs::{CUSTOMARY_TESTS, covers, globs};

use super::runners::Runner;
use crate::mine::git::options::Testing;

/// Compilers and the JVM need more than a task has by default.
const MEMORY: &str = "4 GiB";

/// Where a task's workspace comes from.
pub(super) struct Start<'a> {
    pub(super) name: &'a str,
    pub(super) repository: &'a str,
    pub(super) commit: &'a str,
}

impl Testing {
    pub(super) fn globs(&self) -> Result<GlobSet, InputError> {
        let globs = match self.tests.is_empty() {
            true => globs(CUSTOMARY_TESTS),
            false => globs(self.tests.iter().map(String::as_str)),
        };
        globs.map_err(|error| InputError::new(format!("--tests: {error}")))
    }

    /// The files of a tree that are tests, or that are kept with them.
    pub(super) fn test_files(&self, tree: &StoredTree, globs: &GlobSet) -> Vec<TreePath> {
        let files = tree
            .iter()
            .filter(|(path, node)| !node.is_folder() && covers(globs, path) && !self.is_library(path));
        files.map(|(path, _)| path.clone()).collect()
    }

    /// Whether a file is source in a folder that only sounds like tests. Protecting it would hand out the solution.
    fn is_library(&self, path: &TreePath) -> bool {
        let name = String::from_utf8_lossy(path.name());
        let is_in =
            |folders: [&str; 2]| path.parts().any(|part| folders.iter().any(|it| it.as_bytes() == part));
        let is_named_a_test = name.contains("test") || name.contains("spec");
        self.tests.is_empty() && is_in(["testing", "spec"]) && !is_in(["test", "tests"]) && !is_named_a_test
    }

    /// The text of `task.toml`. `is_local` tells that the host's own programs have been seen to run its tests.
    pub(super) fn task_file(
        &self,
        start: &Start<'_>,
        runner: Runner,
        tests: &[String],
        is_local: bool,
    ) -> String {
        let Start { name, repository, commit } = *start;
        let Runner { image, setup, env, command, visible, format, compiles } = runner;
        let protected: Vec<_> = tests.iter().map(|path| globset::escape(path)).collect();
        let image = self.image.clone().or(image.map(String::from));

        let environment = table([
            ("local", (is_local && image.is_some()).then_some(true.into())),
            ("image", image.map(Into::into)),
            ("setup", self.setup.clone().or(setup).map(Into::into)),
            ("env", (!env.is_empty()).then(|| env.into())),
            ("memory", compiles.then(|| MEMORY.into())),
        ]);
        let tests = table([
            ("command", Some(command.into())),
            ("format", format.map(|format| format.as_str().into())),
            ("visible", visible.map(Into::into)),
            ("timeout", Some("1h".into())),
            ("protected", Some(protected.into())),
        ]);
        let file = toml::toml! {
            source = name
            environment = environment
            tests = tests

            [workspace]
            git = repository
            commit = commit
        };
        file.to_string()
    }
}

/// The outermost paths that hold some test files.
pub(super) fn holders<'a>(files: impl IntoIterator<Item = &'a TreePath>, globs: &GlobSet) -> Vec<String> {
    let holders = files.into_iter().filter_map(|path| path.lineage().find(|it| covers(globs, it)));
    holders.map(|path| path.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn table<const N: usize>(keys: [(&str, Option<toml::Value>); N]) -> toml::Table {
    keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}
