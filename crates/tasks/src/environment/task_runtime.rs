//! Where tasks are prepared: a worker's sandboxes, with what it keeps from one trial to the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use loopyard_core::{Digest, Fault, Grading, Node, Prepared, Script, StoredChanges, StoredTree, TaskNeeds};
use loopyard_sandbox::Sandboxes;
use loopyard_store::{Blobs, Cache};
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};

use crate::{
    environment::{
        image::{Image, WorkspaceUse},
        layout::FilledTemplate,
        memo::Memo,
    },
    scripts::{script::LoadedScript, verifier::Verifier},
};

/// How much of a test command's output is kept, in bytes.
pub const LOG_BYTES: usize = 256 << 10;

/// How many workspaces are sent to their sandboxes at once. Each holds a few batches of files meanwhile.
const FILLS_AT_ONCE: usize = 8;

/// How many trees and `/env` folders are kept. The queue keeps a task's trials together, so few do.
const KEPT_TREES: NonZeroUsize = NonZeroUsize::new(32).expect("it is not zero");
const KEPT_ENVS: NonZeroUsize = NonZeroUsize::new(16).expect("it is not zero");

/// The most memory that the kept trees may take beside the one that is being read, and what one path takes, in bytes.
pub(crate) const KEPT_BYTES: usize = 64 << 20;
const PATH_BYTES: usize = 256;

/// Chooses the verifier of a stage that brings its own tests.
pub type VerifierFor = fn(Grading) -> Box<dyn Verifier>;

/// A worker's means to prepare, open and grade tasks.
pub struct TaskRuntime {
    /// Its sandboxes.
    pub sandboxes: Sandboxes,
    /// Its blobs.
    pub blobs: Blobs,
    pub(crate) verifier_for: VerifierFor,
    pub(crate) cache: Cache,
    pub(crate) fills: Semaphore,
    /// For work that is to be done only once, by its key.
    locks: Mutex<BTreeMap<Digest, Arc<Mutex<()>>>>,
    pub(crate) images: Memo<(Digest, WorkspaceUse), Image>,
    /// Outside agents, by their installation's key.
    pub(crate) programs: Memo<Digest, Option<EnvFolder>>,
    pub(crate) failed_installs: crate::environment::failures::Failures,
    trees: Memo<Digest, StoredTree>,
    /// What `setup` changed in workspaces.
    pub(crate) layers: Memo<Digest, StoredChanges>,
    /// By the environment's key, and the layers that `setup` made of it.
    pub(crate) envs: Memo<(Digest, Vec<Digest>), Option<EnvFolder>>,
    /// By all that bears on a task's templates, and by how the tree differs from the task's workspace.
    pub(crate) templates: Memo<(Digest, Digest), Option<Arc<FilledTemplate>>>,
    /// By the task's hash, this machine's system, and what was needed.
    pub(crate) rebuilt: Memo<(Digest, Digest, TaskNeeds), Prepared>,
}

pub(crate) struct EnvFolder {
    pub(crate) path: PathBuf,
    sandboxes: Sandboxes,
}

impl Drop for EnvFolder {
    fn drop(&mut self) {
        self.sandboxes.discard_env(std::mem::take(&mut self.path));
    }
}

/// About how much memory a tree takes, in bytes.
pub(crate) fn weight(tree: &StoredTree) -> usize {
    let held = tree.iter().filter_map(|(_, node)| Some(Node::content(node)?.held.as_ref()?.len()));
    tree.paths() * PATH_BYTES + held.sum::<usize>()
}

impl TaskRuntime {
    /// A runtime that notes under `home` which `setup` commands and controls it has run.
    pub fn new(sandboxes: Sandboxes, blobs: Blobs, home: &Path, verifier_for: VerifierFor) -> Self {
        Self {
            sandboxes,
            blobs,
            verifier_for,
            cache: Cache(Some(home.to_owned())),
            fills: Semaphore::new(FILLS_AT_ONCE),
            locks: Mutex::default(),
            images: Memo::new(KEPT_ENVS),
            programs: Memo::new(KEPT_ENVS),
            failed_installs: Default::default(),
            trees: Memo::new(KEPT_TREES),
            layers: Memo::new(KEPT_ENVS),
            envs: Memo::new(KEPT_ENVS),
            templates: Memo::new(KEPT_ENVS),
            rebuilt: Memo::new(KEPT_TREES),
        }
    }

    /// The folder with its caches.
    pub fn home(&self) -> Option<&Path> {
        self.cache.0.as_deref()
    }

    /// Waits until nothing else in this process is doing the work with this key.
    pub(crate) async fn lock(&self, key: Digest) -> OwnedMutexGuard<()> {
        let mut locks = self.locks.lock().await;
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = Arc::clone(locks.entry(key).or_default());
        drop(locks);
        lock.lock_owned().await
    }

    /// The tree in a blob.
    pub async fn tree(&self, blob: Digest) -> Result<Arc<StoredTree>, Fault> {
        self.keep_tree(blob, async { Ok(self.blobs.open_tree([blob]).await?) }).await
    }

    pub(crate) async fn keep_tree(
        &self,
        blob: Digest,
        make: impl Future<Output = Result<StoredTree, Fault>>,
    ) -> Result<Arc<StoredTree>, Fault> {
        let make_room = async {
            self.trees.shed_to(KEPT_BYTES, weight);
            make.await
        };
        self.trees.get(blob, make_room).await
    }

    /// The keys of the environments that are ready here.
    pub fn environments(&self) -> BTreeSet<Digest> {
        self.envs.keys().into_iter().map(|(environment, _)| environment).collect()
    }

    /// Writes layers into a folder of this machine, for sandboxes to mount.
    pub(crate) async fn unpack(&self, layers: &[Digest]) -> Result<Option<EnvFolder>, Fault> {
        if layers.is_empty() {
            return Ok(None);
        }
        let folder = EnvFolder { path: self.sandboxes.new_env()?, sandboxes: self.sandboxes.clone() };
        let files = self.blobs.open_tree(layers.iter().copied()).await?.to_changes();
        self.sandboxes.fill_env(&folder.path, &self.blobs, &files).await?;
        Ok(Some(folder))
    }

    /// Removes all that the runtime has on disk but its notes.
    pub async fn close(&self) {
        self.envs.clear();
        self.programs.clear();
        self.templates.clear();
        self.sandboxes.close().await;
    }

    /// Fetches a script's files.
    pub async fn load_script(&self, script: &Script) -> Result<LoadedScript, Fault> {
        let files = match script.files {
            Some(files) => Some(self.tree(files.blob).await?),
            None => None,
        };
        Ok(LoadedScript { script: script.clone(), files })
    }
}
