//! Finds installed copies of a task's own project. Another release of it may be the very solution.

use std::{
    fs,
    path::{Path, PathBuf},
};

use loopyard_core::{Changes, Fault, Node, StoredChanges, StoredTree, TreePath};
use loopyard_store::Blobs;
use serde_json::Value;

/// The folders that Python imports a project's code from.
const IMPORT_ROOTS: [&str; 2] = ["src", "lib"];

/// With one of these, a workspace is a project that an index may have.
const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "PKG-INFO"];

const HOST_LIBRARIES: [&str; 3] = ["/usr/lib", "/usr/lib64", "/usr/local/lib"];
const HOST_NODE_PACKAGES: [&str; 3] =
    ["/usr/lib/node_modules", "/usr/local/lib/node_modules", "/usr/share/nodejs"];

/// What a project is installed as.
pub(crate) struct Project<'a> {
    workspace: &'a StoredTree,
    /// The paths of its Python packages and modules.
    python: Vec<TreePath>,
    /// The name and version of its npm package, and of its crate.
    npm: Option<(String, String)>,
    cargo: Option<(String, String)>,
}

fn name_and_version(table: &Value) -> Option<(String, String)> {
    Some((table["name"].as_str()?.into(), table["version"].as_str().unwrap_or("0").into()))
}

fn is_packages_folder(name: &[u8]) -> bool {
    matches!(name, b"site-packages" | b"dist-packages")
}

impl<'a> Project<'a> {
    pub(crate) async fn of(blobs: &Blobs, workspace: &'a StoredTree) -> Result<Self, Fault> {
        let manifests = blobs
            .load(&workspace.only(|path, _| matches!(path.as_bytes(), b"package.json" | b"Cargo.toml")))
            .await?;
        let content = |name| manifests.at(name).and_then(Node::content);
        let npm = content("package.json").and_then(|json| serde_json::from_slice::<Value>(json).ok());
        let cargo = content("Cargo.toml").and_then(|toml| toml::from_slice::<Value>(toml).ok());

        let is_project = PYTHON_MANIFESTS.iter().any(|name| workspace.at(name).is_some());
        let is_importable = |path: &TreePath| {
            let is_at_root = path
                .parent()
                .is_none_or(|it| IMPORT_ROOTS.iter().any(|root| root.as_bytes() == it.as_bytes()));
            let is_package =
                || TreePath::within(Some(path), "__init__.py").is_ok_and(|file| workspace.has(&file));
            is_at_root && (is_package() || (is_project && path.name().ends_with(b".py")))
        };
        Ok(Self {
            workspace,
            python: workspace
                .iter()
                .map(|(path, _)| path)
                .filter(|path| is_importable(path))
                .cloned()
                .collect(),
            npm: npm.as_ref().and_then(name_and_version),
            cargo: cargo.and_then(|manifest| name_and_version(&manifest["package"])),
        })
    }

    /// Whether an installed Python package of the same name is this one. `has` tells whether it has a file.
    fn is_same_package(&self, own: &TreePath, has: impl Fn(&Path) -> bool) -> bool {
        let inside =
            self.workspace.below(own).filter_map(|(path, _)| path.as_path().strip_prefix(own.as_path()).ok());
        let mut modules = inside
            .filter(|path| path.extension().is_some_and(|it| it == "py") && !path.ends_with("__init__.py"))
            .peekable();
        modules.peek().is_none() || modules.any(has)
    }

