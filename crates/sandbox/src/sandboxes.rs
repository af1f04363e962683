//! A worker's source of sandboxes, which also sees to it that none is left behind.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use loopyard_core::{Environment, SandboxKind, StoredChanges};
use loopyard_store::{Blobs, TreeReader};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    AGENT_PATH, ENV_PATH, PodSettings, Purpose, SUPERVISOR, Sandbox, SandboxError,
    absent::Absent,
    backend::{Backend, Spec},
    cgroup::Cgroups,
    docker::Docker,
    entries,
    kubernetes::Kubernetes,
    local::{self, Local},
    mirrors::Mirrors,
    sandbox::Wiring,
    scratch::{self, Scratch},
    seal::Seal,
    supervisor::files,
};

/// By number, since an image need not name it.
const ROOT: &str = "0";

/// How long ago the files of `/env` are dated, so that nothing in a workspace is built again on their account.
const ENV_AGE: Duration = Duration::from_secs(24 * 3600);

/// How to make sandboxes.
#[derive(Debug, Clone)]
pub struct Options {
    /// The kind. `Auto` is `Local` if bubblewrap works here, and else `Docker`.
    pub kind: SandboxKind,
    /// Loopyard's home, under which scratch folders are made.
    pub home: PathBuf,
    /// Folders of the host that no sandbox may see, wherever they are.
    pub private: Vec<PathBuf>,
    /// The Docker engine's address, in place of `DOCKER_HOST` or the usual socket.
    pub docker_host: Option<String>,
    /// Whether `local` makes control groups, where it may.
    pub cgroups: bool,
    /// How long a supervisor may be silent before its sandbox counts as lost.
    pub patience: Duration,
    /// How `kubernetes` makes pods.
    pub pods: PodSettings,
    /// The `HOST:PORT` of this worker's coordinator, which a sealed pod must not be able to reach.
    pub coordinator: Option<String>,
    /// Whether `local` may give the host's own network to `setup`, and to a task that asks for one.
    pub shares_host_network: bool,
}

impl Options {
    /// The usual options.
    pub fn new(kind: SandboxKind, home: &Path) -> Self {
        let private = std::env::current_dir().into_iter().chain([home.to_owned()]).collect();
        Self {
            kind,
            home: home.to_owned(),
            private,
            docker_host: None,
            cgroups: true,
            patience: Duration::from_secs(120),
            pods: PodSettings::default(),
            coordinator: None,
            shares_host_network: true,
        }
    }
}

/// Makes sandboxes of one kind. It is cheap to clone.
#[derive(Clone)]
pub struct Sandboxes {
    pub(crate) backend: Arc<dyn Backend>,
    scratch: Arc<Scratch>,
    patience: Duration,
    /// Set where something other than the backend cuts the network.
    seal: Option<Arc<Seal>>,
    withholds_network: bool,
    /// Paths among the host's programs that are kept out of sight.
    hidden: Arc<[PathBuf]>,
    /// Every start and removal that is under way.
    tasks: TaskTracker,
}

impl Sandboxes {
    /// Finds a backend that works, and removes what dead workers have left.
    pub async fn connect(options: &Options) -> Result<Self, SandboxError> {
        if SUPERVISOR.is_empty() {
            return Err(SandboxError::Unavailable(
                "trials run on Linux. Submit to a cluster with --server.".into(),
            ));
        }
        let scratch = Arc::new(Scratch::create(&options.home)?);

        let found = match options.kind {
            SandboxKind::Local => Self::local(options, &scratch).await,
            SandboxKind::Docker => Self::docker(options, &scratch).await,
            SandboxKind::Kubernetes => Self::kubernetes(options, &scratch).await,
            SandboxKind::Auto => match Self::local(options, &scratch).await {
                Err(local) => Self::docker(options, &scratch).await.map_err(|docker| {
                    SandboxError::Unavailable(format!(
                        "no sandbox works here.\n  local: {local}\n  docker: {docker}"
                    ))
                }),
                found => found,
            },
        };
        match &found {
            Ok(sandboxes) => sandboxes.reap().await,
            Err(_) => scratch::remove(scratch.folder()).await?,
        }
        found
    }

    /// Sandboxes that refuse to open, for work that runs no command.
    pub fn absent(options: &Options) -> Result<Self, SandboxError> {
        Ok(Self::new(Absent, options, &Arc::new(Scratch::create(&options.home)?)))
    }

