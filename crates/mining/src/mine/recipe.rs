//! A recipe: all that it takes to make a mined task again, with none of the package's own code.

use std::{collections::BTreeMap, path::Path, time::Duration};

use loopyard_core::{Environment, InputError, Source, Task, Tests, TreeId, TreePath, text::shell_join};
use serde::{Deserialize, Serialize};

use super::release::Release;
use crate::{mine::release::Pin, python::package_of};

/// A recipe's name in the task that it made.
pub(super) const FILE: &str = "recipe.toml";

/// Tests of older releases break under pytest 9.
pub(super) const PYTEST: &str = "pytest==8.3.5";
const IMAGE: &str = "python:3.11-slim";
const TIMEOUT: Duration = Duration::from_secs(300);

/// Which releases to mine.
#[derive(Debug, Clone)]
pub struct Range {
    /// The package's name.
    pub package: String,
    /// The release that the workspace starts as.
    pub from: String,
    /// The last release to consider.
    pub to: String,
    /// What the tests need beside pytest and the package's own dependencies.
    pub requirements: Vec<String>,
    /// The files and folders that hold the tests. With none, they are looked for.
    pub tests: Vec<String>,
}

/// The releases of a mined task, and how to run their tests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The package's name.
    pub package: String,
    /// What `setup` installs.
    pub requirements: Vec<String>,
    /// The files and folders that hold the tests.
    pub tests: Vec<String>,
    /// Variables that every command sees.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The starting release, and then one for each stage.
    pub releases: Vec<Pin>,
}

impl Recipe {
    /// Reads a recipe's file.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let recipe: Self = Source::read(path)?.parse()?;
        if recipe.releases.len() < 2 {
            return Err(InputError::of(path, "a recipe needs two releases or more")
                .help("`task mine pypi` writes one."));
        }
        Ok(recipe)
    }

    /// A recipe that pins no release yet, laid out as the last of these is.
    pub(super) fn draft(range: &Range, releases: &[Release]) -> Result<Self, InputError> {
        let last = releases.last().ok_or_else(|| InputError::new("the range holds no release"))?;
        let given =
            range.tests.iter().map(|path| path.trim_start_matches("./").trim_end_matches('/').to_owned());
        let tests: Vec<_> = if range.tests.is_empty() { last.test_paths() } else { given.collect() };

        let of_last = format!("{} {}", range.package, last.pin.version);
        if tests.is_empty() {
            let refusal = InputError::new(format!("the source distribution of {of_last} holds no tests"));
            return Err(refusal.help("If it does, name their folder with --tests."));
        }
        if let Some(missing) = tests.iter().find(|path| TreePath::new(path).is_err() || !last.has(path)) {
            return Err(InputError::new(format!("{of_last} has no `{missing}`")).help("Check --tests."));
        }

        let is_required =
            |package: &str| range.requirements.iter().any(|it| package_of(it) == package_of(package));
        if is_required(&range.package) {
            return Err(InputError::new(
                "an installed release of the package would show the agent its solution",
            )
            .help("Leave it out of --with."));
        }
        let pytest = (!is_required("pytest")).then(|| PYTEST.to_owned());
        let has_src = releases.iter().any(|release| release.has("src"));

        Ok(Self {
            package: range.package.clone(),
            requirements: pytest
                .into_iter()
                .chain(last.dependencies())
                .chain(range.requirements.clone())
                .collect(),
            tests,
            env: has_src.then(|| ("PYTHONPATH".into(), "src".into())).into_iter().collect(),
            releases: Vec::new(),
        })
    }

    /// The package itself is not installed, but its metadata is, since some read their own version there.
    fn setup(&self) -> String {
        let metadata = shell_join(&[format!("{}.egg-info", self.package.replace(['-', '.'], "_"))]);
        format!(
            "python3 -m venv /env && /env/bin/pip install -- {} &&\n\
             if [ -f PKG-INFO ]; then cp PKG-INFO \"$(echo /env/lib/python3*/site-packages)\"/{metadata}; fi",
            shell_join(&self.requirements)
        )
    }

    /// The task that [`Self::task_file`] describes, before it has any stage.
    pub(super) fn task(&self, workspace: TreeId) -> Task {
        let environment = Environment {
            image: Some(IMAGE.into()),
            setup: Some(self.setup()),
            env: self.env.clone(),
            ..Environment::default()
        };
        let tests = Tests {
            command: pytest_command(&self.tests),
            timeout: TIMEOUT,
            protected: self.tests.clone(),
            ..Tests::NONE
        };
        Task::new(self.package.clone(), environment, tests, workspace, Vec::new())
    }

    /// The text of `task.toml`.
    pub(super) fn task_file(&self) -> String {
        let (setup, env, command, protected) =
            (self.setup(), self.env.clone(), pytest_command(&self.tests), self.tests.clone());
        let timeout = format!("{}s", TIMEOUT.as_secs());
        let file = toml::toml! {
            source = "pypi"

            [environment]
            image = IMAGE
            local = true
            setup = setup
            env = env

            [tests]
            command = command
            timeout = timeout
            protected = protected
        };
        file.to_string()
    }
}

/// The project's own `addopts` are dropped, since they often name plugins for coverage or linting.
pub(super) fn pytest_command(tests: &[String]) -> String {
    let options = r#"-q --tb=short -o addopts= --continue-on-collection-errors --junitxml="$LOOPYARD_JUNIT""#;
    format!("python3 -m pytest {options} {}", shell_join(tests))
}
