//! One sandbox's container, from its making to its removal.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bollard::{
    Docker as Engine,
    container::LogOutput,
    errors::Error,
    models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions},
    query_parameters::{
        AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder,
        RemoveVolumeOptions, UploadToContainerOptionsBuilder,
    },
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::{Docker, chunks_of, failed, has_status, labels};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::{Archive, Item},
    backend::{Link, SandboxHandle, Spec, Started, StderrBuffer, Stream, SupervisorExit, image_of},
    scratch::Scratch,
};

/// How long a container whose stream has ended gets to stop.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

impl Docker {
    /// Makes a sandbox's container, and starts it. On an error the caller removes it.
    pub(super) async fn launch(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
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
        let body = configuration(spec, image.clone(), mounts, binds, scratch);
        self.create(&spec.name, body, files, "/").await?;

        let started = self.attach_and_start(&spec.name).await.map_err(failed("starting"))?;
        if spec.network {
            self.restrict_network(spec, image, scratch).await?;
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

    async fn attach_and_start(&self, name: &str) -> Result<Started, Error> {
        let attach = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true);
        let streams = self.engine.attach_container(name, Some(attach.build())).await?;
        self.engine.start_container(name, None).await?;

        let container =
            Container { engine: self.engine.clone(), name: name.to_owned(), said: Arc::default() };
        let said = Arc::clone(&container.said);
        let output = streams.output.map_err(io::Error::other).map_ok(move |piece| match piece {
            LogOutput::StdErr { message } => {
                said.push(&message);
                Bytes::new()
            }
            other => other.into_bytes(),
        });
        let stream = Stream { output: Box::pin(StreamReader::new(output)), input: streams.input };
        Ok(Started { link: Link::Stream(stream), enclosure: Box::new(container) })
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
    let host = HostConfig {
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
        hostname: Some("sandbox".into()),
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

struct Container {
    engine: Engine,
    name: String,
    said: Arc<StderrBuffer>,
}

#[async_trait]
impl SandboxHandle for Container {
    async fn autopsy(&mut self) -> SupervisorExit {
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

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        remove(&self.engine, &self.name).await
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

fn unless_gone(removal: Result<(), Error>) -> Result<(), SandboxError> {
    match removal {
        // It is gone, or another reaper is removing it.
        Err(error) if has_status(&error, 404) || has_status(&error, 409) => Ok(()),
        other => other.map_err(failed("being removed")),
    }
}
