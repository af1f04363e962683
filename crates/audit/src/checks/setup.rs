//! Works out what a folder's code needs installed, from the files that declare it.

use loopyard_core::{Node, Tree, TreePath};
use serde_json::Value;

use crate::{Project, code::Language};

/// It runs TypeScript and JSX on any Node from 18 on.
const COMPILER: &str = "tsx@4";

/// No package's own script is run, and npm is told nothing of the project but what to fetch.
const NPM: &str = "npm install --silent --ignore-scripts --no-audit --no-fund --no-update-notifier";

const PIP: &str = "python3 -m venv /env && /env/bin/pip install --quiet --disable-pip-version-check";

/// The list of a project's Python packages, as it is handed to pip.
const DECLARED: &str = "requirements.txt";

/// A command that fills `/env`.
#[derive(Debug, Default)]
pub struct Setup {
    /// The command, unless nothing is needed.
    pub command: Option<String>,
    /// The only files that it reads, so that a change of the code does not run it again.
    pub files: Tree,
}

impl Setup {
    /// What a project needs.
    pub fn of(project: &Project, work: &Tree) -> Self {
        let mut setup = Self::default();
        let has = |is_python: bool| project.files.iter().any(|file| file.language.is_python() == is_python);

        let mut steps = Vec::new();
        if has(true) {
            steps.extend(setup.python(work));
        }
        if has(false) {
            steps.extend(setup.packages(work));
        }
        if project.needs_compiling() {
            steps.push(format!("{NPM} --global --prefix /env {COMPILER}"));
        }
        Self { command: Some(steps.join(" && ")).filter(|_| !steps.is_empty()), ..setup }
    }

    /// Gives a tree a `node_modules` that leads to the packages which are installed, since Node looks nowhere else.
    pub fn link_packages(&self, tree: &mut Tree) {
        let has_packages = self.command.is_some() && text_of(&self.files, "package.json").is_some();
        if let Some(path) = TreePath::new("node_modules").ok().filter(|_| has_packages) {
            tree.insert(path, Node::Link("/env/node_modules".into()));
        }
    }

    fn python(&mut self, work: &Tree) -> Option<String> {
        let declared = || {
            let file: toml::Table = text_of(work, "pyproject.toml")?.parse().ok()?;
            let listed = file.get("project")?.get("dependencies")?.as_array()?;
            Some(listed.iter().filter_map(toml::Value::as_str).collect::<Vec<_>>().join("\n"))
        };
        // A line such as `-e .` or `-r base.txt` names files that `setup` does not have.
        let is_package = |line: &&str| line.starts_with(char::is_alphanumeric);
        let listed =
            text_of(work, "requirements.txt").into_iter().chain(declared()).collect::<Vec<_>>().join("\n");
        let packages: Vec<_> =
            listed.lines().filter(is_package).map(|line| line.trim_end_matches('\\')).collect();

        (!packages.is_empty()).then(|| {
            self.add(DECLARED, packages.join("\n"));
            format!("{PIP} -r {DECLARED}")
        })
    }

    fn packages(&mut self, work: &Tree) -> Option<String> {
        let manifest = text_of(work, "package.json")?;
        let dependencies =
            serde_json::from_str::<Value>(&manifest).ok()?.get("dependencies")?.as_object()?.len();
        if dependencies == 0 {
            return None;
        }

        self.add("package.json", manifest);
        if let Some(lock) = text_of(work, "package-lock.json") {
            self.add("package-lock.json", lock);
        }
        Some(format!("cp package*.json /env && {NPM} --omit dev --prefix /env"))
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
}
