//! A worker's source of sandboxes, which also sees to it that none is left behind.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use loopyard_core::{Environment, Resources, SandboxKind, StoredChanges, Task, Traffic};
use loopyard_store::{Blobs, TreeReader};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use crate::{
    Company, Judge, Options, Purpose, Reservation, SandboxError, Secrets, TaskSecrets, Template,
    absent::Absent,
    admission::{Admission, Kind},
    backend::Backend,
    cgroup::Cgroups,
    docker::Docker,
    entries,
    kubernetes::Kubernetes,
    local::{self, Local},
    mirrors::Host,
    network_check::NetworkCheck,
    scratch::{self, Scratch},
    supervisor::files,
};

/// How long ago the files of `/env` are dated, so that nothing in a workspace is built again on their account.
const ENV_AGE: Duration = Duration::from_secs(24 * 3600);

/// That age counts back from one moment, so that no layer of an `/env` looks newer than another.
static ENV_ORIGIN: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// About how long a sandbox that was dropped takes to give its memory and disk back.
const REMOVAL_TIME: Duration = Duration::from_secs(1);

/// Makes sandboxes of one kind. It is cheap to clone.
#[derive(Clone)]
pub struct Sandboxes {
    pub(crate) backend: Arc<dyn Backend>,
    /// The same backend, if it is Docker, which can also build images.
    pub(crate) docker: Option<Arc<Docker>>,
    pub(crate) scratch: Arc<Scratch>,
    pub(crate) patience: Duration,
    /// Set where something other than the backend cuts the network.
    pub(crate) network_check: Option<Arc<NetworkCheck>>,
    pub(crate) shares_host_network: bool,
    pub(crate) host: Host,
    admission: Arc<Admission>,
    has_overlays: Arc<OnceCell<bool>>,
    pub(crate) peaks: Arc<Peaks>,
    /// Paths among the host's programs that are kept out of sight.
    pub(crate) hidden: Arc<[PathBuf]>,
    /// Every start and removal that is under way.
    pub(crate) tasks: TaskTracker,
    pub(crate) secrets: TaskSecrets,
    /// The hosts that these sandboxes have asked for.
    pub(crate) traffic: Arc<Mutex<Traffic>>,
    pub(crate) judge: Option<Arc<dyn Judge>>,
}

/// The most that any one of some sandboxes has used.
#[derive(Default)]
pub(crate) struct Peaks {
    pub(crate) memory: AtomicU64,
    pub(crate) processes: AtomicU64,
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
            has_overlays: Arc::new(OnceCell::new_with((!options.templates).then_some(false))),
            peaks: Arc::default(),
            backend,
            docker: None,
            scratch: Arc::clone(scratch),
            patience: options.patience,
            network_check: None,
            hidden: Arc::default(),
            tasks: TaskTracker::new(),
            secrets: options.secrets.clone(),
            traffic: Arc::default(),
            judge: None,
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
        Self { hidden: hidden.into(), peaks: Arc::default(), traffic: Arc::default(), ..self.clone() }
    }

    /// Lets the verifiers in these sandboxes call a judge.
    pub fn set_judge(&mut self, judge: Option<Arc<dyn Judge>>) {
        self.judge = judge;
    }

    /// That judge.
    pub fn judge(&self) -> Option<&dyn Judge> {
        self.judge.as_deref()
    }

    /// The same sandboxes, for work whose traffic is no part of the job's.
    #[must_use]
    pub fn unrecorded(&self) -> Self {
        Self { traffic: Arc::default(), ..self.clone() }
    }

    /// The hosts that these sandboxes have asked their worker for.
    pub fn traffic(&self) -> Traffic {
        self.traffic.lock().clone()
    }

    /// The secrets that tasks may ask for.
    pub fn secrets(&self) -> &TaskSecrets {
        &self.secrets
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

    /// Whether these sandboxes can start from a template.
    pub async fn has_templates(&self) -> Result<bool, SandboxError> {
        let find_out = async || Ok(self.backend.has_overlays(self.new_template()?).await);
        self.has_overlays.get_or_try_init(find_out).await.copied()
    }

    /// Makes an empty template, for sandboxes that [have them](Self::has_templates).
    pub fn new_template(&self) -> Result<Template, SandboxError> {
        Template::new(&self.scratch, self.tasks.clone())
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
                files::apply(&folder, &entries, *ENV_ORIGIN).map_err(SandboxError::at(&folder))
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
