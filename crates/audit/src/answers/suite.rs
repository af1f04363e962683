//! Finds out how a project writes its tests, and where it keeps them.

use std::{cmp::Reverse, collections::BTreeMap};

use loopyard_core::Tree;
use serde_json::Value;

use crate::{
    Project,
    checks::text_of,
    code::{Kind, Language},
};

/// The files in which a Python project names its test runner.
const PYTHON_SETTINGS: [&str; 7] = [
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    "conftest.py",
    "requirements.txt",
    "requirements-dev.txt",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framework {
    Pytest,
    Unittest,
    Vitest,
    Jest,
    Mocha,
    Node,
}

/// A project's ways with tests.
pub struct Suite<'a> {
    tree: &'a Tree,
    pub(super) python_roots: Vec<String>,
    package: Value,
    /// The folder that the user has named for them, from the top of the project.
    folder: Option<String>,
}

impl<'a> Suite<'a> {
    /// The ways of the project in a tree. New tests go into `folder`, or else beside most of the others.
    pub fn of(tree: &'a Tree, folder: Option<String>) -> Self {
        let python_roots = Project::survey(tree, None).python_roots().into_iter().map(String::from).collect();
        let package = text_of(tree, "package.json").and_then(|json| serde_json::from_str(&json).ok());
        Self { tree, python_roots, package: package.unwrap_or_default(), folder }
    }

    /// The path and the text of each file of tests in Python, or else in the other languages.
    pub(super) fn tests(&self, is_python: bool) -> impl Iterator<Item = (String, String)> {
        let tests = self
            .tree
            .iter()
            .filter(|(path, _)| Kind::of(path) == Kind::Test)
            .map(|(path, _)| path.to_string());
        let tests =
            tests.filter(move |path| Language::of(path).is_some_and(|it| it.is_python() == is_python));
        tests.filter_map(|path| Some((text_of(self.tree, &path)?, path))).map(|(text, path)| (path, text))
    }

    /// With nothing to go by, it is the one that comes with the language.
    pub(super) fn framework(&self, is_python: bool) -> Framework {
        if is_python {
            let names_pytest = |name: &&str| {
                text_of(self.tree, name).is_some_and(|text| format!("{name}{text}").contains("pytest"))
            };
            let needs_pytest = |(path, text): (String, String)| {
                path.ends_with("conftest.py")
                    || ["import pytest", "\ndef test"].iter().any(|it| format!("\n{text}").contains(it))
            };
            let is_pytest = PYTHON_SETTINGS.iter().any(names_pytest) || self.tests(true).any(needs_pytest);
            return if is_pytest { Framework::Pytest } else { Framework::Unittest };
        }

        let known = [
            ("vitest", Framework::Vitest),
            ("jest", Framework::Jest),
            ("mocha", Framework::Mocha),
            ("--test", Framework::Node),
        ];
        let script = self.package["scripts"]["test"].as_str().unwrap_or_default();
        let is_installed = |name: &str| {
            ["devDependencies", "dependencies"].iter().any(|it| self.package[it].get(name).is_some())
        };
        let found = known
            .iter()
            .find(|(name, _)| script.contains(name))
            .or(known.iter().find(|(name, _)| is_installed(name)));
        found.map_or(Framework::Node, |(_, framework)| *framework)
    }

    pub(super) fn folder(&self, is_python: bool) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        for (path, _) in self.tests(is_python) {
            *counts.entry(path.rsplit_once('/').unwrap_or_default().0.into()).or_default() += 1;
        }
        let fullest = counts.into_iter().min_by_key(|(folder, count)| (Reverse(*count), folder.len()));
        let usual = if is_python { "tests" } else { "test" };
        self.folder.clone().or(fullest.map(|(folder, _)| folder)).unwrap_or(usual.into())
    }

    /// Whether a file that ends in `.js` is an ECMAScript module here.
    pub(super) fn has_modules(&self) -> bool {
        self.package["type"] == "module"
    }
}
