//! Streams trees into a sandbox and out of it.

use std::{collections::BTreeMap, time::Duration};

use loopyard_core::{Changes, Node, Piece, StoredChanges, StoredTree, TreePath};
use loopyard_store::{Blobs, TreeReader, TreeWriter};

use super::{Sandbox, out_of_turn, refusal};
use crate::{
    IgnoreRules, Refused, SandboxError, entries,
    overlay::Overlay,
    supervisor::messages::{Content, Entry, Found, Request, Response},
};

const RECEIVING: &str = "receiving its workspace";
const LISTING: &str = "listing its files";
const GATHERING: &str = "gathering files";

/// A new folder with more paths than this is left out of the work whole. No source has so many.
const MAX_NEW_FOLDER_PATHS: usize = 100_000;

/// The name under which a survey holds a path that is itself a file.
const ONLY_FILE: &str = "file";

const SCAN_OTHER: Request = Request::Scan { which: Tracked::Other as u64, unchanged: Vec::new() };

/// How long ago a file is dated, given its path and the start of its content. Build tools go by that.
pub type FileAges<'a> = &'a (dyn Fn(&TreePath, &[u8]) -> Duration + Sync);

/// Tells which paths are passed over.
type Skips<'a> = &'a (dyn Fn(&TreePath) -> bool + Sync);

/// Dates every file now.
pub const NOW: FileAges<'static> = &|_, _| Duration::ZERO;

/// One of the two folders that a supervisor can track at once.
#[derive(Debug, Clone, Copy)]
pub enum Tracked {
    /// The workspace.
    Workspace = 0,
    /// Any other.
    Other = 1,
}

/// What has changed in a tracked folder, before any content is fetched.
#[derive(Debug, Default)]
pub struct Scan {
    /// Each path that changed: a folder, or a file or link of this size, or (`None`) nothing.
    pub paths: BTreeMap<TreePath, Option<Listed>>,
    /// The new folders that hold too many paths to be listed.
    pub crowded: Vec<TreePath>,
}

/// What stands at a path that has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    /// A folder.
    Folder,
    /// A file or a link of so many bytes.
    Leaf(u64),
}

impl Listed {
    /// Its bytes.
    pub fn size(self) -> u64 {
        if let Self::Leaf(size) = self { size } else { 0 }
    }
}

impl Scan {
    /// Treats a folder as if it were not there.
    fn leave_out(&mut self, folder: TreePath) {
        self.paths.extract_if(folder.descendants(), |_, _| true).for_each(drop);
        self.paths.insert(folder, None);
    }

    fn has_folder(&self, folder: &TreePath) -> bool {
        self.paths.get(folder) == Some(&Some(Listed::Folder))
    }
}

impl Sandbox {
    /// Lays a few files that are in memory over the working directory, following no link.
    pub async fn apply(&mut self, changes: &Changes) -> Result<(), SandboxError> {
        let applied = self.apply_at(&self.workdir.clone(), changes).await?;
        applied.map_err(|refused| SandboxError::lost(RECEIVING, refused))
    }

    /// The same, over any folder. The files are the supervisor's, whomever it acts for.
    pub async fn apply_at(
        &mut self,
        folder: &str,
        changes: &Changes,
    ) -> Result<Result<(), Refused>, SandboxError> {
        let piece = |(path, node): (&TreePath, &Option<Node>)| Piece {
            path: path.clone(),
            node: node.clone(),
            offset: 0,
        };
        let entries = changes.0.iter().map(|change| entries::entry(piece(change), Duration::ZERO)).collect();
        self.request(RECEIVING, Request::Apply { root: folder.into(), entries }).await
    }

    /// Streams a stored layer over the working directory, following no link.
    pub async fn lay(
        &mut self,
        blobs: &Blobs,
        changes: &StoredChanges,
        dating: FileAges<'_>,
    ) -> Result<(), SandboxError> {
        let laid = self.lay_at(&self.workdir.clone(), blobs, changes, dating).await?;
        laid.map_err(|refused| SandboxError::lost(RECEIVING, refused))
    }

