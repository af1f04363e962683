//! One sandbox's container, from its making to its removal.

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use async_trait::async_trait;
use bollard::{
    Docker as Engine,
    container::{AttachContainerResults, LogOutput},
    errors::Error,
    exec::StartExecResults,
    models::{
        ContainerCreateBody, DeviceRequest, EndpointIpamConfig, EndpointSettings, ExecConfig, HealthConfig,
        HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions, NetworkingConfig,
    },
    query_parameters::{
        AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder,
        RemoveVolumeOptions, UploadToContainerOptionsBuilder,
    },
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use loopyard_core::{Container, Volume};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::{Docker, chunks_of, failed, has_status, labels};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::{Archive, Item},
    backend::{BridgeRoute, Dialer, Link, Spec, StderrBuffer, Stream, SupervisorExit, image_of},
    scratch::Scratch,
    supervisor::messages::IMAGE_VARIABLE,
};

/// How long a container whose stream has ended gets to stop.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

impl Docker {
    /// Makes one of the containers of the sandbox `main`, and starts it. On an error the caller removes it.
    pub(super) async fn launch(
        &self,
        spec: &Spec,
        main: &Spec,
        subnet: Option<Subnet>,
        scratch: &Scratch,
    ) -> Result<(Link, Launched), SandboxError> {
        let image = self.image(image_of(&spec.environment)?).await?;
        let (mut mounts, mut binds) = (Vec::new(), Vec::new());
        match spec.empty_workdir() {
            // Podman ignores a mount's `no_copy`, and would show the image's files. It heeds a bind's, which needs a name.
            Some(workdir) if self.is_podman => {
                self.create_empty_volume(&workspace_volume(&spec.name), scratch).await?;
                binds.push(format!("{}:{workdir}:nocopy", workspace_volume(&spec.name)));
            }
            Some(workdir) => mounts.push(volume_mount(None, workdir, false)),
            None => {}
        }
        for (folder, place) in &spec.shared {
            mounts.push(volume_mount(
                Some(self.volume(folder, &image, scratch).await?),
                &place.to_string_lossy(),
                true,
            ));
        }

        for Volume { name, path, is_read_only } in spec.container().volumes {
            mounts.push(Mount {
                volume_options: None,
                ..volume_mount(Some(volume_name(main, &name)), &path, is_read_only)
            });
        }

        // Any user of the image must be able to write to these folders.
        let mut items = vec![
            (SUPERVISOR_PATH.into(), Item::Program(self.supervisor)),
            ("/tmp".into(), Item::Folder(0o1777)),
        ];
        items.extend(
            spec.empty_workdir()
                .into_iter()
                .chain(spec.filled)
                .map(|folder| (folder.into(), Item::Folder(0o777))),
        );
        items.extend(spec.settings.iter().map(|(path, place)| (place.clone(), Item::Copy(path.clone()))));
        let files = Archive::pack(items, scratch).await?;
        let mut body = configuration(spec, image.clone(), mounts, binds, scratch);
        if spec.service != Container::MAIN {
            body.env = Some(vec![format!("{IMAGE_VARIABLE}={}", self.settings_of(&image).await?.encode())]);
        }
        if let Some(subnet) = subnet {
            subnet.connect(&mut body, spec, main);
        }

        self.create(&spec.name, body, files, "/").await?;
        let started = self.attach_and_start(&spec.name).await.map_err(|error| start_error(spec, error))?;
        if spec.network && !spec.container().shares_network {
            let neighbours =
                subnet.iter().flat_map(|subnet| main.with_services().map(|it| subnet.address_of(it, main)));
            self.restrict_network(spec, neighbours.collect(), image, scratch).await?;
        }
        Ok(started)
    }

    /// Makes a container, and unpacks an archive in one of its folders.
    pub(super) async fn create(
        &self,
        name: &str,
        body: ContainerCreateBody,
        files: Archive,
        folder: &str,
    ) -> Result<(), SandboxError> {
        let options = CreateContainerOptionsBuilder::new().name(name).build();
        self.engine.create_container(Some(options), body).await.map_err(failed("starting"))?;

        let upload = UploadToContainerOptionsBuilder::new().path(folder).build();
        let uploaded = self
            .patient_engine()
            .upload_to_container(name, Some(upload), bollard::body_try_stream(chunks_of(files.file)))
            .await;
        uploaded.map_err(failed("receiving its files"))
    }

