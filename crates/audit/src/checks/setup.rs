//! Works out what a folder's code needs installed, from the files that declare it.

use std::collections::BTreeSet;

use loopyard_core::{JsonMap, Node, Tree, TreePath};
use serde_json::{Value, json};

use crate::{Project, code::Language};

/// It runs TypeScript and JSX on any Node from 18 on.
const COMPILER: &str = "tsx@4";

/// No package's own script is run, and npm is told nothing of the project but what to fetch.
const NPM: &str = "npm install --loglevel error --ignore-scripts --no-audit --no-fund --no-update-notifier";

const PIP: &str = "python3 -m venv /env && /env/bin/pip install --quiet --disable-pip-version-check";

/// The list of a project's Python packages, as it is handed to pip.
const DECLARED: &str = "declared-packages.txt";

/// How a version begins in `package.json` where the package is the project's own.
const LOCAL_VERSIONS: [&str; 3] = ["workspace:", "file:", "link:"];

/// A command that fills `/env`.
#[derive(Debug, Default)]
pub struct Setup {
    /// The command, unless nothing is needed.
    pub command: Option<String>,
    /// The only files that it reads, so that a change of the code does not run it again.
    pub files: Tree,
}

impl Setup {
    /// What a project needs, by the manifests in each folder that holds some of its source.
    pub fn of(project: &Project, work: &Tree) -> Self {
        let folders = |is_python: bool| -> BTreeSet<&str> {
            let files = project.files.iter().filter(|file| file.language.is_python() == is_python);
            let ends = |path: &str| {
                [0].into_iter().chain(path.match_indices('/').map(|(end, _)| end + 1)).collect::<Vec<_>>()
            };
            files.flat_map(|file| ends(&file.path).into_iter().map(|end| &file.path[..end])).collect()
        };

        let mut setup = Self::default();
        let python = setup.python(work, &folders(true));
        let compiler = project.needs_compiling().then(|| format!("{NPM} --global --prefix /env {COMPILER}"));
        let scripts = setup
            .packages(work, &folders(false))
            .into_iter()
            .chain(compiler)
            .reduce(|a, b| format!("{a} && {b}"));

        // An image may have only the main language. The other's files are then named as unable to run.
        let if_there = |program: &str, command: String| {
            format!("if command -v {program} >/dev/null; then {command}; fi")
        };
        let steps = match project.is_mostly_python() {
            true => [python, scripts.map(|command| if_there("npm", command))],
            false => [python.map(|command| if_there("python3", command)), scripts],
        };
        Self { command: steps.into_iter().flatten().reduce(|a, b| format!("{a} && {b}")), ..setup }
    }

    /// Gives a tree a `node_modules` that leads to the packages which are installed, since Node looks nowhere else.
    pub fn link_packages(&self, tree: &mut Tree) {
        let has_packages = self.command.is_some() && text_of(&self.files, "package.json").is_some();
        if let Some(path) = TreePath::new("node_modules").ok().filter(|_| has_packages) {
            tree.insert(path, Node::Link("/env/node_modules".into()));
        }
    }

    fn python(&mut self, work: &Tree, folders: &BTreeSet<&str>) -> Option<String> {
        let listed = folders.iter().filter_map(|folder| text_of(work, &format!("{folder}requirements.txt")));
        let settings = folders
            .iter()
            .filter_map(|folder| text_of(work, &format!("{folder}pyproject.toml"))?.parse().ok());
        let lines = listed.chain(settings.flat_map(|file| declared_in(&file))).collect::<Vec<_>>().join("\n");

        // A line such as `-e .` or `-r base.txt` names files that `setup` does not have.
        let packages = lines.lines().filter(|line| line.starts_with(char::is_alphanumeric));
        let packages: Vec<_> = packages.map(|line| line.trim_end_matches('\\')).collect();
        (!packages.is_empty()).then(|| {
            self.add(DECLARED, packages.join("\n"));
            format!("{PIP} -r {DECLARED}")
        })
    }