    fn new(backend: impl Backend + 'static, options: &Options, scratch: &Arc<Scratch>) -> Self {
        Self {
            withholds_network: backend.kind() == SandboxKind::Local && !options.shares_host_network,
            backend: Arc::new(backend),
            scratch: Arc::clone(scratch),
            patience: options.patience,
            seal: None,
            hidden: Arc::default(),
            tasks: TaskTracker::new(),
        }
    }

    async fn kubernetes(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        let seal = Seal::new(options.coordinator.clone(), options.pods.accept_open_network);
        let backend = Kubernetes::connect(options.pods.clone()).await?;
        Ok(Self { seal: Some(Arc::new(seal)), ..Self::new(backend, options, scratch) })
    }

    async fn docker(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        Ok(Self::new(Docker::connect(options.docker_host.as_deref()).await?, options, scratch))
    }

    async fn local(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        // Control groups can look usable and not be, so the last word is a sandbox that really starts.
        if options.cgroups {
            let bounded =
                Self::new(Local::new(scratch, &options.private, Cgroups::find())?, options, scratch);
            match bounded.probe().await {
                Ok(()) => return Ok(bounded),
                Err(error) => tracing::debug!("with control groups, {error}"),
            }
        }

        let plain = Self::new(Local::new(scratch, &options.private, Cgroups::default())?, options, scratch);
        plain.probe().await.map(|()| plain).map_err(|error| {
            SandboxError::Unavailable(format!(
                "{error}. Bubblewrap needs user namespaces, which a container's seccomp profile or Ubuntu's \
                 AppArmor rules may deny. Allow them, or use the docker sandbox."
            ))
        })
    }

    async fn probe(&self) -> Result<(), SandboxError> {
        let environment = Environment { cpus: Some(1.0), ..Environment::default() };
        let opened = self.open(&environment, Purpose::Work(None)).await.map(drop);
        if opened.is_err() {
            self.settle().await;
        }
        opened
    }

    /// The same sandboxes, without these of the host's installed files. Only `local` shows any.
    #[must_use]
    pub fn hiding(&self, paths: Vec<PathBuf>) -> Self {
        Self { hidden: paths.into(), ..self.clone() }
    }

    /// A folder that is this worker's own, and is removed with it.
    pub fn scratch_folder(&self) -> PathBuf {
        self.scratch.folder()
    }

    /// The kind that was found.
    pub fn kind(&self) -> SandboxKind {
        self.backend.kind()
    }

    /// The limits that cannot be enforced on this machine, in words.
    pub fn caveats(&self) -> Vec<String> {
        self.backend.caveats()
    }

    /// What the sandboxes that cannot start yet are waiting for, in words, each once.
    pub fn holdups(&self) -> BTreeSet<String> {
        self.backend.holdups().into_iter().collect()
    }

    /// Whether sealed sandboxes have been found to have a network, which the operator accepts.
    pub fn is_unsealed(&self) -> bool {
        self.seal.as_ref().is_some_and(|seal| seal.is_open())
    }

    /// Text that changes when the programs that an environment shows do. An image is pulled if need be.
    pub async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError> {
        self.backend.fingerprint(environment).await
    }

    /// Opens a sandbox. Its working directory is empty, unless the environment is from its image.
    #[tracing::instrument(name = "open sandbox", skip_all)]
    pub async fn open(&self, environment: &Environment, purpose: Purpose) -> Result<Sandbox, SandboxError> {
        if environment.from_image && self.kind() == SandboxKind::Local {
            return Err(SandboxError::Unavailable(
                "the task lives in its image, which the local sandbox cannot show. Use --sandbox docker"
                    .into(),
            ));
        }
        let filled = match purpose {
            Purpose::Setup => Some(ENV_PATH),
            Purpose::Install => Some(AGENT_PATH),
            Purpose::Work(_) | Purpose::Program(..) | Purpose::Describe => None,
        };
        let network = filled.is_some() || environment.network;
        if network && self.withholds_network {
            return Err(SandboxError::Unavailable(
                "the task needs a network, and the local sandbox has only the worker's own, loopback included. \
                 Use the docker or kubernetes sandbox, or start the worker with --share-host-network"
                    .into(),
            ));
        }

        // The supervisor then stays root, and acts for each user in turn.
        let has_users = environment.from_image && !matches!(purpose, Purpose::Describe);
        let Mirrors { mut env, mounts } = shown_for(purpose, &self.scratch.folder());
        env.extend(environment.env.clone());

        let spec = Spec {
            name: format!("loopyard-{}", scratch::random_name()),
            environment: Environment {
                user: if has_users { Some(ROOT.into()) } else { environment.user.clone() },
                ..environment.clone()
            },
            network,
            filled,
            mounts,
            hidden: self.hidden.to_vec(),
            abandoned: CancellationToken::new(),
        };
        let _waiting = spec.abandoned.clone().drop_guard();
        let wiring = Wiring {
            workdir: environment.workdir.clone(),
            env,
            usual_user: has_users.then(|| environment.user.clone().unwrap_or(ROOT.into())),
            patience: self.patience,
            removals: self.tasks.clone(),
        };

        // On a task of its own, a start that its caller gave up on still ends in a sandbox, which is dropped.
        let Self { backend, scratch, .. } = self.clone();
        let start = self
            .tasks
            .spawn(async move { Sandbox::attach(backend.start(&spec, &scratch).await?, wiring).await });
        let mut sandbox = start.await.map_err(|error| SandboxError::lost("starting", error))??;

        if let Some(seal) = self.seal.as_ref().filter(|_| !network) {
            seal.check(&mut sandbox).await?;
        }
        sandbox.act_as(None).await?.map_err(|refused| SandboxError::Unavailable(refused.0))?;
        Ok(sandbox)
    }

