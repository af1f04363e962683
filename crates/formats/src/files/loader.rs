//! Streams a task's folders, commits and patches into the blob store, and reads none again that has not changed.

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
};

use loopyard_core::{Digest, InputError, Node, StoredTree, Tree, TreeId, TreePath};
use loopyard_store::{Blobs, Cache, Closure, TreeWriter};
use loopyard_tasks::TaskRuntime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::files::{
    disk,
    git::{self, Extras},
    listing::Listing,
};

/// How many bytes, or else pieces, the thread that reads a folder hands over at once.
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_PIECES: usize = 512;

/// Puts the trees of tasks into a store.
pub struct Loader {
    /// The store.
    pub blobs: Blobs,
    cache: Cache,
    /// The blobs that have been seen to be stored still.
    present: Mutex<Closure>,
    /// Whether a task may name a git repository, which is then fetched with this process's credentials.
    may_fetch: bool,
}

/// What was made of some input when that had this stamp.
#[derive(Serialize, Deserialize)]
struct Note {
    stamp: Digest,
    trees: Vec<TreeId>,
}

fn failed<E: Display>(path: &Path) -> impl FnOnce(E) -> InputError {
    move |error| InputError::of(path, error)
}

impl Loader {
    /// A loader that notes in `home`, if it has one, what it has read.
    pub fn new(blobs: Blobs, home: Option<&Path>) -> Self {
        Self {
            blobs,
            cache: Cache(home.map(|home| home.join("trees"))),
            present: Mutex::default(),
            may_fetch: true,
        }
    }

    /// A loader with a runtime's blobs and caches.
    pub fn of(runtime: &TaskRuntime) -> Self {
        Self::new(runtime.blobs.clone(), runtime.home())
    }

    /// The home that it was given.
    pub fn home(&self) -> Option<&Path> {
        self.cache.0.as_deref()?.parent()
    }

    /// The same loader, for tasks whose author may not use this machine's files or git credentials.
    #[must_use]
    pub fn without_fetching(self) -> Self {
        Self { may_fetch: false, ..self }
    }

    /// What `make` gave for the same input and stamp, if the store still has that. With no stamp, it is made anew.
    async fn remembered(
        &self,
        input: Value,
        stamp: Option<Digest>,
        make: impl Future<Output = Result<Vec<TreeId>, InputError>>,
    ) -> Result<Vec<TreeId>, InputError> {
        let key = Digest::of_json(input);
        if let Some(Note { trees, .. }) = self.cache.get::<Note>(key).filter(|note| Some(note.stamp) == stamp)
            && self.are_stored(&trees).await
        {
            return Ok(trees);
        }
        let trees = Box::pin(make).await?;
        if let Some(stamp) = stamp {
            self.cache.put(key, &Note { stamp, trees: trees.clone() });
        }
        Ok(trees)
    }

    async fn are_stored(&self, trees: &[TreeId]) -> bool {
        let mut present = self.present.lock().await;
        for tree in trees {
            if present.require(&self.blobs, tree.blob).await.is_err() {
                return false;
            }
        }
        true
    }

    async fn one(
        &self,
        input: Value,
        stamp: Option<Digest>,
        place: &Path,
        make: impl Future<Output = Result<StoredTree, InputError>>,
    ) -> Result<TreeId, InputError> {
        let identified =
            async { Ok(vec![self.blobs.identify(&make.await?.to_changes()).await.map_err(failed(place))?]) };
        let trees = self.remembered(input, stamp, identified).await?;
        trees
            .first()
            .copied()
            .ok_or_else(|| InputError::of(place, "its note in the home's trees/ is damaged"))
    }

    /// Stores a tree that is in memory. `place` is what a refusal names.
    pub async fn tree(&self, place: &Path, tree: &Tree) -> Result<TreeId, InputError> {
        self.blobs.identify(&StoredTree::from(tree).to_changes()).await.map_err(failed(place))
    }

    /// Stores a folder, without its history and caches.
    pub async fn folder(&self, folder: &Path) -> Result<TreeId, InputError> {
        let root = folder.to_owned();
        let listing = tokio::task::spawn_blocking(move || Listing::of_folder(&root)).await;
        let listing = listing.map_err(failed(folder))??;

        let (input, stamp) = (json!(["folder", absolute(folder)]), listing.stamp());
        let read = async {
            if let Some(submodule) = listing.empty_submodule() {
                let refusal = InputError::of(&folder.join(submodule.as_path()), "this submodule is empty");
                return Err(refusal.help("Run `git submodule update --init --recursive`, or remove the folder if no test needs it."));
            }
            if let Some(pointer) = listing.lfs_pointer() {
                let refusal = InputError::of(
                    &folder.join(pointer.as_path()),
                    "this is a Git LFS pointer, and not the file",
                );
                return Err(refusal.help("Run `git lfs pull`, or remove the file if no test needs it."));
            }
            self.read(folder, listing).await
        };
        self.one(input, stamp, folder, read).await
    }

    /// Stores a folder as the one entry of a tree, under its own name.
    pub async fn named_folder(&self, folder: &Path, name: &TreePath) -> Result<TreeId, InputError> {
        let tree = self.blobs.open_tree([self.folder(folder).await?.blob]).await.map_err(failed(folder))?;
        self.blobs.identify(&tree.moved_into(name).to_changes()).await.map_err(failed(folder))
    }

