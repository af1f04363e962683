//! Finds the tests that only a solution's own source has, such as a doctest or a Rust unit test. Another right fix
//! has no reason to have them.

use std::{collections::BTreeSet, sync::LazyLock};

use loopyard_core::{Fault, Node, StoredTree, TestRun, Tree, TreePath};
use loopyard_store::Blobs;
use regex::Regex;

use super::{protection::Protection, test_ids::without_lines};

/// A longer file is data, in bytes.
const MAX_SOURCE_BYTES: u64 = 2 << 20;

/// The definition of a test: a marked function, one that is named as a test, or a title.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?x)
        (?: \#\[[\w:]*test\b | @Test\b ) [^{;]*? \b(?:fn|void|fun)\s+ (\w+) |
        \b(?:def|func|function|void)\s+ ((?:[tT]est|Example)\w*) |
        \b(?:it|test)\(\s*["'`] ([^"'`\n]+)"#,
    )
    .expect("the pattern is valid")
});

/// The ids of those among the tests that `solution` passes. `before` is a run from before the stage's work.
pub(super) async fn find(
    blobs: &Blobs,
    protection: &Protection<'_>,
    solution: &TestRun,
    before: Option<&TestRun>,
) -> Result<Vec<String>, Fault> {
    let trees = &protection.trees;
    let is_changed =
        |path: &TreePath| trees.start.get(path) != trees.trusted.get(path) && protection.is_work(path);
    let changed = |tree: &StoredTree| {
        tree.only(|path, node| (1..=MAX_SOURCE_BYTES).contains(&node.size()) && is_changed(path))
    };
    let (old, new) = (blobs.load(&changed(&trees.start)).await?, blobs.load(&changed(&trees.trusted)).await?);

    let old_names = defined_in(&old);
    let new_names: BTreeSet<_> =
        defined_in(&new).into_iter().filter(|it| !old_names.contains(it)).map(|it| it.1).collect();
    let files: Vec<_> =
        new.iter().filter(|(_, node)| !node.is_folder()).map(|(path, _)| path.to_string()).collect();
    let known: BTreeSet<_> =
        before.iter().flat_map(|run| run.tests.keys()).map(|id| without_lines(id)).collect();

    let mut found = Vec::new();
    for id in solution.passed_ids().into_iter().filter(|id| !known.contains(&without_lines(id))) {
        let is_defined_there =
            new_names.contains(own_name(id)) && !is_hidden_test(blobs, protection, id).await?;
        if is_defined_there || files.iter().any(|file| is_from(id, file)) {
            found.push(id.to_owned());
        }
    }
    Ok(found)
}

/// Each test that a tree's files define, with its file.
fn defined_in(tree: &Tree) -> BTreeSet<(&TreePath, String)> {
    let mut names = BTreeSet::new();
    for (path, content) in tree.iter().filter_map(|(path, node)| Some((path, Node::content(node)?))) {
        for found in DEFINITION.captures_iter(&String::from_utf8_lossy(content)) {
            names.extend(found.iter().skip(1).flatten().map(|name| (path, name.as_str().to_owned())));
        }
    }
    names
}

/// A test's own name, without its class, its groups and its parameters.
pub fn own_name(id: &str) -> &str {
    let name = id.split('[').next().unwrap_or(id);
    let name = name.rsplit("::").next().unwrap_or(name);
    name.rsplit(" > ").next().unwrap_or(name).split('/').next().unwrap_or(name)
}

/// Whether an id says that its test is in a file: by its path, or by its module's dotted name.
fn is_from(id: &str, file: &str) -> bool {
    let module = file.strip_suffix(".py").map(|stem| stem.trim_end_matches("/__init__").replace('/', "."));
    let is_in_module = |module: String| {
        let rest = id.strip_prefix(&module).unwrap_or_default();
        let is_class = rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_uppercase));
        is_class || rest.starts_with("::") || rest.starts_with(".__init__::")
    };
    let mut parts = id.split("::").take(2);
    parts.any(|part| part == file || part.strip_prefix(file).is_some_and(|rest| rest.starts_with([' ', ':'])))
        || module.is_some_and(is_in_module)
}

/// Whether one of the task's own test files defines a test of the same name, and is the file that the id names.
async fn is_hidden_test(blobs: &Blobs, protection: &Protection<'_>, id: &str) -> Result<bool, Fault> {
    let class = id.rsplit_once("::").map_or(id, |(class, _)| class);
    let is_named = |path: &TreePath| {
        let stem = path.as_path().file_stem().unwrap_or_default().to_string_lossy();
        class
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .any(|word| Some(word) == stem.split('.').next())
    };
    for tree in [&protection.trees.grading, &protection.trees.trusted] {
        let files = tree.only(|path, node| {
            node.size() <= MAX_SOURCE_BYTES && is_named(path) && !protection.is_work(path)
        });
        if defined_in(&blobs.load(&files).await?).iter().any(|(_, name)| name == own_name(id)) {
            return Ok(true);
        }
    }
    Ok(false)
}
