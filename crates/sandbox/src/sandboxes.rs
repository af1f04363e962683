//! A worker's source of sandboxes, which also sees to it that none is left behind.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use loopyard_core::{Environment, Resources, SandboxKind, StoredChanges, Task};
use loopyard_store::{Blobs, TreeReader};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    AGENT_PATH, Company, ENV_PATH, Options, Purpose, Reservation, Sandbox, SandboxError, Secrets,
    absent::Absent,
    admission::{Admission, Kind},
    backend::{Backend, Spec},
    cgroup::Cgroups,
    docker::Docker,
    entries,
    kubernetes::Kubernetes,
    local::{self, Local},
    mirrors::{Host, Mirrors},
    network_check::NetworkCheck,
    sandbox::{Observer, Wiring},
    scratch::{self, Scratch},
    supervisor::files,
};

/// By number, since an image need not name it.
const ROOT: &str = "0";

/// How long ago the files of `/env` are dated, so that nothing in a workspace is built again on their account.
const ENV_AGE: Duration = Duration::from_secs(24 * 3600);

/// About how long a sandbox that was dropped takes to give its memory and disk back.
const REMOVAL_TIME: Duration = Duration::from_secs(1);

/// Makes sandboxes of one kind. It is cheap to clone.
#[derive(Clone)]
pub struct Sandboxes {
    pub(crate) backend: Arc<dyn Backend>,
    /// The same backend, if it is Docker, which can also build images.
    pub(crate) docker: Option<Arc<Docker>>,
    scratch: Arc<Scratch>,
    patience: Duration,
    /// Set where something other than the backend cuts the network.
    network_check: Option<Arc<NetworkCheck>>,
    shares_host_network: bool,
    pub(crate) host: Host,
    admission: Arc<Admission>,
    peaks: Arc<Peaks>,
    /// Paths among the host's programs that are kept out of sight.
    hidden: Arc<[PathBuf]>,
    /// Every start and removal that is under way.
    tasks: TaskTracker,
}

/// The most that any one of some sandboxes has used.
#[derive(Default)]
struct Peaks {
    memory: AtomicU64,
    processes: AtomicU64,
}

impl Sandboxes {
    /// Finds a backend that works, and removes what dead workers have left.
    pub async fn connect(options: &Options) -> Result<Self, SandboxError> {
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
        Ok(Self::new(Arc::new(Absent), options, &Arc::new(Scratch::create(&options.home)?)))
    }

    fn new(backend: Arc<dyn Backend>, options: &Options, scratch: &Arc<Scratch>) -> Self {
        Self {
            shares_host_network: options.shares_host_network,
            host: Host {
                scratch: scratch.folder(),
                shares_credentials: options.shares_credentials,
                has_containers: backend.kind() != SandboxKind::Local,
                proxy: backend.proxy(),
            },
            admission: Arc::default(),
            peaks: Arc::default(),
            backend,
            docker: None,
            scratch: Arc::clone(scratch),
            patience: options.patience,
            network_check: None,
            hidden: Arc::default(),
            tasks: TaskTracker::new(),
        }
    }

    async fn kubernetes(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        let check = NetworkCheck::new(options.coordinator.clone(), options.pods.accept_open_network);
        let backend = Kubernetes::connect(options.pods.clone()).await?;
        Ok(Self { network_check: Some(Arc::new(check)), ..Self::new(Arc::new(backend), options, scratch) })
    }

    async fn docker(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        let docker = Arc::new(Docker::connect(options.docker_host.as_deref(), &options.home).await?);
        Ok(Self { docker: Some(Arc::clone(&docker)), ..Self::new(docker, options, scratch) })
    }

    async fn local(options: &Options, scratch: &Arc<Scratch>) -> Result<Self, SandboxError> {
        // Control groups can look usable and not be, so the last word is a sandbox that really starts.
        if options.cgroups {
            let bounded = Self::new(
                Arc::new(Local::new(scratch, &options.private, Cgroups::find())?),
                options,
                scratch,
            );
            match bounded.probe().await {
                Ok(()) => return Ok(bounded),
                Err(error) => tracing::debug!("with control groups, {error}"),
            }
        }

        let plain =
            Self::new(Arc::new(Local::new(scratch, &options.private, Cgroups::default())?), options, scratch);
        plain
            .probe()
            .await
            .map(|()| plain)
            .map_err(|error| SandboxError::Unavailable(format!("{error}. {}", local::remedy())))
    }

    /// The secrets in the settings that a `setup` on this machine is given.
    pub fn mirror_secrets(&self) -> Secrets {
        Secrets::of_mirrors(self.host.setup())
    }

    async fn probe(&self) -> Result<(), SandboxError> {
        let environment = Environment { cpus: Some(1.0), ..Environment::default() };
        let opened = self.open(&environment, Purpose::Work(None)).await.map(drop);
        if opened.is_err() {
            self.wait_until_removed().await;
        }
        opened
    }

    /// The same sandboxes for one job: with peaks of their own, and without these of the host's files, which only `local` shows.
    #[must_use]
    pub fn for_job(&self, hidden: Vec<PathBuf>) -> Self {
        Self { hidden: hidden.into(), peaks: Arc::default(), ..self.clone() }
    }

    /// An environment's limits, with the most that any one of these sandboxes has used.
    pub fn resources(&self, environment: &Environment) -> Resources {
        Resources {
            memory_limit_bytes: environment.memory,
            process_limit: environment.processes,
            cpus: environment.cpus,
            peak_memory_bytes: self.peaks.memory.load(Ordering::Relaxed),
            peak_processes: self.peaks.processes.load(Ordering::Relaxed) as u32,
        }
    }