    async fn attach_and_start(&self, name: &str) -> Result<(Link, Launched), Error> {
        let attach = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true);
        let streams = self.engine.attach_container(name, Some(attach.build())).await?;
        self.engine.start_container(name, None).await?;

        let launched = Launched { engine: self.engine.clone(), name: name.to_owned(), said: Arc::default() };
        Ok((Link::Stream(stream_of(streams, Arc::clone(&launched.said))), launched))
    }
}

fn start_error(spec: &Spec, error: Error) -> SandboxError {
    if spec.environment.gpus > 0 && error.to_string().contains("device driver") {
        return SandboxError::Unavailable(format!(
            "the task needs a GPU, and this Docker engine offers none: {error}"
        ));
    }
    failed("starting")(error)
}

/// A process's input and output. Its standard error goes to `said`.
fn stream_of(streams: AttachContainerResults, said: Arc<StderrBuffer>) -> Stream {
    let output = streams.output.map_err(io::Error::other).map_ok(move |piece| match piece {
        LogOutput::StdErr { message } => {
            said.push(&message);
            Bytes::new()
        }
        other => other.into_bytes(),
    });
    Stream { output: Box::pin(StreamReader::new(output)), input: streams.input }
}

/// The engine's name for a volume that a sandbox's containers share.
pub(super) fn volume_name(main: &Spec, name: &str) -> String {
    format!("{}-shared-{name}", main.name)
}

/// The first address of the network of a sandbox that has services. The network has the sandbox's name.
#[derive(Clone, Copy)]
pub(super) struct Subnet(pub(super) Ipv4Addr);

impl Subnet {
    /// The network's own address and its gateway's come first.
    pub(super) fn address_of(self, member: &Spec, main: &Spec) -> Ipv4Addr {
        let index =
            main.with_services().position(|it| it.name == member.name && !it.container().shares_network);
        Ipv4Addr::from_bits(self.0.to_bits() + 2 + index.unwrap_or_default() as u32)
    }

    /// Each container finds the others in its `/etc/hosts`, and so needs no name server.
    fn connect(self, body: &mut ContainerCreateBody, spec: &Spec, main: &Spec) {
        let host = body.host_config.get_or_insert_default();
        if spec.container().shares_network {
            (host.network_mode, host.extra_hosts, host.dns) =
                (Some(format!("container:{}", main.name)), None, None);
            body.hostname = None;
            return;
        }

        for member in main.with_services() {
            let entries = member.names().map(|name| format!("{name}:{}", self.address_of(member, main)));
            host.extra_hosts.get_or_insert_default().extend(entries);
        }
        if !spec.network {
            // Older engines would pass its questions on to the host's name server.
            host.dns = Some(vec![Ipv4Addr::LOCALHOST.to_string()]);
        }
        host.network_mode = Some(main.name.clone());

        let address = EndpointIpamConfig {
            ipv4_address: Some(self.address_of(spec, main).to_string()),
            ..Default::default()
        };
        let endpoint = EndpointSettings { ipam_config: Some(address), ..Default::default() };
        body.networking_config =
            Some(NetworkingConfig { endpoints_config: Some([(main.name.clone(), endpoint)].into()) });
    }
}

