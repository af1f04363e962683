//! One release's files, and what can be learnt from them without running any.

use std::collections::BTreeSet;

use loopyard_core::{Digest, InputError, Tree, TreePath};
use loopyard_formats::files::disk::read_archive;
use serde::{Deserialize, Serialize};

const TEST_FOLDERS: [&str; 3] = ["tests", "test", "testing"];
const CHANGELOGS: [&str; 6] = ["changelog", "changes", "history", "news", "release_notes", "releases"];

/// One exact source distribution.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// Its version.
    pub version: String,
    /// The SHA-256 of its archive.
    pub sha256: Digest,
}

pub(super) struct Release {
    pub(super) pin: Pin,
    pub(super) tree: Tree,
}

impl Release {
    pub(super) fn unpack(pin: Pin, archive: &[u8]) -> Result<Self, InputError> {
        // Everything is inside one folder, `NAME-VERSION`.
        match read_archive(archive, 1) {
            Ok(tree) => Ok(Self { pin, tree }),
            Err(error) => Err(InputError::new(format!("cannot unpack release {}: {error}", pin.version))),
        }
    }

    /// The paths that hold tests: the outermost test folders, and test files at the top.
    pub(super) fn test_paths(&self) -> Vec<String> {
        let is_test = |name: &[u8]| {
            name.ends_with(b".py") && (name.starts_with(b"test") || name.ends_with(b"_test.py"))
        };
        let is_folder = |folder: &TreePath| TEST_FOLDERS.iter().any(|name| name.as_bytes() == folder.name());

        let files = self.tree.iter().map(|(path, _)| path).filter(|path| is_test(path.name()));
        let holders = files.filter_map(|path| {
            path.ancestors().find(is_folder).or((path.parts().count() == 1).then(|| path.clone()))
        });
        holders.map(|path| path.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Only these files and folders of it.
    pub(super) fn only(&self, paths: &[String]) -> Tree {
        let is_listed = |path: &TreePath| paths.iter().any(|listed| listed.as_bytes() == path.as_bytes());
        let inside = self
            .tree
            .iter()
            .filter(|(path, _)| is_listed(path) || path.ancestors().any(|folder| is_listed(&folder)));
        inside.map(|(path, node)| (path.clone(), node.clone())).collect()
    }

    pub(super) fn has(&self, path: &str) -> bool {
        TreePath::new(path).is_ok_and(|path| self.tree.get(&path).is_some())
    }

    /// The packages that it needs to run, leaving out its extras.
    pub(super) fn dependencies(&self) -> Vec<String> {
        let metadata = self.text(|path| path.as_bytes() == b"PKG-INFO");
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        let stated = headers
            .filter_map(|line| line.strip_prefix("Requires-Dist: "))
            .filter(|line| !line.contains("extra =="));

        // Older build tools list them only here, before the first section.
        let listed = self.text(|path| path.as_bytes().ends_with(b".egg-info/requires.txt"));
        let listed = listed.lines().take_while(|line| !line.is_empty() && !line.starts_with('['));

        let stated: Vec<_> = stated.map(String::from).collect();
        if stated.is_empty() { listed.map(String::from).collect() } else { stated }
    }

    /// Its changelog, or nothing.
    pub(super) fn changelog(&self) -> String {
        self.text(|path| {
            let name = String::from_utf8_lossy(path.name()).to_lowercase();
            let (stem, ending) = name.split_once('.').unwrap_or((&name, "txt"));
            CHANGELOGS.contains(&stem) && ["md", "rst", "txt"].contains(&ending)
        })
    }

    /// The text of the outermost file whose path meets a condition.
    fn text(&self, condition: impl Fn(&TreePath) -> bool) -> String {
        let files = self
            .tree
            .iter()
            .filter(|(path, _)| condition(path))
            .filter_map(|(path, node)| Some((path, node.content()?)));
        let outermost = files.min_by_key(|(path, _)| path.parts().count());
        outermost.map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default()
    }
}
