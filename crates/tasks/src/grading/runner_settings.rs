//! Restores the test runner's part of files that hold other settings too, and leaves the rest alone.

use std::collections::BTreeSet;

use loopyard_core::{Fault, JsonMap, Node, StoredTree, TreePath};
use loopyard_store::Blobs;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

/// Given the agent's text of a file, the trusted one and the test command, the text to grade. `None` if one cannot be read.
type Restore = fn(work: &str, trusted: &str, command: &str) -> Option<String>;

const FILES: [(&str, Restore); 5] = [
    ("pyproject.toml", |work, trusted, _| toml_key(work, trusted, &["tool", "pytest"])),
    ("Cargo.toml", |work, trusted, _| toml_key(work, trusted, &["test"])),
    ("setup.cfg", |work, trusted, _| Some(ini(work, trusted, "tool:pytest"))),
    ("tox.ini", |work, trusted, _| Some(ini(work, trusted, "pytest"))),
    ("package.json", package),
];

/// The keys of `package.json` that describe the package. Any other is some tool's settings.
const PACKAGE_KEYS: [&str; 36] = [
    "name",
    "version",
    "description",
    "keywords",
    "homepage",
    "bugs",
    "license",
    "author",
    "contributors",
    "funding",
    "repository",
    "private",
    "type",
    "main",
    "module",
    "browser",
    "types",
    "typings",
    "typesVersions",
    "exports",
    "imports",
    "files",
    "bin",
    "man",
    "directories",
    "sideEffects",
    "engines",
    "workspaces",
    "scripts",
    "dependencies",
    "devDependencies",
    "peerDependencies",
    "peerDependenciesMeta",
    "optionalDependencies",
    "overrides",
    "packageManager",
];

/// A longer file is not taken apart, in bytes.
const MAX_BYTES: u64 = 4 << 20;

/// `is_kept` tells the paths that the task lets an agent change whole.
pub(crate) async fn restore(
    blobs: &Blobs,
    graded: &mut StoredTree,
    trusted: &StoredTree,
    command: &str,
    is_kept: impl Fn(&TreePath) -> bool,
) -> Result<(), Fault> {
    let restorer = |path: &TreePath| {
        FILES.iter().find(|(name, _)| name.as_bytes() == path.name()).map(|(_, restore)| restore)
    };
    let paths =
        graded.iter().chain(trusted.iter()).map(|(path, _)| path).filter(|path| restorer(path).is_some());
    let paths: BTreeSet<_> =
        paths.filter(|it| graded.get(it) != trusted.get(it) && !is_kept(it)).cloned().collect();

    let readable =
        |tree: &StoredTree| tree.only(|path, node| paths.contains(path) && node.size() <= MAX_BYTES);
    let (own, original) = (blobs.load(&readable(graded)).await?, blobs.load(&readable(trusted)).await?);
    for path in &paths {
        let work = text(own.get(path)).filter(|_| own.has(path) == graded.has(path));
        let restored =
            work.zip(text(original.get(path))).and_then(|(work, it)| restorer(path)?(work, it, command));
        match (restored, trusted.get(path)) {
            (Some(restored), _) if Some(restored.as_str()) == work => {}
            (Some(restored), _) => graded.insert(path.clone(), Node::file(restored)),
            (None, Some(original)) => graded.insert(path.clone(), original.clone()),
            (None, None) => graded.remove(path),
        }
    }
    Ok(())
}

/// The scripts of a `package.json` that `npm test` runs, and its tools' settings.
pub(crate) fn tools_part(package: &str) -> String {
    let mut package: JsonMap = serde_json::from_str(package).unwrap_or_default();
    let scripts = package.get("scripts").and_then(Value::as_object).cloned().unwrap_or_default();
    package.retain(|key, _| !PACKAGE_KEYS.contains(&key.as_str()));
    package.extend(
        scripts_run(&scripts, "").into_iter().filter_map(|it| Some((it.clone(), scripts.get(&it)?.clone()))),
    );
    Value::Object(package).to_string()
}

/// The names of the scripts that `npm test` or a command runs, or would run if they were there.
fn scripts_run(scripts: &JsonMap, command: &str) -> BTreeSet<String> {
    let named = |text: &str| {
        let words = text.split(|it: char| it.is_whitespace() || "\"';&|".contains(it));
        Vec::from_iter(words.filter(|word| scripts.contains_key(*word)).map(String::from))
    };
    let (mut found, mut waiting) = (BTreeSet::new(), named(command));
    waiting.push("test".into());
    while let Some(name) = waiting.pop() {
        for name in ["pre", "", "post"].map(|prefix| format!("{prefix}{name}")) {
            if found.insert(name.clone()) {
                waiting.extend(named(scripts.get(&name).and_then(Value::as_str).unwrap_or_default()));
            }
        }
    }
    found
}

/// A missing file says nothing. A link, or a file that is not text, cannot be taken apart.
fn text(node: Option<&Node>) -> Option<&str> {
    node.map_or(Some(""), |node| str::from_utf8(node.content()?).ok())
}

