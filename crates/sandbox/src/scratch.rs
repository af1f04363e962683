//! A worker's scratch folder. Its lock tells every reaper on the machine that the worker is alive.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::{SandboxError, supervisor::files};

pub(crate) struct Scratch {
    /// A random name for the home, which tells its containers from those of other homes.
    pub(crate) installation: String,
    /// A random name for this worker.
    pub(crate) owner: String,
    root: PathBuf,
    /// The kernel releases it however the process ends.
    _lock: File,
}

pub(crate) fn random_name() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

impl Scratch {
    pub(crate) fn create(home: &Path) -> Result<Self, SandboxError> {
        let root = home.join("scratch");
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&root)?;
            let root = root.canonicalize()?;
            let _turn = turn(&root)?;

            let owner = random_name();
            let folder = root.join(&owner);
            fs::create_dir(&folder)?;
            let lock = File::open(&folder)?;
            lock.lock()?;

            Ok(Self { installation: installation(home)?, owner, root, _lock: lock })
        };
        create().map_err(SandboxError::at(&root))
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.root.join(&self.owner)
    }

    /// The bytes that are free on its disk.
    pub(crate) fn free_bytes(&self) -> Result<u64, SandboxError> {
        let disk =
            rustix::fs::statvfs(&self.root).map_err(|errno| SandboxError::at(&self.root)(errno.into()))?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Whether the worker with this name is known to have ended.
    pub(crate) fn is_gone(&self, owner: &str) -> bool {
        match File::open(self.root.join(owner)) {
            Ok(folder) => {
                !matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
            }
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// The scratch folders of workers that have ended.
    pub(crate) fn abandoned(&self) -> Result<Vec<PathBuf>, SandboxError> {
        let list = || {
            let _turn = turn(&self.root)?;
            let entries = fs::read_dir(&self.root)?.collect::<io::Result<Vec<_>>>()?;
            let gone = entries.iter().filter(|entry| self.is_gone(&entry.file_name().to_string_lossy()));
            Ok(gone.map(|entry| entry.path()).collect())
        };
        list().map_err(SandboxError::at(&self.root))
    }
}

/// Keeps a reaper from seeing a folder between its making and its locking.
fn turn(root: &Path) -> io::Result<File> {
    let folder = File::open(root)?;
    folder.lock()?;
    Ok(folder)
}

fn installation(home: &Path) -> io::Result<String> {
    let path = home.join("installation");
    if !path.exists() {
        fs::write(&path, random_name())?;
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

/// Deletes a folder of the worker's own, off the runtime's threads.
pub(crate) async fn remove(path: PathBuf) -> Result<(), SandboxError> {
    // A thousand trials that ended together would else start hundreds of threads, which one disk cannot use.
    static REMOVALS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(8);
    let _turn = REMOVALS.acquire().await;

    let removal = tokio::task::spawn_blocking(move || files::remove(&path).map_err(SandboxError::at(&path)));
    removal.await.map_err(|error| SandboxError::lost("being removed", error))?
}
