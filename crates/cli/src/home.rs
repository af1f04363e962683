//! The folder that holds Loopyard's data, and the lock that gives it one coordinator at a time.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use loopyard_core::{InputError, SandboxKind, SweepId};
use loopyard_formats::Loader;
use loopyard_sandbox::{Options, PodSettings, Sandboxes};
use loopyard_store::{Blobs, ObjectBlobs};
use loopyard_tasks::TaskRuntime;

use crate::args::Place;

/// A reader holds the lock for an instant, to see whether anyone else does.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// The longest path of a socket that every system accepts, in bytes.
const SOCKET_PATH_BYTES: usize = 100;

/// What the lock's file says when its holder runs every sweep.
pub(crate) const EVERY_SWEEP: &str = "all";

#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) path: PathBuf,
    folder: Arc<File>,
    place: Place,
}

/// The right to write a home's journal. The kernel takes it back however the process ends.
pub(crate) struct Lock {
    _file: File,
    path: PathBuf,
}

impl Home {
    /// Opens the home, making it if need be. Only its owner may enter it, since it holds the solutions.
    pub(crate) fn open(place: &Place) -> Result<Self, InputError> {
        let help = "Give --home a folder that you can write to.";
        let path = place.home.clone().or_else(|| Some(dirs::data_dir()?.join("loopyard")));
        let path = path.ok_or_else(|| InputError::new("this user has no data folder").help(help))?;

        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            Ok(Self {
                path: path.canonicalize()?,
                folder: Arc::new(File::open(&path)?),
                place: place.clone(),
            })
        };
        open().map_err(|error: io::Error| {
            InputError::of(&path, format!("cannot use this as a home: {error}")).help(help)
        })
    }

    pub(crate) fn blobs(&self) -> anyhow::Result<Blobs> {
        Ok(Blobs::new(match self.place.blobs.as_deref() {
            None => ObjectBlobs::folder(&self.path.join("blobs"))?,
            Some(address) if ["s3://", "gs://", "az://"].iter().any(|it| address.starts_with(it)) => {
                let text = |(name, value): (OsString, OsString)| {
                    name.into_string().ok().zip(value.into_string().ok())
                };
                ObjectBlobs::in_bucket(address, std::env::vars_os().filter_map(text))
                    .map_err(InputError::new)?
            }
            Some(address) if address.contains("://") => {
                let refusal =
                    InputError::new(format!("--blobs: `{address}` is no place that Loopyard knows"));
                return Err(refusal.help("Give a folder, or s3://, gs:// or az://BUCKET/PREFIX.").into());
            }
            Some(folder) => ObjectBlobs::folder(folder.as_ref()).map_err(InputError::new)?,
        }))
    }

    /// Reads tasks into the home's store. A client of a server keeps them in its own folder, and sends what the server lacks.
    pub(crate) fn loader(&self) -> anyhow::Result<Loader> {
        let blobs = match self.place.server {
            Some(_) => Blobs::new(ObjectBlobs::folder(&self.path.join("blobs"))?),
            None => self.blobs()?,
        };
        Ok(Loader::new(blobs, Some(&self.path)))
    }

    /// How to make sandboxes of a kind. `private` are further folders that they must never show.
    pub(crate) fn sandbox_options(
        &self,
        kind: SandboxKind,
        private: &[PathBuf],
    ) -> Result<Options, InputError> {
        let wants_pods = kind == SandboxKind::Auto && self.place.pods.is_some();
        let mut options = Options::new(if wants_pods { SandboxKind::Kubernetes } else { kind }, &self.path);
        options.shares_credentials = self.place.share_credentials;
        options.private.extend_from_slice(private);
        options.private.extend(self.place.blobs.iter().map(PathBuf::from).filter(|blobs| blobs.is_dir()));
        options.pods = self.place.pods.as_deref().map(PodSettings::read).transpose()?.unwrap_or_default();
        Ok(options)
    }

    /// A place to ask questions from, which needs no sandbox to work here.
    pub(crate) fn runtime_for_questions(&self, blobs: Blobs) -> Result<Arc<TaskRuntime>, InputError> {
        let sandboxes =
            Sandboxes::absent(&Options::new(SandboxKind::Auto, &self.path)).map_err(InputError::new)?;
        Ok(Arc::new(TaskRuntime::new(sandboxes, blobs, &self.path, loopyard_formats::verifier_for)))
    }

    /// A place to prepare and grade tasks, which says what its sandbox cannot enforce.
    pub(crate) async fn runtime(
        &self,
        options: &Options,
        blobs: Blobs,
    ) -> Result<Arc<TaskRuntime>, InputError> {
        let sandboxes = Sandboxes::connect(options).await;
        let help = match options.kind {
            SandboxKind::Docker => {
                "A task that names an image is run in it. `--sandbox local` uses this machine's programs in its place, where the task allows."
            }
            _ => "",
        };
        let help = format!("`loopyard doctor` checks each kind of sandbox. {help}");
        let sandboxes = sandboxes.map_err(|error| InputError::new(error).help(help.trim_end()))?;
        let blobs = blobs.cached_in(&sandboxes.scratch_folder().join("blobs")).map_err(InputError::new)?;

        if let caveats @ [_, ..] = &sandboxes.caveats()[..] {
            tracing::warn!("in the {} sandbox on this machine, {}", sandboxes.kind(), caveats.join("; "));
        }
        Ok(Arc::new(TaskRuntime::new(sandboxes, blobs, &self.path, loopyard_formats::verifier_for)))
    }

    /// Where the lock's holder serves the other commands that are run on this home.
    pub(crate) fn socket(&self) -> PathBuf {
        let name = "coordinator.sock";
        match self.path.join(name) {
            path if path.as_os_str().len() <= SOCKET_PATH_BYTES => path,
            _ => Path::new("/proc/self/fd").join(self.folder.as_raw_fd().to_string()).join(name),
        }
    }

    fn lock_path(&self) -> PathBuf {
        self.path.join("coordinator.lock")
    }

    /// Takes the lock, unless another process has it.
    pub(crate) async fn lock(&self) -> Result<Option<Lock>, InputError> {
        let path = self.lock_path();
        let unusable = |error| {
            InputError::of(&path, format!("cannot lock the home: {error}"))
                .help("Give --home a folder that you can write to.")
        };
        let file = File::options().create(true).append(true).open(&path).map_err(unusable)?;

        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => {
                    return file
                        .set_len(0)
                        .map(|()| Some(Lock { _file: file, path: path.clone() }))
                        .map_err(unusable);
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
        Ok(None)
    }

    /// Whether some process is running a sweep in this home.
    pub(crate) fn is_running(&self, sweep: SweepId) -> bool {
        let is_held = File::open(self.lock_path())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        // A holder that has not yet said which sweep it runs may be about to run this one.
        is_held
            && fs::read_to_string(self.lock_path())
                .is_ok_and(|which| ["", EVERY_SWEEP, &sweep.to_string()].contains(&&*which))
    }

    /// The refusal of a second coordinator.
    pub(crate) fn in_use(&self) -> InputError {
        InputError::of(&self.path, "another `loopyard run` or `loopyard serve` is using this home")
            .help("Wait for it, or give this command another --home. Sweeps can share one `loopyard serve`, through --server.")
    }
}

impl Lock {
    /// Tells other commands which sweep is being run: an id, or [`EVERY_SWEEP`].
    pub(crate) fn announce(&self, sweep: &str) -> io::Result<()> {
        fs::write(&self.path, sweep)
    }
}
