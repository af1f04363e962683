//! Builds what is graded: the agent's work, with all that it may not change put back.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use globset::{Glob, GlobBuilder, GlobSet};
use loopyard_core::{Invalid, Node, Task, Tree, TreePath};

use crate::runner_settings;

/// Files that a test runner or its interpreter loads by itself, wherever they are.
pub(crate) const HOOKS: [&str; 12] = [
    "**/conftest.py",
    "**/{pytest,.pytest}.{ini,toml}",
    "**/{sitecustomize,usercustomize}",
    "**/{sitecustomize,usercustomize}.*",
    "**/*.{dist-info,egg-info}/entry_points.txt",
    "**/jest.config.*",
    "**/vitest.{config,workspace}.*",
    "**/.mocharc.*",
    "**/phpunit.xml",
    "**/phpunit.xml.dist",
    "**/.rspec",
    "**/.config/nextest.toml",
];

/// Where projects keep their tests, by custom.
pub(crate) const CUSTOMARY_TESTS: [&str; 4] = [
    "**/{test,tests,testing,__tests__,spec}",
    "**/test_*.py",
    "**/*_test.{py,go}",
    "**/*.{test,spec}.{js,mjs,cjs,jsx,ts,tsx}",
];

/// `python -m pytest` would import a module of one of these names in place of the real one.
const RUNNER_MODULES: [&str; 5] = ["pytest", "_pytest", "pluggy", "iniconfig", "unittest"];

/// Compiles a pattern of `protected`, where `*` stays within a folder and `**` crosses them.
pub(crate) fn glob(pattern: &str) -> Result<Glob, Invalid> {
    let relative = pattern.trim_start_matches("./").trim_end_matches('/');
    TreePath::new(relative)?;
    GlobBuilder::new(relative).literal_separator(true).build().map_err(|error| Invalid(error.to_string()))
}

pub(crate) fn globs<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<GlobSet, Invalid> {
    GlobSet::new(patterns.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?)
        .map_err(|error| Invalid(error.to_string()))
}

/// Whether a path, or a folder that it is in, is among some globs.
pub(crate) fn covers(globs: &GlobSet, path: &TreePath) -> bool {
    path.ancestors().chain([path.clone()]).any(|path| globs.is_match(OsStr::from_bytes(path.as_bytes())))
}

/// The tree that the tests run on: `work`, with its protected paths as they are in `trusted`, and with
/// `grading` laid on top.
pub(crate) fn assemble(task: &Task, work: &Tree, trusted: &Tree, grading: &Tree) -> Result<Tree, Invalid> {
    let globs = globs(HOOKS.into_iter().chain(task.tests.protected.iter().map(String::as_str)))?;
    let matches = |path: &TreePath| globs.is_match(OsStr::from_bytes(path.as_bytes()));
    let roots = import_roots(task);

    // Bytecode goes too, since Python can be made to trust it over the source.
    let mut graded = work.clone();
    graded.remove_where(|path| {
        path.is_cache() || matches(path) || (shadows_runner(path, &roots) && trusted.get(path).is_none())
    });

    for (path, node) in trusted.iter().filter(|(path, _)| covers(&globs, path)) {
        graded.insert(path.clone(), node.clone());
    }
    runner_settings::restore(&mut graded, trusted);

    graded.apply(&grading.to_changes());
    Ok(graded)
}

/// The paths that the agent changed, and that grading did not take as it left them.
pub(crate) fn tampered(before: &Tree, work: &Tree, graded: &Tree) -> Vec<String> {
    let leaf = |node: Option<&Node>| node.filter(|node| **node != Node::Folder).cloned();
    let changed = before.changes_to(work).0.into_iter().filter(|(path, _)| !path.is_cache());
    let undone = changed.filter(|(path, node)| leaf(node.as_ref()) != leaf(graded.get(path)));
    undone
        .filter(|(path, node)| leaf(node.as_ref()) != leaf(before.get(path)))
        .map(|(path, _)| path.to_string())
        .collect()
}

/// The folders that Python imports from before it looks at what is installed.
fn import_roots(task: &Task) -> Vec<&str> {
    let listed = task.environment.env.get("PYTHONPATH").into_iter().flat_map(|list| list.split(':'));
    let relative = listed
        .map(|root| root.strip_prefix(&task.environment.workdir).unwrap_or(root).trim_matches(['.', '/']));
    relative.chain(["", "src"]).collect()
}

fn shadows_runner(path: &TreePath, roots: &[&str]) -> bool {
    let module = path.name().split(|byte| *byte == b'.').next();
    let is_in =
        |root: &&str| path.ancestors().last().as_ref().map_or(&[][..], TreePath::as_bytes) == root.as_bytes();
    RUNNER_MODULES.iter().any(|name| module == Some(name.as_bytes())) && roots.iter().any(is_in)
}
