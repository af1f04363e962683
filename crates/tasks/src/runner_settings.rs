//! Restores the test runner's part of files that hold other settings too, and leaves the rest alone.

use std::collections::BTreeSet;

use loopyard_core::{JsonMap, Node, Tree, TreePath};
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

/// Given the agent's text of a file and the trusted one, the text to grade. `None` if one cannot be read.
type Restore = fn(work: &str, trusted: &str) -> Option<String>;

const FILES: [(&str, Restore); 4] = [
    ("pyproject.toml", pyproject),
    ("setup.cfg", |work, trusted| Some(ini(work, trusted, "tool:pytest"))),
    ("tox.ini", |work, trusted| Some(ini(work, trusted, "pytest"))),
    ("package.json", package),
];

const PACKAGE_KEYS: [&str; 4] = ["jest", "jest-junit", "mocha", "ava"];

pub(crate) fn restore(graded: &mut Tree, trusted: &Tree) {
    let restorer = |path: &TreePath| {
        FILES.iter().find(|(name, _)| name.as_bytes() == path.name()).map(|(_, restore)| restore)
    };
    let paths =
        graded.iter().chain(trusted.iter()).map(|(path, _)| path).filter(|path| restorer(path).is_some());

    for path in paths.cloned().collect::<BTreeSet<_>>() {
        let (own, original) = (graded.get(&path), trusted.get(&path));
        if own == original {
            continue;
        }

        let work = text(own);
        let restored = work.zip(text(original)).and_then(|(work, original)| restorer(&path)?(work, original));
        match (restored, original) {
            (Some(restored), _) if Some(restored.as_str()) == work => {}
            (Some(restored), _) => graded.insert(path, Node::file(restored)),
            (None, Some(original)) => graded.insert(path, original.clone()),
            (None, None) => graded.remove(&path),
        }
    }
}

/// A missing file says nothing. A link, or a file that is not text, cannot be taken apart.
fn text(node: Option<&Node>) -> Option<&str> {
    node.map_or(Some(""), |node| str::from_utf8(node.content()?).ok())
}

fn pyproject(work: &str, trusted: &str) -> Option<String> {
    let part = |text: &str| {
        Some(text.parse::<toml::Table>().ok()?.get("tool").and_then(|tool| tool.get("pytest")).cloned())
    };
    let wanted = part(trusted)?;
    if part(work)? == wanted {
        return Some(work.to_owned());
    }

    let mut document: DocumentMut = work.parse().ok()?;
    let tool = document.entry("tool").or_insert(toml_edit::table()).as_table_like_mut()?;
    tool.remove("pytest");
    if let Some(wanted) = wanted {
        tool.insert("pytest", Item::Value(wanted.to_string().parse().ok()?));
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

fn package(work: &str, trusted: &str) -> Option<String> {
    let parse =
        |text: &str| if text.is_empty() { Some(JsonMap::new()) } else { serde_json::from_str(text).ok() };
    let (own, trusted) = (parse(work)?, parse(trusted)?);

    let mut restored = own.clone();
    for key in PACKAGE_KEYS {
        copy_key(&mut restored, Some(&trusted), key);
    }

    let scripts = trusted.get("scripts").and_then(Value::as_object);
    if scripts.is_some_and(|scripts| scripts.contains_key("test")) || restored.contains_key("scripts") {
        let own_scripts = restored.entry("scripts").or_insert(JsonMap::new().into()).as_object_mut()?;
        for key in ["pretest", "test", "posttest"] {
            copy_key(own_scripts, scripts, key);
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
            let restored: toml::Table = pyproject(work, trusted).unwrap().parse().unwrap();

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
    fn package_json_gets_its_test_script_back() {
        let work = r#"{"main": "new.js", "jest": {}, "scripts": {"test": "true", "lint": "eslint"}}"#;

        let restored: Value =
            serde_json::from_str(&package(work, r#"{"scripts": {"test": "jest"}}"#).unwrap()).unwrap();

        assert_eq!(
            restored,
            serde_json::json!({"main": "new.js", "scripts": {"test": "jest", "lint": "eslint"}})
        );
    }
}
