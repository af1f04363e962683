//! The script that tests a SWE-bench instance: the record's own, or for an older record, one made from its repository's commands.

use std::{collections::BTreeMap, sync::LazyLock};

use loopyard_core::{Digest, text::shell_join};
use loopyard_formats::swe_bench::{END, EXIT_STATUS, LogFormat, START};
use serde::Deserialize;

use super::patch;

/// The trace of commands is what prints the marks around the tests' output.
const OPENING: [&str; 2] = ["#!/bin/bash", "set -uxo pipefail"];

/// Files that a test patch may change, and that are not tests to run.
const DATA_ENDINGS: [&str; 11] =
    [".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml"];

static REPOSITORIES: LazyLock<BTreeMap<String, Vec<Commands>>> =
    LazyLock::new(|| toml::from_str(include_str!("verified.toml")).expect("the embedded file is valid"));

/// How some versions of a repository are tested.
#[derive(Deserialize)]
pub(super) struct Commands {
    versions: Option<Vec<String>>,
    pub(super) log_format: LogFormat,
    #[serde(default)]
    prelude: String,
    install: Option<String>,
    tests: Option<String>,
}

impl Commands {
    pub(super) fn new(log_format: LogFormat, prelude: String, install: String, tests: String) -> Self {
        Self { versions: None, log_format, prelude, install: Some(install), tests: Some(tests) }
    }

    pub(super) fn of(repository: &str, version: &str) -> Option<&'static Self> {
        let has_it = |commands: &&Self| {
            commands.versions.as_ref().is_none_or(|all| all.iter().any(|it| it == version))
        };
        REPOSITORIES.get(repository)?.iter().find(has_it)
    }

    /// The script that puts the files of a test patch in place, whatever was done to them, and runs them.
    pub(super) fn script(&self, base_commit: &str, test_patch: &str) -> String {
        let files = patch::paths(test_patch).map(|(_, new)| new);
        let tests = files.filter(|path| !DATA_ENDINGS.iter().any(|ending| path.ends_with(ending)));
        let targets: Vec<_> = tests.map(|path| shell_join(&[self.target(path)])).collect();

        let end = format!("PATCH_{:.16}", Digest::of(test_patch).to_string());
        let lines = [
            "source /opt/miniconda3/bin/activate",
            "conda activate testbed",
            "cd /testbed",
            &self.prelude,
            "git config --global --add safe.directory /testbed",
            self.install.as_deref().unwrap_or("python -m pip install -e ."),
            &resets(base_commit, test_patch),
            &format!("git apply --verbose - <<'{end}'\n{test_patch}\n{end}"),
            &format!(": '{START}'"),
            &format!("{} {}", self.tests.as_deref().unwrap_or("pytest -rA"), targets.join(" ")),
            &format!(": '{END}'"),
        ];
        completed(&lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
    }

    /// Django's runner takes modules, and the others take paths.
    fn target(&self, path: &str) -> String {
        if self.log_format.name() != "django" {
            return path.into();
        }
        let module = path.strip_suffix(".py").unwrap_or(path);
        module.strip_prefix("tests/").unwrap_or(module).replace('/', ".")
    }
}

/// The commands that give the files of a test patch the content that they have in a commit.
pub(super) fn resets(commit: &str, test_patch: &str) -> String {
    let mut commands = Vec::new();
    for (old, new) in patch::paths(test_patch) {
        commands.push(format!(
            "git checkout {} -- {} || rm -f {1}",
            shell_join(&[commit]),
            shell_join(&[old])
        ));
        commands.extend((old != new).then(|| format!("rm -f {}", shell_join(&[new]))));
    }
    commands.join("\n")
}

/// A record's script as SWE-bench runs it: traced, and telling the tests' exit status.
pub(super) fn completed(script: &str) -> String {
    let own = script.trim().split('\n').skip_while(|line| OPENING.contains(line));
    let mut lines: Vec<_> = OPENING.into_iter().chain(own).map(String::from).collect();
    if let Some(end) = lines.iter().position(|line| line.contains(END)) {
        lines.insert(end + 1, format!("echo \"{EXIT_STATUS} $tests_status\""));
        lines.insert(end, "tests_status=$?".into());
    }
    lines.join("\n") + "\n"
}
