//! One release's files, and what can be learnt from them without running any.

use std::{
    collections::BTreeSet,
    io::{self, Read},
};

use flate2::read::GzDecoder;
use loopyard_core::{Node, Refusal, Tree, TreePath};
use tar::EntryType;

use super::Pin;
use crate::disk::{MAX_TREE_BYTES, is_left_out};

const TEST_FOLDERS: [&str; 3] = ["tests", "test", "testing"];
const CHANGELOGS: [&str; 6] = ["changelog", "changes", "history", "news", "release_notes", "releases"];

pub(super) struct Release {
    pub(super) pin: Pin,
    pub(super) tree: Tree,
}

impl Release {
    pub(super) fn unpack(pin: Pin, archive: &[u8]) -> Result<Self, Refusal> {
        match read_archive(archive) {
            Ok(tree) => Ok(Self { pin, tree }),
            Err(error) => Err(Refusal::new(format!(
                "release {} is damaged, or unpacks to over 1 GiB: {error}",
                pin.version
            ))),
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

fn read_archive(archive: &[u8]) -> io::Result<Tree> {
    let mut tree = Tree::default();
    for entry in tar::Archive::new(GzDecoder::new(archive).take(MAX_TREE_BYTES)).entries()? {
        let mut entry = entry?;
        let node = match entry.header().entry_type() {
            EntryType::Regular => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                Node::portable_file(entry.header().mode()?, bytes)
            }
            EntryType::Symlink => Node::Link(entry.link_name_bytes().unwrap_or_default().to_vec().into()),
            _ => continue,
        };

        // Everything is inside one folder, `NAME-VERSION`.
        let whole = entry.path_bytes();
        let Some(inner) = whole.strip_prefix(b"./").unwrap_or(&whole).splitn(2, |byte| *byte == b'/').nth(1)
        else {
            continue;
        };
        let path = TreePath::new(inner).map_err(io::Error::other)?;
        if !is_left_out(&path) {
            tree.insert(path, node);
        }
    }
    Ok(tree)
}
