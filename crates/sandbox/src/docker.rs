//! The `docker` backend: a container a sandbox, with the supervisor as its entry point.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bollard::{
    Docker as Engine,
    container::LogOutput,
    errors::Error,
    models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions},
    query_parameters::{
        AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, CreateImageOptionsBuilder,
        ListContainersOptionsBuilder, RemoveContainerOptionsBuilder, UploadToContainerOptionsBuilder,
    },
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use loopyard_core::{Environment, SandboxKind, text};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use crate::{
    SUPERVISOR, SUPERVISOR_PATH, SandboxError,
    backend::{
        Backend, Death, Enclosure, INSTALLATION_LABEL, LastWords, OWNER_LABEL, Spec, Started, image_of,
    },
    scratch::Scratch,
};

/// How long a pull may make no progress.
const PULL_SILENCE: Duration = Duration::from_secs(300);

/// How long a container whose stream has ended gets to stop.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Docker {
    pub(crate) engine: Engine,
    caveats: Vec<String>,
}

impl Docker {
    /// Connects to the engine at this address, or else at `DOCKER_HOST` or the usual socket.
    pub(crate) async fn connect(address: Option<&str>) -> Result<Self, SandboxError> {
        let connect = async {
            let engine = address.map_or_else(Engine::connect_with_defaults, Engine::connect_with_host)?;
            let engine = engine.negotiate_version().await?;
            Ok((engine.info().await?, engine))
        };
        let (info, engine) = connect.await.map_err(|error: Error| {
            SandboxError::Unavailable(format!(
                "no Docker engine answers ({}). Start Docker, or set DOCKER_HOST.",
                text::causes(&error)
            ))
        })?;

        let limits =
            [("memory", info.memory_limit), ("processes", info.pids_limit), ("cpus", info.cpu_cfs_quota)];
        let lacking = limits.into_iter().filter(|(_, supported)| *supported == Some(false));
        Ok(Self { engine, caveats: lacking.map(|(limit, _)| format!("`{limit}` is not enforced")).collect() })
    }

    /// The id of the environment's image, which is pulled if the engine lacks it.
    async fn image(&self, environment: &Environment) -> Result<String, SandboxError> {
        let name = image_of(environment)?;
        let found = match self.engine.inspect_image(name).await {
            Err(error) if has_status(&error, 404) => {
                self.pull(name).await?;
                self.engine.inspect_image(name).await
            }
            other => other,
        };
        Ok(found.map_err(failed("finding its image"))?.id.unwrap_or_else(|| name.to_owned()))
    }

    async fn pull(&self, name: &str) -> Result<(), SandboxError> {
        // With no tag, the engine would pull every tag.
        let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let options =
            CreateImageOptionsBuilder::new().from_image(name).tag(if has_tag { "" } else { "latest" });
        let cannot = |reason: String| SandboxError::lost("pulling its image", format!("{name}: {reason}"));

        let mut progress = self.engine.create_image(Some(options.build()), None, None);
        while let Some(step) =
            timeout(PULL_SILENCE, progress.next()).await.map_err(|_| cannot("it stalled".into()))?
        {
            step.map_err(|error| cannot(text::causes(&error)))?;
        }
        Ok(())
    }

    async fn launch(&self, spec: &Spec) -> Result<Started, Error> {
        let upload = UploadToContainerOptionsBuilder::new().path("/").build();
        self.engine
            .upload_to_container(&spec.name, Some(upload), bollard::body_full(furniture(spec)?))
            .await?;

        let attach = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true);
        let streams = self.engine.attach_container(&spec.name, Some(attach.build())).await?;
        self.engine.start_container(&spec.name, None).await?;

        let container =
            Container { engine: self.engine.clone(), name: spec.name.clone(), said: Arc::default() };
        let said = Arc::clone(&container.said);
        let output = streams.output.map_err(io::Error::other).map_ok(move |piece| match piece {
            LogOutput::StdErr { message } => {
                said.push(&message);
                Bytes::new()
            }
            other => other.into_bytes(),
        });
        Ok(Started {
            output: Box::pin(StreamReader::new(output)),
            input: streams.input,
            enclosure: Box::new(container),
        })
    }
}

