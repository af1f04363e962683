//! What is no part of the work: what the task's ignore rules name, installed packages, and compiled code.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, LazyLock},
};

use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};
use loopyard_core::{Fault, Invalid, Node, StoredTree, TreePath};
use loopyard_store::Blobs;

/// Folders of version control, of caches and of installed packages, wherever they are. They rank below a
/// workspace's own rules.
const BUILT_IN: [&str; 8] = [
    ".git",
    "__pycache__/",
    ".pytest_cache/",
    "node_modules",
    "site-packages/",
    "__pypackages__/",
    "*.egg-info/",
    ".eggs/",
];

/// They are compiled once, since each copy of a pattern keeps tens of kilobytes.
static BUILT_IN_RULES: LazyLock<Gitignore> =
    LazyLock::new(|| ignore_patterns(BUILT_IN).expect("they are valid"));

/// Files by which a tool marks a folder as its own: a virtual environment, a cache, or a build folder.
const MARKERS: [&str; 5] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", "meson-private"];

/// How object files, programs, static libraries, Java classes, WebAssembly and precompiled headers start.
const COMPILED: [&[u8]; 7] =
    [b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"\xca\xfe\xba\xbe", b"\0asm", b"BC\xc0\xde", b"gpch"];

/// Whether a file that starts so is a compiler's output.
pub fn is_compiled(head: &[u8]) -> bool {
    COMPILED.iter().any(|magic| head.starts_with(magic))
}

/// A task's rules, which nothing in an agent's workspace changes.
pub struct IgnoreRules {
    /// The task's own patterns.
    own: Gitignore,
    /// The start's `.gitignore` files, by their folder.
    files: BTreeMap<Option<TreePath>, Gitignore>,
    /// The start and the solutions. What one of them has is never ignored.
    known: Vec<Arc<StoredTree>>,
}

/// Compiles patterns in the form of `.gitignore`.
pub fn ignore_patterns<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Gitignore, Invalid> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        builder.add_line(None, pattern).map_err(|error| Invalid(error.to_string()))?;
    }
    builder.build().map_err(|error| Invalid(error.to_string()))
}

/// As git does, this passes over a byte-order mark, and over a line that is no pattern.
fn gitignore(content: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
        // To git a brace is only itself.
        builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]")).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

impl IgnoreRules {
    /// The rules of a workspace that starts as `start`.
    pub async fn new(
        blobs: &Blobs,
        patterns: &[String],
        start: Arc<StoredTree>,
        solutions: Vec<Arc<StoredTree>>,
    ) -> Result<Self, Fault> {
        let files = blobs.load(&start.only(|path, _| path.name() == b".gitignore")).await?;
        let files = files.iter().filter_map(|(path, node)| Some((path.parent(), gitignore(node.content()?))));
        Ok(Self {
            own: ignore_patterns(patterns.iter().map(String::as_str)).map_err(Fault::permanent)?,
            files: files.collect(),
            known: solutions.into_iter().chain([start]).collect(),
        })
    }

    /// Whether the start or a solution has a path.
    pub fn is_known(&self, path: &TreePath) -> bool {
        self.known.iter().any(|tree| tree.has(path))
    }

    /// Whether a path is left out by its name.
    pub fn ignores(&self, path: &TreePath, is_folder: bool) -> bool {
        !self.is_known(path) && self.names(path, is_folder) == Some(true)
    }

    /// Whether a file that starts so is left out as compiled code.
    pub(crate) fn ignores_content(&self, path: &TreePath, head: &[u8]) -> bool {
        is_compiled(head) && !self.is_known(path) && self.names(path, false) != Some(false)
    }

    /// The folder that a path marks as a tool's own, if that is then left out.
    pub(crate) fn folder_marked_by(&self, path: &TreePath) -> Option<TreePath> {
        let parent = path.parent()?;
        let is_installed = path.name() == b"INSTALLER" && parent.name().ends_with(b".dist-info");
        let folder = match parent.parent() {
            Some(packages) if is_installed && !self.is_known(&packages) => packages,
            _ if is_installed || MARKERS.iter().any(|name| name.as_bytes() == path.name()) => parent,
            _ => return None,
        };
        (!self.is_known(&folder) && self.names(&folder, true) != Some(false)).then_some(folder)
    }