    /// Makes an empty folder for [`Purpose::Work`], which lasts as long as this worker.
    pub fn new_env(&self) -> Result<PathBuf, SandboxError> {
        let folder = self.scratch.folder().join(format!("env-{}", scratch::random_name()));
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::create_dir(&folder)
            .and_then(|()| std::fs::set_permissions(&folder, readable))
            .map_err(SandboxError::at(&folder))?;
        Ok(folder)
    }

    /// Lays files into a folder from [`Self::new_env`].
    pub async fn fill_env(
        &self,
        folder: &Path,
        blobs: &Blobs,
        layer: &StoredChanges,
    ) -> Result<(), SandboxError> {
        let mut reader = TreeReader::new(blobs, layer);
        while let Some(pieces) = reader.next().await? {
            let folder = folder.to_owned();
            let fill = self.tasks.spawn_blocking(move || {
                let entries: Vec<_> =
                    pieces.into_iter().map(|piece| entries::entry(piece, ENV_AGE)).collect();
                files::apply(&folder, &entries).map_err(SandboxError::at(&folder))
            });
            fill.await.map_err(|error| SandboxError::lost("preparing its files", error))??;
        }
        Ok(())
    }

    /// Removes a folder from [`Self::new_env`], in the background.
    pub fn discard_env(&self, folder: PathBuf) {
        self.tasks.spawn(async { report(scratch::remove(folder).await) });
    }

    /// The bytes that are free on the disk that holds the scratch folders.
    pub fn free_bytes(&self) -> Result<u64, SandboxError> {
        let folder = self.scratch.folder();
        let disk = rustix::fs::statvfs(&folder).map_err(|errno| SandboxError::at(&folder)(errno.into()))?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Removes the containers, pods, control groups and scratch folders of this home's dead workers.
    pub async fn reap(&self) {
        let reap = async {
            let containers = self.backend.reap(&self.scratch).await?;
            let folders = self.scratch.abandoned()?;
            if containers + folders.len() > 0 {
                tracing::info!(containers, workers = folders.len(), "removing what dead workers left");
            }
            for folder in folders {
                clear_worker(folder).await?;
            }
            Ok(())
        };
        report(reap.await);
    }

    /// Waits until every sandbox that was dropped is gone.
    pub async fn settle(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Removes this worker's scratch folder. Its sandboxes must have been dropped.
    pub async fn close(&self) {
        self.settle().await;
        report(clear_worker(self.scratch.folder()).await);
    }
}

/// What a sandbox is given of the host.
fn shown_for(purpose: Purpose, scratch: &Path) -> Mirrors {
    let (env, agent) = match purpose {
        Purpose::Setup | Purpose::Install => return Mirrors::of_host(scratch),
        Purpose::Work(env) => (env, None),
        Purpose::Program(env, agent) => (env, Some(agent)),
        Purpose::Describe => (None, None),
    };
    let mounts = [(env, ENV_PATH), (agent, AGENT_PATH)];
    let mounts = mounts.into_iter().filter_map(|(folder, place)| Some((folder?, place.into()))).collect();
    Mirrors { mounts, ..Mirrors::default() }
}

async fn clear_worker(folder: PathBuf) -> Result<(), SandboxError> {
    // Another reaper may have got there first.
    for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
        local::clear(entry.path()).await?;
    }
    scratch::remove(folder).await
}

fn report(cleaning: Result<(), SandboxError>) {
    if let Err(error) = cleaning {
        tracing::warn!("cannot clean up: {error}");
    }
}
