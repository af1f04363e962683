//! A sandbox's working directory, with the worker's list of the files in it.

use std::sync::Arc;

use loopyard_core::{Node, StoredChanges, StoredTree, TreePath};
use loopyard_store::Blobs;

use crate::{IgnoreRules, Listed, NOW, Sandbox, SandboxError, Scan, Tracked};

/// How much a workspace may gain before its large new files are left out, in bytes and in paths.
const MAX_GROWTH: Size = Size { bytes: 2 << 30, paths: 300_000 };

/// The same, where the work is only shown. Data sets and models are not worth storing for that.
const MAX_GROWTH_FOR_SHOW: Size = Size { bytes: 256 << 20, ..MAX_GROWTH };

/// Room past those limits that only small files and the task's own may take, so that no output crowds out an edit.
const RESERVE: Size = Size { bytes: 256 << 20, paths: 10_000 };

/// The largest new file that may be source, in bytes.
const SMALL_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Size {
    bytes: u64,
    paths: u64,
}

impl Size {
    fn of(tree: &StoredTree) -> Self {
        Self { bytes: tree.size(), paths: tree.paths() as u64 }
    }

    fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(more.bytes), paths: self.paths + more.paths }
    }

    /// The size of a tree once a path of it holds something else.
    fn with(self, tree: &StoredTree, path: &TreePath, listed: Listed) -> Self {
        let (old, paths) = tree.get(path).map_or((0, 1), |node| (node.size(), 0));
        Self { bytes: self.bytes.saturating_sub(old), ..self }.plus(Self { bytes: listed.size(), paths })
    }

    fn is_within(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.paths <= limit.paths
    }
}

/// A sandbox with a repository in it.
pub struct Workspace {
    /// The sandbox.
    pub sandbox: Sandbox,
    /// Where its files' content is kept.
    pub blobs: Blobs,
    tree: StoredTree,
    /// Without rules, nothing but its `.git` is left out.
    rules: Option<Arc<IgnoreRules>>,
    /// The most that it may hold, unless it is not tracked at all.
    limit: Option<Size>,
    /// Whether grading can do without its files, so that failing to read them is no fault.
    is_for_show: bool,
    unsaved: StoredChanges,
    left_out: Vec<TreePath>,
    /// Why a look failed. Changes were lost with it, so a later one would show a tree that never was.
    blinded: Option<SandboxError>,
}

/// What a sandbox's working directory holds, and how it is to be watched.
pub struct Contents {
    /// The work so far.
    pub tree: StoredTree,
    /// The tree that the work started from.
    pub start: Arc<StoredTree>,
    /// What is no part of the work.
    pub rules: Option<Arc<IgnoreRules>>,
    /// The paths that are there beside the work, and that those rules ignore.
    pub ignored: Vec<TreePath>,
    /// Whether grading can do without its files.
    pub is_for_show: bool,
}

impl Workspace {
    /// Starts to watch a working directory that has been filled.
    pub async fn track(mut sandbox: Sandbox, blobs: Blobs, contents: Contents) -> Result<Self, SandboxError> {
        let Contents { tree, start, rules, mut ignored, is_for_show } = contents;
        ignored.extend(TreePath::new(".git"));
        let workdir = sandbox.workdir().to_owned();
        sandbox.track(Tracked::Workspace, &workdir, &ignored).await?;

        let limit = Size::of(&start).plus(if is_for_show { MAX_GROWTH_FOR_SHOW } else { MAX_GROWTH });
        Ok(Self { tree, rules, limit: Some(limit), is_for_show, ..Self::untracked(sandbox, blobs) })
    }

    /// A workspace whose files are neither stored nor shown.
    pub fn untracked(sandbox: Sandbox, blobs: Blobs) -> Self {
        Self {
            sandbox,
            blobs,
            tree: StoredTree::default(),
            rules: None,
            limit: None,
            is_for_show: true,
            unsaved: StoredChanges::default(),
            left_out: Vec::new(),
            blinded: None,
        }
    }

    /// Whether its files are those of the sandbox.
    pub fn is_mirrored(&self) -> bool {
        self.limit.is_some()
    }

    /// The files as they were at the last look, which outlive the sandbox.
    pub fn last_seen(&self) -> &StoredTree {
        &self.tree
    }

    /// The paths that the last look left out for their size.
    pub fn left_out(&self) -> &[TreePath] {
        &self.left_out
    }

    /// Lays changes over the working directory.
    pub async fn apply(&mut self, changes: &StoredChanges) -> Result<(), SandboxError> {
        self.sandbox.lay(&self.blobs, changes, NOW).await
    }

    /// The files as they are now.
    pub async fn look(&mut self) -> Result<&StoredTree, SandboxError> {
        if let Some(error) = &self.blinded {
            return Err(error.clone());
        }
        let Some(limit) = self.limit else { return Ok(&self.tree) };
        let mut found = match self.changes(limit).await {
            Err(SandboxError::Destroyed(_)) if self.is_for_show && self.sandbox.is_sound() => {
                self.limit = None;
                return Ok(&self.tree);
            }
            found => found.inspect_err(|error| self.blinded = Some(error.clone()))?,
        };

        found.0.retain(|path, node| self.tree.get(path) != node.as_ref());
        for (path, node) in found.0 {
            // What an earlier look found below a path must not outlive that path in the layer.
            if !node.as_ref().is_some_and(Node::is_folder) {
                let gone = self.tree.below(&path).map(|(inside, _)| (inside.clone(), None));
                self.unsaved.0.extend(gone);
            }
            match &node {
                Some(node) => self.tree.insert(path.clone(), node.clone()),
                None => self.tree.remove(&path),
            }
            self.unsaved.0.insert(path, node);
        }
        Ok(&self.tree)
    }

    async fn changes(&mut self, limit: Size) -> Result<StoredChanges, SandboxError> {
        let mut scan = self
            .sandbox
            .scan(Tracked::Workspace, self.rules.as_deref(), |it| it.as_bytes() == b".git")
            .await?;
        self.left_out = std::mem::take(&mut scan.crowded);
        self.keep_within(&mut scan, limit);

        let fetched = self.sandbox.fetch(Tracked::Workspace, &scan, &self.blobs, &mut |_| Ok(())).await?;
        fetched.map_err(|refused| SandboxError::Destroyed(format!("its files cannot be stored: {refused}")))
    }

    /// If a scan is too large, keeps only the task's own paths and then the small files, the shallowest first.
    fn keep_within(&mut self, scan: &mut Scan, limit: Size) {
        let mut present: Vec<_> =
            scan.paths.iter().filter_map(|(path, it)| Some((path.clone(), (*it)?))).collect();
        let mut size = Size::of(&self.tree);
        if present.iter().fold(size, |size, (path, it)| size.with(&self.tree, path, *it)).is_within(limit) {
            return;
        }

        let is_known = |path: &TreePath| self.rules.as_ref().is_some_and(|rules| rules.is_known(path));
        present.sort_by_cached_key(|(path, listed)| (!is_known(path), path.parts().count(), listed.size()));
        for (path, listed) in present {
            let grown = size.with(&self.tree, &path, listed);
            if (is_known(&path) || listed.size() <= SMALL_FILE_BYTES) && grown.is_within(limit.plus(RESERVE))
            {
                size = grown;
            } else {
                scan.paths.insert(path.clone(), None);
                self.left_out.push(path);
            }
        }
    }

    /// What the looks since the last call have found changed: the next layer of the snapshot.
    pub fn take_layer(&mut self) -> StoredChanges {
        std::mem::take(&mut self.unsaved)
    }
}