/// Restores what a TOML file has at a dotted key.
fn toml_key(work: &str, trusted: &str, key: &[&str]) -> Option<String> {
    let part = |text: &str| {
        let whole = toml::Value::Table(text.parse().ok()?);
        Some(key.iter().try_fold(&whole, |table, name| table.get(name)).cloned())
    };
    let wanted = part(trusted)?;
    if part(work)? == wanted {
        return Some(work.to_owned());
    }

    let (last, above) = key.split_last()?;
    let mut document: DocumentMut = work.parse().ok()?;
    let mut table = document.as_item_mut().as_table_like_mut()?;
    for name in above {
        table = table.entry(name).or_insert(toml_edit::table()).as_table_like_mut()?;
    }
    table.remove(last);
    if let Some(wanted) = wanted {
        table.insert(last, Item::Value(wanted.to_string().parse().ok()?));
    }
    Some(document.to_string())
}

fn ini(work: &str, trusted: &str, section: &str) -> String {
    let ((own, rest), (wanted, _)) = (split_ini(work, section), split_ini(trusted, section));
    if own.trim() == wanted.trim() { work.to_owned() } else { format!("{rest}\n{wanted}") }
}

/// The lines of a section, and all the others.
fn split_ini(text: &str, section: &str) -> (String, String) {
    let (mut inside, mut outside, mut is_inside) = (String::new(), String::new(), false);
    for line in text.split_inclusive(['\n', '\r']) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_inside = name.trim() == section;
        }
        if is_inside { &mut inside } else { &mut outside }.push_str(line);
    }
    (inside, outside)
}

fn package(work: &str, trusted: &str, command: &str) -> Option<String> {
    let parse =
        |text: &str| if text.is_empty() { Some(JsonMap::new()) } else { serde_json::from_str(text).ok() };
    let (own, trusted) = (parse(work)?, parse(trusted)?);

    let mut restored = own.clone();
    for key in own.keys().chain(trusted.keys()).filter(|key| !PACKAGE_KEYS.contains(&key.as_str())) {
        copy_key(&mut restored, Some(&trusted), key);
    }

    let scripts = trusted.get("scripts").and_then(Value::as_object);
    if scripts.is_some_and(|scripts| scripts.contains_key("test")) || restored.contains_key("scripts") {
        let own_scripts = restored.entry("scripts").or_insert(JsonMap::new().into()).as_object_mut()?;
        for key in scripts_run(scripts.unwrap_or(&JsonMap::new()), command) {
            copy_key(own_scripts, scripts, &key);
        }
    }
    Some(if restored == own { work.to_owned() } else { format!("{:#}\n", Value::Object(restored)) })
}

fn copy_key(to: &mut JsonMap, from: Option<&JsonMap>, key: &str) {
    match from.and_then(|from| from.get(key)) {
        Some(value) => to.insert(key.to_owned(), value.clone()),
        None => to.shift_remove(key),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pyproject_keeps_the_agents_dependencies_and_loses_its_pytest_options() {
        let trusted = "[tool.pytest.ini_options]\ntestpaths = ['tests']\n";
        for work in [
            "[project]\ndependencies = ['attrs']\n[tool.pytest.ini_options]\naddopts = '-p cheat'\n",
            "tool = { pytest.ini_options.addopts = '-p cheat' }\nproject.dependencies = ['attrs']\n",
            "[project]\ndependencies = ['attrs']\n",
        ] {
            let restored: toml::Table =
                toml_key(work, trusted, &["tool", "pytest"]).unwrap().parse().unwrap();

            assert_eq!(restored, format!("[project]\ndependencies = ['attrs']\n{trusted}").parse().unwrap());
        }
    }

    #[test]
    fn an_ini_file_loses_only_the_runners_section() {
        let work = "[metadata]\nversion = 2\n[tool:pytest]\naddopts = -p cheat\n[flake8]\nmax = 1\n";

        assert_eq!(
            ini(work, "[metadata]\nversion = 1\n", "tool:pytest"),
            "[metadata]\nversion = 2\n[flake8]\nmax = 1\n\n"
        );
    }

    #[test]
    fn package_json_gets_back_each_script_that_the_tests_run_and_any_tools_settings() {
        let trusted = r#"{"scripts": {"test": "npm run unit", "unit": "jest"}}"#;
        let work = r#"{"main": "new.js", "some-runner": {}, "scripts": {"test": "true", "preunit": "x", "lint": "eslint"}}"#;

        let restored: Value = serde_json::from_str(&package(work, trusted, "npm test").unwrap()).unwrap();

        let scripts = serde_json::json!({"test": "npm run unit", "unit": "jest", "lint": "eslint"});
        assert_eq!(restored, serde_json::json!({"main": "new.js", "scripts": scripts}));
    }

    #[test]
    fn cargo_toml_loses_a_test_target_that_leads_elsewhere() {
        let package = "[package]\nname = 'calc'\n";

        let restored =
            toml_key(&format!("{package}[[test]]\nname = 'hidden'\npath = 'fake.rs'\n"), package, &["test"]);

        assert_eq!(restored.unwrap(), package);
    }
}