fn configuration(spec: &Spec, image: String, scratch: &Scratch) -> ContainerCreateBody {
    let Environment { memory, processes, cpus, user, .. } = &spec.environment;
    let mounts = spec.mounts.iter().map(|(path, place)| Mount {
        typ: Some(MountType::BIND),
        source: Some(path.display().to_string()),
        target: Some(place.display().to_string()),
        read_only: Some(true),
        ..Default::default()
    });

    let workdir = spec.empty_workdir().map(|workdir| Mount {
        typ: Some(MountType::VOLUME),
        target: Some(workdir.into()),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    });

    let host = HostConfig {
        network_mode: (!spec.network).then(|| "none".into()),
        memory: Some(*memory as i64),
        memory_swap: Some(*memory as i64),
        pids_limit: Some((*processes).into()),
        cpu_quota: cpus.map(|cpus| (cpus * 100_000.0) as i64),
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(spec.capabilities()),
        security_opt: (!spec.environment.from_image).then(|| vec!["no-new-privileges".into()]),
        mounts: Some(mounts.chain(workdir).collect()),
        init: Some(false),
        // The stream would otherwise be copied, workspace and all, into the engine's logs.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    };
    let labels = [(INSTALLATION_LABEL, &scratch.installation), (OWNER_LABEL, &scratch.owner)];

    ContainerCreateBody {
        image: Some(image),
        entrypoint: Some(vec![SUPERVISOR_PATH.into()]),
        user: user.clone(),
        hostname: Some("sandbox".into()),
        labels: Some(labels.into_iter().map(|(name, value)| (name.into(), value.clone())).collect()),
        // When the worker's connection closes, so does the supervisor's input, and the container stops.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        host_config: Some(host),
        ..Default::default()
    }
}

/// An archive of the supervisor, and of the folders that any user of the image must be able to write to.
fn furniture(spec: &Spec) -> io::Result<Bytes> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |path: &str, kind, mode, content: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path.trim_start_matches('/'), content)
    };

    add(SUPERVISOR_PATH, tar::EntryType::Regular, 0o555, SUPERVISOR)?;
    add("/tmp", tar::EntryType::Directory, 0o1777, &[])?;
    for folder in spec.empty_workdir().into_iter().chain(spec.filled) {
        add(folder, tar::EntryType::Directory, 0o777, &[])?;
    }
    Ok(archive.into_inner()?.into())
}

#[async_trait]
impl Backend for Docker {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Docker
    }

    fn caveats(&self) -> Vec<String> {
        self.caveats.clone()
    }

    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError> {
        self.image(environment).await
    }

    fn engine(&self) -> Option<&Engine> {
        Some(&self.engine)
    }

    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let configuration = configuration(spec, self.image(&spec.environment).await?, scratch);
        let options = CreateContainerOptionsBuilder::new().name(&spec.name).build();
        self.engine.create_container(Some(options), configuration).await.map_err(failed("starting"))?;

        let started = self.launch(spec).await.map_err(failed("starting"));
        if started.is_err() {
            remove(&self.engine, &spec.name).await?;
        }
        started
    }

    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError> {
        let ours = HashMap::from([("label", vec![format!("{INSTALLATION_LABEL}={}", scratch.installation)])]);
        let options = ListContainersOptionsBuilder::new().all(true).filters(&ours).build();

        let mut reaped = 0;
        for container in self.engine.list_containers(Some(options)).await.map_err(failed("being reaped"))? {
            let owner = container.labels.as_ref().and_then(|labels| labels.get(OWNER_LABEL));
            if let Some(id) = container.id.filter(|_| owner.is_some_and(|owner| scratch.is_gone(owner))) {
                remove(&self.engine, &id).await?;
                reaped += 1;
            }
        }
        Ok(reaped)
    }
}

struct Container {
    engine: Engine,
    name: String,
    said: Arc<LastWords>,
}

#[async_trait]
impl Enclosure for Container {
    async fn autopsy(&mut self) -> Death {
        let stopped =
            timeout(EXIT_TIMEOUT, self.engine.wait_container(&self.name, None).next()).await.is_ok();
        let inspected = self.engine.inspect_container(&self.name, None).await;
        let state = inspected.ok().and_then(|container| container.state).unwrap_or_default();

        Death {
            status: state.exit_code.filter(|_| stopped),
            out_of_memory: state.oom_killed == Some(true),
            last_words: self.said.text(),
        }
    }

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        remove(&self.engine, &self.name).await
    }
}

async fn remove(engine: &Engine, container: &str) -> Result<(), SandboxError> {
    let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    match engine.remove_container(container, Some(options)).await {
        // It is gone, or another reaper is removing it.
        Err(error) if has_status(&error, 404) || has_status(&error, 409) => Ok(()),
        other => other.map_err(failed("being removed")),
    }
}

pub(crate) fn has_status(error: &Error, status: u16) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}

pub(crate) fn failed(phase: &'static str) -> impl FnOnce(Error) -> SandboxError {
    move |error| SandboxError::lost(phase, text::causes(&error))
}