    /// `true` if a pattern ignores a path or a folder that it is in, and `false` if the task asks for it by name.
    pub fn names(&self, path: &TreePath, is_folder: bool) -> Option<bool> {
        let mut verdict = None;
        for step in path.lineage() {
            let is_folder = is_folder || step != *path;
            match self.own.matched(step.as_path(), is_folder) {
                Match::Ignore(_) => verdict = Some(true),
                Match::Whitelist(_) => verdict = Some(false),
                Match::None if verdict.is_none() && self.workspace_ignores(&step, is_folder) => {
                    verdict = Some(true)
                }
                Match::None => {}
            }
        }
        verdict
    }

    /// The nearest `.gitignore` with a pattern for this very path decides.
    fn workspace_ignores(&self, path: &TreePath, is_folder: bool) -> bool {
        let folders = path.ancestors().rev().map(Some).chain([None]);
        let mut matches = folders.filter_map(|folder| {
            let inside =
                path.as_path().strip_prefix(folder.as_ref().map_or(Path::new(""), TreePath::as_path)).ok()?;
            Some(self.files.get(&folder)?.matched(inside, is_folder))
        });
        let nearest = matches.find(|found| !found.is_none());
        nearest.unwrap_or_else(|| BUILT_IN_RULES.matched(path.as_path(), is_folder)).is_ignore()
    }

    /// The outermost paths of a tree that are left out, by their names or by a marker.
    pub fn ignored_in(&self, tree: &StoredTree) -> Vec<TreePath> {
        let mut ignored = std::collections::BTreeSet::new();
        for (path, node) in tree.iter().filter(|(path, _)| !self.is_known(path)) {
            if path.ancestors().any(|folder| ignored.contains(&folder)) {
                continue;
            }
            if self.ignores(path, Node::is_folder(node)) {
                ignored.insert(path.clone());
            }
            ignored.extend(self.folder_marked_by(path));
        }
        ignored.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use loopyard_store::ObjectBlobs;
    use loopyard_testkit::tree;

    use super::*;

    async fn ignored(patterns: &[&str], start: &[(&str, &str)], work: &str) -> String {
        let patterns: Vec<_> = patterns.iter().map(|it| (*it).to_owned()).collect();
        let start = Arc::new((&tree(start)).into());
        let rules =
            IgnoreRules::new(&Blobs::new(ObjectBlobs::memory()), &patterns, start, Vec::new()).await.unwrap();

        let work: Vec<_> = work.split(' ').map(|path| (path, "")).collect();
        Vec::from_iter(rules.ignored_in(&(&tree(&work)).into()).iter().map(TreePath::to_string)).join(" ")
    }

    #[tokio::test]
    async fn the_nearest_gitignore_decides_and_what_the_start_has_is_kept() {
        let start = [
            (".gitignore", "\u{feff}*.log\r\n/out\r\n[\r\n{a,b}\r\n"),
            ("lib/.gitignore", "!*.log"),
            ("out/kept", ""),
        ];

        let found = ignored(&[], &start, "a a.log lib/b.log lib/out/c out/kept out/new {a,b}").await;

        assert_eq!(found, "a.log out/new {a,b}");
    }

    #[tokio::test]
    async fn installed_packages_are_found_by_name_or_by_their_marker_whatever_their_folder_is_called() {
        let work =
            "any/pyvenv.cfg deps/x-1.dist-info/INSTALLER src/pyvenv.cfg web/node_modules/x new/.git/HEAD";

        assert_eq!(ignored(&[], &[("src/a.py", "")], work).await, "any deps new/.git web/node_modules");
    }

    #[tokio::test]
    async fn the_tasks_own_patterns_outrank_all_others() {
        let start = [(".gitignore", "dist\n*.js")];

        let found =
            ignored(&["!dist", "!node_modules", "*.tmp"], &start, "a.js dist/a.js dist/b.tmp node_modules/x")
                .await;

        assert_eq!(found, "a.js dist/b.tmp");
    }
}
