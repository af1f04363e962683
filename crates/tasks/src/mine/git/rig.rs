//! How a mined repository's tests are found and run.

use std::collections::BTreeSet;

use globset::GlobSet;
use loopyard_core::{Node, Refusal, Tree, TreePath};

use super::spans::Stretch;
use crate::{
    mine::recipe::{IMAGE, PYTEST, pytest_command},
    protect::{self, CUSTOMARY_TESTS, covers},
    python::package_of,
    shell::quoted,
};

/// What the user says of the tests. With nothing said, they are found by name and run by pytest.
#[derive(Debug, Clone, Default)]
pub struct Rig {
    /// The command that runs them.
    pub command: Option<String>,
    /// The command that installs what they need.
    pub setup: Option<String>,
    /// The Python packages that they need, beside pytest and the project's own dependencies.
    pub requirements: Vec<String>,
    /// The files and folders that hold them.
    pub tests: Vec<String>,
    /// The image.
    pub image: Option<String>,
}

impl Rig {
    pub(super) fn test_globs(&self) -> Result<GlobSet, Refusal> {
        let globs = match self.tests.is_empty() {
            true => protect::globs(CUSTOMARY_TESTS),
            false => protect::globs(self.tests.iter().map(String::as_str)),
        };
        globs.map_err(|error| Refusal::new(format!("--tests: {error}")))
    }

    /// The outermost paths of a tree that hold tests which this can run.
    pub(super) fn test_paths(&self, tree: &Tree, globs: &GlobSet) -> Vec<String> {
        let can_run = |path: &TreePath| self.command.is_some() || path.name().ends_with(b".py");
        let files = tree
            .iter()
            .filter(|(path, node)| **node != Node::Folder && can_run(path) && !self.is_library(path));
        let holders =
            files.filter_map(|(path, _)| path.ancestors().chain([path.clone()]).find(|it| covers(globs, it)));
        holders.map(|path| path.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a file is source in a folder that only sounds like tests. Protecting it would hand out the solution.
    fn is_library(&self, path: &TreePath) -> bool {
        let name = String::from_utf8_lossy(path.name());
        let is_in =
            |folders: [&str; 2]| path.parts().any(|part| folders.iter().any(|it| it.as_bytes() == part));
        let is_named_a_test = name.contains("test") || name.contains("spec");
        self.tests.is_empty() && is_in(["testing", "spec"]) && !is_in(["test", "tests"]) && !is_named_a_test
    }

    /// The text of the `task.toml` of a stretch of the project `name`, whose last commit has these files.
    pub(super) fn task_file(
        &self,
        name: &str,
        repository: &str,
        stretch: &Stretch<'_>,
        target: &Tree,
        tests: &[String],
    ) -> String {
        let (base, protected) =
            (stretch.base(), tests.iter().map(|path| globset::escape(path)).collect::<Vec<_>>());
        let command = self.command.clone().unwrap_or_else(|| pytest_command(tests));
        let mut file = toml::toml! {
            source = name

            [workspace]
            git = repository
            commit = base

            [tests]
            command = command
            timeout = "1h"
            protected = protected
        };

        let is_python = self.command.is_none() || !self.requirements.is_empty();
        let image = self.image.clone().or(is_python.then(|| IMAGE.into()));
        let setup = self.setup.clone().or(is_python.then(|| self.python_setup(name, stretch)));
        let given = [("image", image), ("setup", setup)].into_iter();
        let mut environment: toml::Table =
            given.filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
        if is_python && TreePath::new("src").is_ok_and(|src| target.get(&src).is_some()) {
            environment.insert("env".into(), toml::toml! { PYTHONPATH = "src" }.into());
        }
        file.insert("environment".into(), environment.into());
        file.to_string()
    }

    /// An installed release of the project itself would show the agent its solution, so none is named.
    fn python_setup(&self, name: &str, stretch: &Stretch<'_>) -> String {
        let declared = stretch.dependencies.python.iter().filter(|it| package_of(it) != package_of(name));
        let mut all: Vec<_> = declared.chain(&self.requirements).cloned().collect();
        if !all.iter().any(|it| package_of(it) == package_of(PYTEST)) {
            all.push(PYTEST.into());
        }
        format!("python3 -m venv /env && /env/bin/pip install -- {}", quoted(&all))
    }
}