    /// Its copies among the host's packages.
    pub(crate) fn on_host(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for folder in host_python_packages().filter(|_| !self.python.is_empty()) {
            for own in &self.python {
                let installed = folder.join(own.as_path().file_name().unwrap_or_default());
                if installed.exists() && self.is_same_package(own, |file| installed.join(file).exists()) {
                    // A module's bytecode would show it as well.
                    found.extend(installed.is_file().then(|| folder.join("__pycache__")));
                    found.push(installed);
                }
            }
        }
        // Hiding npm itself would break every task that uses it.
        let npm = self.npm.iter().filter(|(name, _)| name != "npm" && TreePath::new(name).is_ok());
        found.extend(npm.flat_map(|(name, _)| HOST_NODE_PACKAGES.map(|folder| Path::new(folder).join(name))));
        found
            .into_iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.starts_with("/usr"))
            .collect()
    }

    /// The layer that removes its other releases from what `setup` installed. For npm and Cargo those are the later
    /// ones, since a project's own tools may need an earlier one.
    pub(crate) async fn removals(
        &self,
        blobs: &Blobs,
        installed: &StoredTree,
    ) -> Result<StoredChanges, Fault> {
        let mut gone = Vec::new();
        for (path, _) in installed.iter() {
            let Some(folder) = path.parent() else { continue };
            if is_packages_folder(folder.name()) && self.is_other_python_release(installed, path) {
                gone.extend(
                    installed.iter().map(|(it, _)| it).filter(|it| is_bytecode_of(it, path)).cloned(),
                );
                gone.push(path.clone());
            }
            if self.is_later_crate(path) {
                gone.push(path.clone());
            }
        }

        if let Some((name, version)) = &self.npm {
            let ending = format!("node_modules/{name}/package.json");
            let manifests = blobs.load(&installed.only(|path, _| path.as_path().ends_with(&ending))).await?;
            for (path, json) in manifests.iter().filter_map(|(path, node)| Some((path, node.content()?))) {
                let other = serde_json::from_slice(json).ok().as_ref().and_then(name_and_version);
                gone.extend(
                    path.parent()
                        .filter(|_| other.is_some_and(|(_, other)| natord::compare(&other, version).is_gt())),
                );
            }
        }
        Ok(Changes(gone.into_iter().map(|path| (path, None)).collect()))
    }

    fn is_other_python_release(&self, installed: &StoredTree, path: &TreePath) -> bool {
        let Some(own) = self.python.iter().find(|own| own.name() == path.name()) else { return false };
        let twin = |file: &Path| installed.at(&path.as_path().join(file).to_string_lossy());
        let content = |node: Option<&loopyard_core::StoredNode>| node.and_then(Node::content).cloned();
        let differs = |(file, node): (&TreePath, _)| {
            let other = content(file.as_path().strip_prefix(own.as_path()).ok().and_then(twin));
            other.is_some() && other != content(Some(node))
        };
        content(installed.get(path)) != content(self.workspace.get(own))
            || (self.is_same_package(own, |file| twin(file).is_some())
                && self.workspace.below(own).any(differs))
    }

    /// Cargo keeps a crate's archive and its files under `registry/`, as `NAME-VERSION`.
    fn is_later_crate(&self, path: &TreePath) -> bool {
        let Some((name, version)) = &self.cargo else { return false };
        let other = path.name().strip_prefix(name.as_bytes()).and_then(|rest| rest.strip_prefix(b"-"));
        let Some(other) = other.filter(|other| other.first().is_some_and(u8::is_ascii_digit)) else {
            return false;
        };
        path.parts().nth_back(3) == Some(b"registry")
            && natord::compare(String::from_utf8_lossy(other).trim_end_matches(".crate"), version).is_gt()
    }
}

fn is_bytecode_of(path: &TreePath, module: &TreePath) -> bool {
    let stem = module.name().strip_suffix(b"py");
    stem.is_some_and(|stem| path.name().starts_with(stem))
        && path.parent().is_some_and(|it| it.name() == b"__pycache__" && it.parent() == module.parent())
}

fn host_python_packages() -> impl Iterator<Item = PathBuf> {
    let entries = HOST_LIBRARIES.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)))
}

/// Text that changes when packages are installed on the host or removed from it.
pub(crate) fn host_packages_stamp() -> String {
    let databases =
        ["/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/usr/bin", "/usr/local/bin"];
    let paths =
        databases.into_iter().chain(HOST_NODE_PACKAGES).map(PathBuf::from).chain(host_python_packages());
    format!("{:?}", Vec::from_iter(paths.filter_map(|path| path.metadata().ok()?.modified().ok())))
}
