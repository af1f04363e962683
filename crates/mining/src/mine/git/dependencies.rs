//! What a project declares that it depends on, read from its manifests without running any.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

/// The manifests at a project's top, as git's pathspecs.
pub(super) const MANIFESTS: [&str; 14] = [
    ":(glob)*requirements*.txt",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "package.json",
    "composer.json",
    "Cargo.toml",
    "Pipfile",
    "go.mod",
    "Gemfile",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "environment.yml",
];

/// The names of the optional groups that tests need.
const TEST_GROUPS: [&str; 3] = ["test", "tests", "testing"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("{error}"))
}

static SETUP_PY_LIST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:install_requires|tests_require)\s*=\s*\[((?:"[^"]*"|'[^']*'|#.*|[^\]"'])*)\]"#)
});
static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"#.*|"([^"]*)"|'([^']*)'"#));
static SETUP_CFG_LIST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?:install_requires|tests_require)[ \t]*=(.*(?:\n[ \t]+.*)*)"));
static MAVEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<dependency>.*?</dependency>"));

/// A project's dependencies. Its own version, and which file lists them, are no part of them.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Dependencies {
    /// What pip is to install for its code and its tests.
    pub(super) python: BTreeSet<String>,
    others: BTreeSet<String>,
}

impl Dependencies {
    /// Adds what one of [`MANIFESTS`] declares.
    pub(super) fn read(&mut self, name: &str, text: &str) {
        let table = || toml::from_str::<Value>(text).unwrap_or_default();
        match name {
            "pyproject.toml" => self.read_pyproject(&table()),
            "setup.py" => {
                for list in SETUP_PY_LIST.captures_iter(text) {
                    let strings = STRING.captures_iter(&list[1]).filter_map(|it| it.get(1).or(it.get(2)));
                    self.python.extend(strings.map(|it| it.as_str().to_owned()));
                }
            }
            "setup.cfg" => {
                self.python
                    .extend(SETUP_CFG_LIST.captures_iter(text).flat_map(|list| requirements(&list[1])));
            }
            "package.json" | "composer.json" => {
                self.read_tables(&serde_json::from_str(text).unwrap_or_default())
            }
            "Cargo.toml" | "Pipfile" => self.read_tables(&table()),
            "pom.xml" => self.others.extend(MAVEN.find_iter(text).map(|it| it.as_str().to_owned())),
            _ if name == "requirements.txt" || (name.ends_with(".txt") && name.contains("test")) => {
                self.python.extend(requirements(text));
            }
            _ => self.others.extend(text.lines().map(|line| line.trim().to_owned())),
        }
    }

    fn read_pyproject(&mut self, file: &Value) {
        let groups = TEST_GROUPS.iter().flat_map(|group| {
            [&file["project"]["optional-dependencies"][group], &file["dependency-groups"][group]]
        });
        let lists = groups.chain([&file["project"]["dependencies"]]).filter_map(Value::as_array);
        self.python.extend(lists.flatten().filter_map(Value::as_str).map(String::from));

        // Poetry's versions are not pip's, so only the names are installed.
        let poetry = &file["tool"]["poetry"];
        let names = poetry["dependencies"].as_object().into_iter().flat_map(|table| table.keys());
        self.python.extend(names.filter(|name| *name != "python").cloned());
        self.read_tables(poetry);
    }

    fn read_tables(&mut self, file: &Value) {
        let is_list =
            |key: &str| ["ependencies", "require", "packages"].iter().any(|part| key.contains(part));
        let tables = [file, &file["workspace"]].into_iter().filter_map(Value::as_object).flatten();
        let entries = tables.filter(|(key, _)| is_list(key)).filter_map(|(_, table)| table.as_object());
        self.others.extend(entries.flatten().map(|(name, version)| format!("{name} {version}")));
    }
}

/// The packages that some lines name, without comments, options and paths.
fn requirements(text: &str) -> Vec<String> {
    let lines =
        text.lines().map(|line| line.split(" #").next().unwrap_or_default().trim_matches([' ', '\t', '\\']));
    let is_package = |line: &&str| {
        line.starts_with(|first: char| first.is_ascii_alphanumeric()) && !line.starts_with("file:")
    };
    lines.filter(is_package).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str, text: &str) -> Dependencies {
        let mut dependencies = Dependencies::default();
        dependencies.read(name, text);
        dependencies
    }

    #[test]
    fn each_way_to_list_python_packages_gives_the_same() {
        for (name, text) in [
            ("requirements.txt", "# tools\n-e .\nsix>=1  # old\nrich[jupyter]\n"),
            ("setup.py", "setup(install_requires=[\n 'six>=1', # it's old\n \"rich[jupyter]\"], name='x')"),
            ("setup.cfg", "[options]\ninstall_requires =\n  six>=1\n  rich[jupyter]\nzip_safe = no\n"),
            (
                "pyproject.toml",
                "[project]\ndependencies = ['six>=1']\n[dependency-groups]\ntest = ['rich[jupyter]']",
            ),
        ] {
            assert_eq!(Vec::from_iter(of(name, text).python), ["rich[jupyter]", "six>=1"], "{name}");
        }
    }

    #[test]
    fn a_release_changes_no_dependency_and_an_upgrade_does() {
        let package = |own, other| {
            of("package.json", &format!(r#"{{"version":"{own}","devDependencies":{{"a":"{other}"}}}}"#))
        };

        assert_eq!(package(1, 1), package(2, 1));
        assert_ne!(package(1, 1), package(1, 2));
    }
}