    /// The same, over any folder. The files are the supervisor's, whomever it acts for.
    pub async fn lay_at(
        &mut self,
        folder: &str,
        blobs: &Blobs,
        changes: &StoredChanges,
        dating: FileAges<'_>,
    ) -> Result<Result<(), Refused>, SandboxError> {
        let (mut reader, mut age) = (TreeReader::new(blobs, changes), Duration::ZERO);
        while let Some(pieces) = reader.next().await? {
            let entry = |piece: Piece| {
                if let Some(head) = piece.node.as_ref().and_then(Node::content).filter(|_| piece.offset == 0)
                {
                    age = dating(&piece.path, head);
                }
                entries::entry(piece, age)
            };
            let request =
                Request::Apply { root: folder.into(), entries: pieces.into_iter().map(entry).collect() };
            if let Err(refused) = self.request(RECEIVING, request).await? {
                return Ok(Err(refused));
            }
        }
        Ok(Ok(()))
    }

    /// Notes the state of a folder, but for some paths in it, so that a [scan](Self::scan) tells what has changed.
    pub async fn track(
        &mut self,
        which: Tracked,
        folder: &str,
        skipped: &[TreePath],
    ) -> Result<(), SandboxError> {
        let skipped = skipped.iter().map(|path| path.as_bytes().to_vec()).collect();
        self.begin(Request::Track { which: which as u64, root: folder.into(), skipped, watches_reads: false })
            .await
    }

    /// Tracks the workspace, and also notes from now on [what is read](Self::reads) in it.
    pub async fn watch_workspace(&mut self) -> Result<(), SandboxError> {
        let (which, root) = (Tracked::Workspace as u64, self.workdir.as_str().into());
        self.begin(Request::Track { which, root, skipped: Vec::new(), watches_reads: true }).await
    }

    async fn begin(&mut self, request: Request) -> Result<(), SandboxError> {
        self.request(LISTING, request).await?.map_err(|refused| SandboxError::lost(LISTING, refused))
    }

    /// The paths of a watched workspace that have been read, listed or changed, unless its disk cannot tell. The
    /// root is `None`. It must be asked before any scan, which lists every folder.
    pub async fn reads(&mut self) -> Result<Option<Vec<Option<TreePath>>>, SandboxError> {
        match self.ask(LISTING, Request::Reads).await? {
            Response::Paths(paths) => Ok(Some(paths.iter().map(|path| TreePath::new(path).ok()).collect())),
            Response::Failed { .. } => Ok(None),
            _ => Err(out_of_turn(LISTING)),
        }
    }

    fn overlay(&self) -> Option<Overlay> {
        self.enclosure.0.as_ref()?.overlay()
    }

    async fn listing(&mut self, request: Request) -> Result<Vec<(Vec<u8>, Found)>, SandboxError> {
        match self.ask(LISTING, request).await? {
            Response::Listed(entries) => Ok(entries),
            other => Err(SandboxError::Destroyed(format!(
                "its files cannot be stored: {}",
                refusal(LISTING, other)?
            ))),
        }
    }

    /// What has changed in a tracked folder since it was last [fetched](Self::fetch). What the rules ignore is
    /// not entered. Without rules, only what `skips` names is passed over.
    pub async fn scan(
        &mut self,
        which: Tracked,
        rules: Option<&IgnoreRules>,
        skips: fn(&TreePath) -> bool,
    ) -> Result<Scan, SandboxError> {
        let unchanged = match (which, self.overlay()) {
            (Tracked::Workspace, Some(overlay)) => overlay.unchanged_folders().await,
            _ => Vec::new(),
        };
        let listed = self.listing(Request::Scan { which: which as u64, unchanged }).await?;
        self.descend(which, listed, rules, &skips).await
    }

