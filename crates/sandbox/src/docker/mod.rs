//! The `docker` backend: a container a sandbox, with the supervisor as its entry point.
//!
//! All goes through the engine's API, so the engine may be Podman, in a virtual machine, or on another host.

mod container;
mod group;
mod images;
mod network;
mod own_images;
mod settings;
mod volumes;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bollard::{Docker as Engine, errors::Error, query_parameters::ListContainersOptionsBuilder};
use loopyard_core::{Environment, SandboxKind, text};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::io::ReaderStream;

use self::own_images::OwnImages;
use crate::{
    SandboxError,
    backend::{Backend, Capacity, INSTALLATION_LABEL, OWNER_LABEL, Spec, Started, image_of},
    scratch::Scratch,
    supervisor::messages::Usage,
    supervisors,
};

pub(crate) use self::own_images::ImageHold;

/// The engine answers only once it has the whole of an archive, which may be many gigabytes.
pub(crate) const UPLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of an archive is sent at once, in bytes.
const CHUNK_BYTES: usize = 1 << 20;

pub(crate) struct Docker {
    pub(crate) engine: Engine,
    pub(crate) own_images: OwnImages,
    is_podman: bool,
    /// The one for the engine's machine, which runs there in an image of any architecture.
    supervisor: &'static [u8],
    cores: f64,
    enforces_cpus: bool,
    /// Only a supervisor can see what the engine's machine has to spare.
    last_usage: Mutex<Usage>,
    /// What each pull and build is doing, in words.
    progress: Mutex<BTreeMap<String, String>>,
    volumes: Mutex<HashMap<PathBuf, Arc<OnceCell<String>>>>,
    unwanted_volumes: Mutex<Vec<String>>,
}

/// Connects to the engine at this address, or else to the one that `docker` would use.
pub(crate) async fn connect(address: Option<&str>) -> Result<Engine, SandboxError> {
    let connect =
        async { address.map_or_else(settings::engine, Engine::connect_with_host)?.negotiate_version().await };
    connect.await.map_err(absent)
}

fn absent(error: Error) -> SandboxError {
    let cause = text::causes(&error);
    SandboxError::Unavailable(format!(
        "no Docker engine answers ({cause}). Start Docker, or set DOCKER_HOST."
    ))
}

impl Docker {
    pub(crate) async fn connect(address: Option<&str>, home: &Path) -> Result<Self, SandboxError> {
        let engine = connect(address).await?;
        let (info, version) = tokio::try_join!(engine.info(), engine.version()).map_err(absent)?;
        let available_memory = info.mem_total.map_or(u64::MAX, |bytes| bytes as u64);

        Ok(Self {
            engine,
            own_images: OwnImages::new(home),
            is_podman: version.components.iter().flatten().any(|part| part.name.contains("Podman")),
            supervisor: supervisors::for_architecture(info.architecture.as_deref().unwrap_or_default())?,
            cores: info.ncpu.unwrap_or(1) as f64,
            enforces_cpus: info.cpu_cfs_quota != Some(false),
            last_usage: Mutex::new(Usage { available_memory, least_free_disk: u64::MAX, ..Usage::default() }),
            progress: Mutex::default(),
            volumes: Mutex::default(),
            unwanted_volumes: Mutex::default(),
        })
    }

    /// Takes in what a supervisor has seen of the engine's machine.
    pub(crate) fn observe(&self, usage: &Usage) {
        *self.last_usage.lock() = *usage;
    }

    /// The engine, for a call that sends or makes something large.
    fn patient_engine(&self) -> Engine {
        self.engine.clone().with_timeout(UPLOAD_TIMEOUT)
    }
}

#[async_trait]
impl Backend for Docker {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Docker
    }

    fn caveats(&self) -> Vec<String> {
        // Podman denies this whether or not it is so.
        if self.enforces_cpus || self.is_podman { Vec::new() } else { vec!["`cpus` is not enforced".into()] }
    }

    fn wait_reasons(&self) -> Vec<String> {
        self.progress.lock().values().cloned().collect()
    }

    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError> {
        self.image(image_of(environment)?).await
    }

    fn capacity(&self, _: &Scratch) -> Option<Capacity> {
        let usage = self.last_usage.lock();
        Some(Capacity { cores: self.cores, memory: usage.available_memory, disk: usage.least_free_disk })
    }

    fn proxy(&self) -> BTreeMap<String, String> {
        settings::proxy()
    }

    async fn forget(&self, folder: Option<&Path>) -> Result<(), SandboxError> {
        self.forget_volumes(folder).await
    }

    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let images = spec.with_services().filter_map(|member| member.environment.image.as_deref());
        let _holds: Vec<_> = images.map(|image| self.own_images.hold(image)).collect();
        self.make_room().await;
        // A wait for a registry may be long, and nothing has been made yet.
        for member in spec.with_services() {
            let pulled = spec.abandoned.run_until_cancelled(self.fingerprint(&member.environment)).await;
            pulled.ok_or_else(|| SandboxError::lost("starting", "it is no longer wanted"))??;
        }
        self.launch_group(spec, scratch).await
    }

    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError> {
        let options =
            ListContainersOptionsBuilder::new().all(true).filters(&installation_filter(scratch)).build();

        let mut reaped = 0;
        for container in self.engine.list_containers(Some(options)).await.map_err(failed("being reaped"))? {
            let owner = container.labels.as_ref().and_then(|labels| labels.get(OWNER_LABEL));
            if let Some(id) = container.id.filter(|_| owner.is_some_and(|owner| scratch.is_gone(owner))) {
                container::remove(&self.engine, &id).await?;
                reaped += 1;
            }
        }
        self.reap_volumes(scratch).await?;
        self.reap_networks(scratch).await?;
        self.make_room().await;
        Ok(reaped)
    }
}

fn labels(scratch: &Scratch) -> HashMap<String, String> {
    [(INSTALLATION_LABEL.into(), scratch.installation.clone()), (OWNER_LABEL.into(), scratch.owner.clone())]
        .into()
}

fn installation_filter(scratch: &Scratch) -> HashMap<&'static str, Vec<String>> {
    [("label", vec![format!("{INSTALLATION_LABEL}={}", scratch.installation)])].into()
}

pub(crate) fn chunks_of(file: tokio::fs::File) -> ReaderStream<tokio::fs::File> {
    ReaderStream::with_capacity(file, CHUNK_BYTES)
}

pub(crate) fn has_status(error: &Error, status: u16) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}

pub(crate) fn failed(phase: &'static str) -> impl FnOnce(Error) -> SandboxError {
    move |error| SandboxError::lost(phase, text::causes(&error))
}