    /// Stores some of the files of a folder.
    pub(crate) async fn listed(&self, folder: &Path, listing: Listing) -> Result<TreeId, InputError> {
        let (input, stamp) = (json!(["listed", absolute(folder)]), listing.stamp());
        self.one(input, stamp, folder, self.read(folder, listing)).await
    }

    async fn read(&self, folder: &Path, listing: Listing) -> Result<StoredTree, InputError> {
        let (sender, mut batches) = mpsc::channel(1);
        let reading = tokio::task::spawn_blocking(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            listing.read(|piece| {
                bytes += piece.node.as_ref().map_or(0, Node::size);
                batch.push(piece);
                if bytes < BATCH_BYTES && batch.len() < BATCH_PIECES {
                    return true;
                }
                bytes = 0;
                sender.blocking_send(std::mem::take(&mut batch)).is_ok()
            })?;
            Ok::<_, InputError>(batch)
        });

        let mut writer = TreeWriter::new(&self.blobs);
        while let Some(batch) = batches.recv().await {
            for piece in batch {
                writer.add(piece).await.map_err(failed(folder))?;
            }
        }
        for piece in reading.await.map_err(failed(folder))?? {
            writer.add(piece).await.map_err(failed(folder))?;
        }
        let files = writer.finish().await.map_err(failed(folder))?;
        Ok(files.0.into_iter().filter_map(|(path, node)| Some((path, node?))).collect())
    }

    /// Stores the files of a commit. A refusal names no place, which only the caller knows.
    pub async fn commit(
        &self,
        origin: git::Origin<'_>,
        commit: &str,
        extras: Extras,
    ) -> Result<TreeId, InputError> {
        if !self.may_fetch {
            return Err(InputError::new("a server fetches no repository for a task that was sent to it")
                .help(
                    "Put the files in workspace/, or use `loopyard run --server`, which fetches them itself.",
                ));
        }
        let place = Path::new(origin.address);
        let fetch = async {
            let checkout = git::checkout(origin, commit, extras).await?;
            let listing = Listing::of_folder(checkout.path())?;
            if let Some(pointer) = listing.lfs_pointer().filter(|_| extras.lfs) {
                let refusal =
                    InputError::new(format!("the content of `{pointer}` is in Git LFS, and was not fetched"));
                return Err(refusal.help(
                    "Install git-lfs. If no test needs such a file, add `lfs = false` to [workspace].",
                ));
            }
            self.read(place, listing).await
        };
        let input = json!(["commit", origin.address, commit, extras.submodules, extras.lfs]);
        self.one(input, Some(Digest::of([])), place, fetch).await
    }

    /// Stores a tree with a patch applied.
    pub(crate) async fn patched(&self, tree: TreeId, patch: &Path, help: &str) -> Result<TreeId, InputError> {
        let stamp = Digest::of_json(json!([tree, Digest::of(disk::read_file(patch)?)]));
        let apply = async {
            let before = self.blobs.open_tree([tree.blob]).await.map_err(failed(patch))?;
            self.apply(before, patch, help).await
        };
        self.one(json!(["patch", absolute(patch)]), Some(stamp), patch, apply).await
    }

    /// Stores the layer that each of some patches makes in turn.
    pub(crate) async fn layers(
        &self,
        start: TreeId,
        patches: &[PathBuf],
        help: &str,
    ) -> Result<Vec<TreeId>, InputError> {
        let Some(first) = patches.first() else { return Ok(Vec::new()) };
        let digests = patches.iter().map(|patch| disk::read_file(patch).map(Digest::of));
        let stamp = Digest::of_json(json!([start, digests.collect::<Result<Vec<_>, _>>()?]));

        let apply = async {
            let (mut layers, mut before) =
                (Vec::new(), self.blobs.open_tree([start.blob]).await.map_err(failed(first))?);
            for patch in patches {
                let after = self.apply(before.clone(), patch, help).await?;
                layers.push(self.blobs.identify(&before.changes_to(&after)).await.map_err(failed(patch))?);
                before = after;
            }
            Ok(layers)
        };
        self.remembered(json!(["patches", absolute(first)]), Some(stamp), apply).await
    }

    /// Has git apply a patch to only the files that it names.
    async fn apply(&self, mut tree: StoredTree, patch: &Path, help: &str) -> Result<StoredTree, InputError> {
        let unfit = |error| InputError::of(patch, format!("the patch does not apply: {error}")).help(help);
        let draft = git::Draft::empty().await.map_err(failed(patch))?;
        let named = draft.paths_of(patch).await.map_err(unfit)?;

        let above: BTreeSet<_> = named.iter().flat_map(TreePath::ancestors).collect();
        let is_attributes = |path: &TreePath| {
            path.name() == b".gitattributes" && path.parent().is_none_or(|folder| above.contains(&folder))
        };
        let before = tree.only(|path, _| named.contains(path) || above.contains(path) || is_attributes(path));
        disk::write_tree(draft.path(), &self.blobs.load(&before).await.map_err(failed(patch))?)
            .map_err(failed(patch))?;
        draft.apply(patch).await.map_err(unfit)?;
        let after = self.read(patch, Listing::of_folder(draft.path())?).await?;

        // Git removes a folder that it has emptied, and here it saw only some of what is in each.
        let changes = before.changes_to(&after);
        for (path, _) in changes.0.iter().rev().filter(|(_, node)| node.is_none()) {
            if tree.below(path).next().is_none() {
                tree.remove(path);
            }
        }
        for (path, node) in changes.0.into_iter().filter_map(|(path, node)| Some((path, node?))) {
            tree.insert(path, node);
        }
        Ok(tree)
    }
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_default().display().to_string()
}