    async fn descend(
        &mut self,
        which: Tracked,
        mut listed: Vec<(Vec<u8>, Found)>,
        rules: Option<&IgnoreRules>,
        skips: Skips<'_>,
    ) -> Result<Scan, SandboxError> {
        let (mut scan, mut counts) = (Scan::default(), BTreeMap::<TreePath, usize>::new());
        loop {
            let (mut new_folders, mut marked) = (Vec::new(), Vec::new());
            // A path that is too long to be opened cannot be stored.
            let paths =
                listed.into_iter().filter_map(|(path, found)| Some((TreePath::new(path).ok()?, found)));
            for (path, found) in paths.filter(|(path, _)| !skips(path)) {
                marked.extend(
                    rules.filter(|_| found != Found::Deleted).and_then(|it| it.folder_marked_by(&path)),
                );
                let Some(change) = unless_ignored(&path, found, rules) else { continue };

                if let Some(top) = path.ancestors().find(|folder| scan.has_folder(folder)) {
                    *counts.entry(top).or_default() += 1;
                }
                if change == Some(Listed::Folder) {
                    new_folders.push(path.clone());
                }
                scan.paths.insert(path, change);
            }

            let is_crowded = |top: &TreePath, count: &mut usize| {
                *count > MAX_NEW_FOLDER_PATHS && rules.is_some_and(|rules| !rules.is_known(top))
            };
            let crowded: Vec<_> = counts.extract_if(.., is_crowded).map(|(top, _)| top).collect();
            for folder in marked.into_iter().chain(crowded.clone()) {
                scan.leave_out(folder);
            }
            scan.crowded.extend(crowded);

            new_folders.retain(|folder| scan.has_folder(folder));
            if new_folders.is_empty() {
                return Ok(scan);
            }
            let folders = new_folders.iter().map(|folder| folder.as_bytes().to_vec()).collect();
            listed = self.listing(Request::List { which: which as u64, folders }).await?;
        }
    }

    /// Streams the files of a scan into the store. `inspect` sees each piece first, and may refuse it.
    pub async fn fetch(
        &mut self,
        which: Tracked,
        scan: &Scan,
        blobs: &Blobs,
        inspect: &mut (dyn FnMut(&Piece) -> Result<(), Refused> + Send),
    ) -> Result<Result<StoredChanges, Refused>, SandboxError> {
        let present = scan.paths.iter().filter(|(_, listed)| listed.is_some());
        let paths = present.map(|(path, _)| path.as_bytes().to_vec()).collect();
        let fetched = self.fetch_paths(which, paths, blobs, inspect).await?;

        let gone =
            scan.paths.iter().filter(|(_, listed)| listed.is_none()).map(|(path, _)| (path.clone(), None));
        Ok(fetched.map(|fetched| Changes(gone.chain(fetched.0).collect())))
    }

    async fn fetch_paths(
        &mut self,
        which: Tracked,
        mut paths: Vec<Vec<u8>>,
        blobs: &Blobs,
        inspect: &mut (dyn FnMut(&Piece) -> Result<(), Refused> + Send),
    ) -> Result<Result<StoredChanges, Refused>, SandboxError> {
        let (mut writer, mut has_more) = (TreeWriter::new(blobs), !paths.is_empty());
        // A piece is held back while the next may continue a secret that begins in it.
        let mut held = None;
        while has_more {
            let request = Request::Fetch { which: which as u64, paths: std::mem::take(&mut paths) };
            let (entries, more) = match self.ask(GATHERING, request).await? {
                Response::Fetched { entries, more } => (entries, more),
                other => return refusal(GATHERING, other).map(Err),
            };
            has_more = more;

            let mut entries: Vec<_> = held.take().into_iter().chain(entries).collect();
            self.mask(&mut entries);
            held = entries.pop_if(|_| has_more);
            for (path, content) in entries {
                let path = TreePath::new(if path.is_empty() { ONLY_FILE.as_bytes() } else { &path });
                let piece =
                    entries::piece(path.map_err(|error| SandboxError::lost(GATHERING, error))?, content);
                if let Err(refused) = inspect(&piece) {
                    return Ok(Err(refused));
                }
                writer.add(piece).await?;
            }
        }
        Ok(Ok(writer.finish().await?))
    }

