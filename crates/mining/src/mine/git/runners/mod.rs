//! Works out from a project's files how its tests are installed, built and run.

mod compiled;
mod node;
mod python;

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobSet;
use loopyard_core::{Node, ReportFormat, StoredTree, Tree, TreePath};

use super::Testing;

/// The files at a project's top that tell how it is tested.
pub(super) const MANIFESTS: [&str; 5] =
    ["pyproject.toml", "setup.py", "setup.cfg", "package.json", "CMakeLists.txt"];

/// How a task's tests are run.
#[derive(Default)]
pub(super) struct Runner {
    pub(super) image: Option<&'static str>,
    pub(super) setup: Option<String>,
    pub(super) env: BTreeMap<&'static str, &'static str>,
    pub(super) command: String,
    /// What the agent is told to run.
    pub(super) visible: Option<String>,
    pub(super) format: Option<ReportFormat>,
    pub(super) compiles: bool,
}

/// One span of a project.
pub(super) struct Project<'a> {
    pub(super) name: &'a str,
    pub(super) testing: &'a Testing,
    pub(super) globs: &'a GlobSet,
    pub(super) base: &'a StoredTree,
    pub(super) target: &'a StoredTree,
    /// The target's [`MANIFESTS`], and its test files.
    pub(super) manifests: &'a Tree,
    pub(super) tests: &'a [TreePath],
    /// What pip is to install for its code and its tests.
    pub(super) python_packages: &'a BTreeSet<String>,
    /// The latest tag at its base, and the time of its target.
    pub(super) tag: &'a str,
    pub(super) date: &'a str,
}

impl Project<'_> {
    /// The user's own command, or else the first runner that fits.
    pub(super) fn runner(&self) -> Option<Runner> {
        if let Some(command) = self.testing.command.clone() {
            let usual = if self.testing.requirements.is_empty() {
                Runner::default()
            } else {
                python::environment(self)
            };
            return Some(Runner { command, ..usual });
        }

        // Projects in other languages often have a few Python scripts among their tests.
        let is_python = ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(|name| self.has(name));
        let first = if is_python { python::runner(self) } else { None };
        let others =
            [compiled::cargo, compiled::go, compiled::maven, node::runner, compiled::cmake, python::runner];
        first.or_else(|| others.iter().find_map(|runner| runner(self)))
    }

    fn has(&self, path: &str) -> bool {
        self.target.at(path).is_some()
    }

    fn manifest(&self, name: &str) -> String {
        self.manifests
            .at(name)
            .and_then(Node::content)
            .map(|it| String::from_utf8_lossy(it).into())
            .unwrap_or_default()
    }

    /// Its test files that have one of some endings.
    fn tests_in(&self, endings: &[&str]) -> Vec<&TreePath> {
        let has_ending = |path: &&TreePath| {
            path.as_path().extension().is_some_and(|it| endings.iter().any(|ending| it == *ending))
        };
        self.tests.iter().filter(has_ending).collect()
    }
}