    /// Waits until the machine has room for one more trial of a task. While that is held, its images are not removed.
    pub async fn admit_trial(&self, task: &Task) -> Reservation {
        let mut reservation = self.admit(Kind::Trial, &task.environment).await;
        if let Some(docker) = self.docker.as_deref() {
            let images = task.environments().filter_map(|environment| environment.image.as_deref());
            reservation.images.extend(images.filter_map(|image| docker.own_images.hold(image)));
        }
        reservation
    }

    /// Waits until the machine has room for a run of tests, or for something else that keeps its cores busy.
    pub async fn admit_tests(&self, environment: &Environment, company: Company) -> Reservation {
        let reservation = self.admit(Kind::Tests(company), environment).await;
        if company == Company::Alone {
            tokio::time::sleep(REMOVAL_TIME).await;
        }
        reservation
    }

    async fn admit(&self, kind: Kind, environment: &Environment) -> Reservation {
        self.admission.admit(kind, environment, || self.backend.capacity(&self.scratch)).await
    }

    /// Whether the host has credentials for its mirrors or its proxy that `setup` is not given.
    pub fn withholds_credentials(&self) -> bool {
        self.host.setup().lacks_credentials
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
    pub fn wait_reasons(&self) -> BTreeSet<String> {
        self.backend.wait_reasons().into_iter().chain(self.admission.wait_reasons()).collect()
    }

    /// Whether sealed sandboxes have been found to have a network, which the operator accepts.
    pub fn is_unsealed(&self) -> bool {
        self.network_check.as_ref().is_some_and(|check| check.is_open())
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
            Purpose::Work(_) | Purpose::Tests(_) | Purpose::Program(..) | Purpose::Describe => None,
        };
        let network = filled.is_some() || environment.network;
        if network && !self.shares_host_network && self.kind() == SandboxKind::Local {
            return Err(SandboxError::Unavailable(
                "the task needs a network, and the local sandbox has only the worker's own, loopback included. \
                 Use the docker or kubernetes sandbox, or start the worker with --share-host-network"
                    .into(),
            ));
        }

        // The supervisor then stays root, and acts for each user in turn.
        let has_users = environment.from_image && !matches!(purpose, Purpose::Describe);
        let Mirrors { mut env, mounts, hosts, .. } = match filled {
            Some(_) => self.host.setup(),
            None if network => self.host.network(),
            None => Mirrors::default(),
        };
        env.extend(environment.env.clone());

        let spec = Spec {
            name: format!("loopyard-{}", scratch::random_name()),
            environment: Environment {
                user: if has_users { Some(ROOT.into()) } else { environment.user.clone() },
                ..environment.clone()
            },
            network,
            private_hosts: if self.shares_host_network { None } else { Some(addresses_of(hosts).await) },
            runs_tests: matches!(purpose, Purpose::Tests(_)),
            filled,
            shared: shared_folders(purpose),
            settings: mounts,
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
            observer: self.observer(),
        };

        // On a task of its own, a start that its caller gave up on still ends in a sandbox, which is dropped.
        let Self { backend, scratch, .. } = self.clone();
        let start = self
            .tasks
            .spawn(async move { Sandbox::attach(backend.start(&spec, &scratch).await?, wiring).await });
        let mut sandbox = start.await.map_err(|error| SandboxError::lost("starting", error))??;

        if let Some(check) = &self.network_check {
            check.check(&mut sandbox, network).await?;
        }
        sandbox.act_as(None).await?.map_err(|refused| SandboxError::Unavailable(refused.0))?;
        Ok(sandbox)
    }

    fn observer(&self) -> Observer {
        let Self { docker, peaks, .. } = self.clone();
        Box::new(move |usage| {
            peaks.memory.fetch_max(usage.peak_memory, Ordering::Relaxed);
            peaks.processes.fetch_max(usage.peak_processes, Ordering::Relaxed);
            docker.iter().for_each(|docker| docker.observe(usage));
        })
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
        let backend = Arc::clone(&self.backend);
        self.tasks.spawn(async move {
            report(backend.forget(Some(&folder)).await);
            report(scratch::remove(folder).await);
        });
    }

    /// The bytes that are free on the disk that holds the scratch folders.
    pub fn free_bytes(&self) -> Result<u64, SandboxError> {
        self.scratch.free_bytes()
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
    pub async fn wait_until_removed(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Removes this worker's scratch folder. Its sandboxes must have been dropped.
    pub async fn close(&self) {
        self.wait_until_removed().await;
        report(self.backend.forget(None).await);
        report(clear_worker(self.scratch.folder()).await);
    }
}

fn shared_folders(purpose: Purpose) -> Vec<(PathBuf, PathBuf)> {
    let (env, agent) = match purpose {
        Purpose::Work(env) | Purpose::Tests(env) => (env, None),
        Purpose::Program(env, agent) => (env, Some(agent)),
        Purpose::Setup | Purpose::Install | Purpose::Describe => (None, None),
    };
    let folders = [(env, ENV_PATH), (agent, AGENT_PATH)];
    folders.into_iter().filter_map(|(folder, place)| Some((folder?, place.into()))).collect()
}

async fn addresses_of(hosts: BTreeSet<String>) -> Vec<Ipv4Addr> {
    let mut addresses = Vec::new();
    for host in hosts {
        for found in tokio::net::lookup_host((host, 0)).await.into_iter().flatten() {
            if let IpAddr::V4(address) = found.ip() {
                addresses.push(address);
            }
        }
    }
    addresses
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