    fn packages(&mut self, work: &Tree, folders: &BTreeSet<&str>) -> Option<String> {
        let manifests = folders.iter().filter_map(|folder| text_of(work, &format!("{folder}package.json")));
        let manifests: Vec<Value> = manifests.filter_map(|json| serde_json::from_str(&json).ok()).collect();

        let is_foreign = |(name, version): &(&String, &Value)| {
            let is_local =
                version.as_str().is_some_and(|it| LOCAL_VERSIONS.iter().any(|start| it.starts_with(start)));
            !is_local && manifests.iter().all(|manifest| manifest["name"] != **name)
        };
        let dependencies =
            manifests.iter().filter_map(|manifest| manifest["dependencies"].as_object()).flatten();
        let dependencies: JsonMap =
            dependencies.filter(is_foreign).map(|(name, it)| (name.clone(), it.clone())).collect();
        if dependencies.is_empty() {
            return None;
        }

        self.add("package.json", json!({"dependencies": dependencies}).to_string());
        if let Some(lock) = text_of(work, "package-lock.json").filter(|_| manifests.len() == 1) {
            self.add("package-lock.json", lock);
        }
        Some(format!("cp package*.json /env && {NPM} --prefix /env"))
    }

    fn add(&mut self, name: &str, text: String) {
        if let Ok(path) = TreePath::new(name) {
            self.files.insert(path, Node::file(text));
        }
    }
}

impl Project {
    /// Whether at least half of the files that are audited are Python's.
    pub fn is_mostly_python(&self) -> bool {
        2 * self.audited().filter(|file| file.language.is_python()).count() >= self.audited().count()
    }

    /// Whether some file is more than Node can load by itself.
    pub(crate) fn needs_compiling(&self) -> bool {
        self.files.iter().any(|file| {
            matches!(file.language, Language::TypeScript | Language::Tsx) || file.path.ends_with(".jsx")
        })
    }
}

/// The packages that a `pyproject.toml` needs. Poetry's ranges are not pip's, so those go by their names alone.
fn declared_in(file: &toml::Table) -> Vec<String> {
    let standard = file.get("project").and_then(|project| project.get("dependencies")?.as_array());
    let poetry = file.get("tool").and_then(|tool| tool.get("poetry")?.get("dependencies")?.as_table());

    let poetry = poetry
        .into_iter()
        .flatten()
        .filter(|(name, it)| *name != "python" && it.get("path").is_none() && it.get("git").is_none());
    let standard = standard.into_iter().flatten().filter_map(toml::Value::as_str);
    standard.chain(poetry.map(|(name, _)| name.as_str())).map(String::from).collect()
}

pub(crate) fn text_of(tree: &Tree, path: &str) -> Option<String> {
    let bytes = tree.get(&TreePath::new(path).ok()?)?.content()?;
    Some(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    fn setup(files: &[(&str, &str)]) -> Setup {
        let work = tree(files);
        Setup::of(&Project::survey(&work, None), &work)
    }

    #[test]
    fn nothing_is_installed_for_code_that_declares_nothing() {
        let files = [
            ("a.py", "x = 1"),
            ("pyproject.toml", "[project]\ndependencies = []"),
            ("b.js", "x = 1"),
            ("package.json", "{}"),
        ];

        assert_eq!(setup(&files).command, None);
    }

    #[test]
    fn setup_sees_the_declared_packages_and_none_of_the_code() {
        let files = [
            ("a.py", "x = 1"),
            ("requirements.txt", "# Pinned.\n-e .\nsix==1.16.0 \\\n    --hash=sha256:0\n"),
            ("pyproject.toml", "[project]\ndependencies = ['attrs>=23']"),
        ];

        assert_eq!(setup(&files).files, tree(&[(DECLARED, "six==1.16.0 \nattrs>=23")]));
    }

    #[test]
    fn a_monorepos_packages_are_installed_but_for_its_own() {
        let files = [
            ("back/a.py", "x = 1"),
            ("back/pyproject.toml", "[tool.poetry.dependencies]\npython = '^3'\nsix = '^1'"),
            ("web/a.js", "x = 1"),
            ("web/package.json", r#"{"dependencies": {"ms": "2", "core": "*", "ui": "workspace:*"}}"#),
            ("core/a.js", "x = 1"),
            ("core/package.json", r#"{"name": "core"}"#),
        ];

        let Setup { command, files } = setup(&files);

        assert_eq!(files, tree(&[(DECLARED, "six"), ("package.json", r#"{"dependencies":{"ms":"2"}}"#)]));
        assert!(command.unwrap().starts_with("if command -v python3"));
    }
}