    fn mask(&self, entries: &mut [Entry]) {
        let mut earlier: Option<&mut Vec<u8>> = None;
        for (_, content) in entries {
            let Content::File { offset, bytes, .. } = content else { continue };
            self.secrets.mask(bytes);
            if let Some(earlier) = earlier.filter(|_| *offset > 0) {
                self.secrets.mask_across(earlier, bytes);
            }
            earlier = Some(bytes);
        }
    }

    /// As much of a folder as fits in `limit` bytes: all but what `skips` names, and but for its largest files.
    pub async fn survey_part(
        &mut self,
        folder: &str,
        skips: Skips<'_>,
        limit: u64,
        blobs: &Blobs,
    ) -> Result<Result<StoredTree, Refused>, SandboxError> {
        self.begin(Request::Survey(self.absolute(folder))).await?;
        let listed = self.listing(SCAN_OTHER).await?;
        let mut scan = self.descend(Tracked::Other, listed, None, skips).await?;

        let mut present: Vec<_> =
            scan.paths.iter().filter_map(|(path, it)| Some(((*it)?.size(), path.clone()))).collect();
        present.sort_unstable();
        let mut bytes = 0_u64;
        for (size, path) in present {
            bytes = bytes.saturating_add(size);
            if bytes > limit {
                scan.paths.remove(&path);
            }
        }
        Ok(self.fetch(Tracked::Other, &scan, blobs, &mut |_| Ok(())).await?.map(tree_of))
    }

    /// What is at a path: a file's node, or a folder with all that is in it but what `skips` names. Nothing comes as
    /// an empty folder. With more than `limit` bytes, it is refused.
    pub async fn survey(
        &mut self,
        path: &str,
        skips: fn(&TreePath) -> bool,
        limit: u64,
        blobs: &Blobs,
    ) -> Result<Result<(loopyard_core::StoredNode, StoredTree), Refused>, SandboxError> {
        let too_large = || Refused(format!("there are more than {} MiB", limit >> 20));
        self.begin(Request::Survey(self.absolute(path))).await?;
        let listed = match self.ask(LISTING, SCAN_OTHER).await? {
            Response::Listed(entries) => entries,
            other => return refusal(LISTING, other).map(Err),
        };

        if let [(name, Found::Leaf { size, .. })] = &listed[..]
            && name.is_empty()
        {
            if *size > limit {
                return Ok(Err(too_large()));
            }
            let fetched = self.fetch_paths(Tracked::Other, vec![Vec::new()], blobs, &mut |_| Ok(())).await?;
            let file =
                |fetched: StoredChanges| fetched.0.into_values().flatten().next().unwrap_or(Node::Folder);
            return Ok(fetched.map(|fetched| (file(fetched), StoredTree::default())));
        }

        let scan = self.descend(Tracked::Other, listed, None, &skips).await?;
        if scan.paths.values().flatten().map(|listed| listed.size()).fold(0, u64::saturating_add) > limit {
            return Ok(Err(too_large()));
        }
        let fetched = self.fetch(Tracked::Other, &scan, blobs, &mut |_| Ok(())).await?;
        Ok(fetched.map(|fetched| (Node::Folder, tree_of(fetched))))
    }
}

fn tree_of(fetched: StoredChanges) -> StoredTree {
    fetched.0.into_iter().filter_map(|(path, node)| Some((path, node?))).collect()
}

/// The change that a listed path stands for, unless the rules pass over it.
fn unless_ignored(path: &TreePath, found: Found, rules: Option<&IgnoreRules>) -> Option<Option<Listed>> {
    match found {
        Found::Deleted => Some(None),
        Found::Folder if rules.is_some_and(|rules| rules.ignores(path, true)) => None,
        Found::Folder => Some(Some(Listed::Folder)),
        Found::Leaf { .. } if rules.is_some_and(|rules| rules.ignores(path, false)) => None,
        // It may have been stored while it was still empty.
        Found::Leaf { head, .. } if rules.is_some_and(|rules| rules.ignores_content(path, &head)) => {
            Some(None)
        }
        Found::Leaf { size, .. } => Some(Some(Listed::Leaf(size))),
    }
}