/// A named volume, or with no name a new one that goes with its container. It shows nothing of the image's.
pub(super) fn volume_mount(name: Option<String>, place: &str, is_read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: name,
        target: Some(place.into()),
        read_only: Some(is_read_only),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

fn configuration(
    spec: &Spec,
    image: String,
    mounts: Vec<Mount>,
    binds: Vec<String>,
    scratch: &Scratch,
) -> ContainerCreateBody {
    // Programs size themselves by this limit, so a published task sees the very one that its own harness would set.
    let memory = if spec.environment.from_image { spec.environment.memory } else { spec.kernel_memory() };
    let Container { hostname, extra_hosts, name_servers, memory_folders, .. } = spec.container();
    let gpus = DeviceRequest {
        count: Some(spec.environment.gpus.into()),
        capabilities: Some(vec![vec!["gpu".into()]]),
        ..Default::default()
    };
    let host = HostConfig {
        extra_hosts: Some(extra_hosts.iter().map(|(name, address)| format!("{name}:{address}")).collect()),
        dns: Some(name_servers),
        tmpfs: Some(memory_folders.into_iter().collect()),
        device_requests: (spec.environment.gpus > 0).then(|| vec![gpus]),
        network_mode: (!spec.network).then(|| "none".into()),
        memory: Some(memory as i64),
        memory_swap: Some(memory as i64),
        pids_limit: Some(spec.kernel_processes() as i64),
        cpu_quota: spec.environment.cpus.map(|cpus| (cpus * 100_000.0) as i64),
        cpu_shares: spec.runs_tests.then(|| 1024 * spec.cpu_weight() as i64),
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(spec.capabilities()),
        security_opt: (!spec.environment.from_image).then(|| vec!["no-new-privileges".into()]),
        mounts: Some(mounts),
        binds: Some(binds),
        init: Some(false),
        // The stream would otherwise be copied, workspace and all, into the engine's logs.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    };

    ContainerCreateBody {
        image: Some(image),
        entrypoint: Some(vec![SUPERVISOR_PATH.into()]),
        cmd: Some(spec.limit_arguments().into()),
        user: spec.environment.user.clone(),
        hostname: Some(hostname.unwrap_or("sandbox".into())),
        // The engine would otherwise run the image's own check, beside a supervisor that has started nothing.
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        labels: Some(labels(scratch)),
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

/// A container that has been started.
#[derive(Clone)]
pub(super) struct Launched {
    engine: Engine,
    name: String,
    said: Arc<StderrBuffer>,
}

#[async_trait]
impl Dialer for Launched {
    async fn dial(&self) -> io::Result<Stream> {
        let bridge = ExecConfig {
            cmd: Some(vec![SUPERVISOR_PATH.into(), "bridge".into()]),
            working_dir: Some("/".into()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let process = self.engine.create_exec(&self.name, bridge).await.map_err(io::Error::other)?;
        match self.engine.start_exec(&process.id, None).await.map_err(io::Error::other)? {
            StartExecResults::Attached { output, input } => {
                Ok(stream_of(AttachContainerResults { output, input }, Arc::default()))
            }
            StartExecResults::Detached => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Launched {
    pub(super) fn bridge_route(&self) -> BridgeRoute {
        BridgeRoute::Process(Arc::new(self.clone()))
    }

    pub(super) async fn autopsy(&self) -> SupervisorExit {
        let stopped =
            timeout(EXIT_TIMEOUT, self.engine.wait_container(&self.name, None).next()).await.is_ok();
        let inspected = self.engine.inspect_container(&self.name, None).await;
        let state = inspected.ok().and_then(|container| container.state).unwrap_or_default();

        SupervisorExit {
            status: state.exit_code.filter(|_| stopped),
            out_of_memory: state.oom_killed == Some(true),
            last_words: self.said.text(),
        }
    }
}

fn workspace_volume(container: &str) -> String {
    format!("{container}-workspace")
}

/// Removes a container, with the volumes that are its own.
pub(super) async fn remove(engine: &Engine, container: &str) -> Result<(), SandboxError> {
    let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    unless_gone(engine.remove_container(container, Some(options)).await)?;
    unless_gone(engine.remove_volume(&workspace_volume(container), None::<RemoveVolumeOptions>).await)
}

pub(super) fn unless_gone(removal: Result<(), Error>) -> Result<(), SandboxError> {
    match removal {
        // It is gone, or another reaper is removing it.
        Err(error) if has_status(&error, 404) || has_status(&error, 409) => Ok(()),
        other => other.map_err(failed("being removed")),
    }
}
