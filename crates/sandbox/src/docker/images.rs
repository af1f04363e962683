//! Pulls, builds and pushes an engine's images, waits for registries that falter, and makes room.

use std::{
    collections::{BTreeMap, HashMap},
    io::{Read, Seek},
    sync::LazyLock,
    time::Duration,
};

use bollard::{
    errors::Error,
    models::{BuildInfo, BuildInfoAux, ContainerConfig, ContainerCreateBody},
    query_parameters::{
        BuildImageOptionsBuilder, BuilderVersion, CommitContainerOptionsBuilder, CreateContainerOptions,
        CreateImageOptionsBuilder, PruneBuildOptions, PushImageOptionsBuilder, RemoveImageOptions,
        TagImageOptionsBuilder,
    },
};
use futures::{StreamExt, TryStreamExt};
use loopyard_cluster::pull_patience;
use loopyard_core::{Build, text};
use loopyard_time::{Backoff, Stopwatch, timeout};
use regex::Regex;

use super::{Docker, ImageHold, chunks_of, container, failed, has_status, settings};
use crate::{
    ImageSettings, SUPERVISOR_PATH, SandboxError, scratch::random_name, supervisor::messages::IMAGE_VARIABLE,
};

/// How long a pull may make no progress.
const PULL_SILENCE: Duration = Duration::from_secs(300);

/// The waits between tries at a registry.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// Room is short when less than both of these is free: so many bytes, and one part in so many of the disk.
const AMPLE_BYTES: u64 = 20 << 30;
const AMPLE_PARTS: u64 = 5;

/// How much of a failed build's output is shown, in bytes.
const SHOWN_BYTES: usize = 2000;

const FULL_DISK: &str = "no space left on device";

/// How BuildKit and Podman begin to say that they could not fetch a base image.
static FAILED_FETCH: LazyLock<Regex> = LazyLock::new(|| {
    let words = "failed to (resolve source|copy|fetch|authorize|do request|load metadata)|httpRead|initializing source|copying system image";
    Regex::new(words).expect("the pattern is valid")
});

/// Shows what is being done to an image among the backend's wait reasons, until it is dropped.
struct Progress<'a> {
    docker: &'a Docker,
    id: String,
    since: Stopwatch,
    backoff: Backoff,
    has_made_room: bool,
}

impl<'a> Progress<'a> {
    fn new(docker: &'a Docker) -> Self {
        let backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
        Self { docker, id: random_name(), since: Stopwatch::start(), backoff, has_made_room: false }
    }

    fn show(&self, words: String) {
        self.docker.progress.lock().insert(self.id.clone(), words);
    }

    /// Waits, if what kept an image from being fetched is worth another try.
    async fn wait_to_retry(&mut self, image: &str, reason: &str) -> bool {
        if reason.contains(FULL_DISK) {
            return !std::mem::replace(&mut self.has_made_room, true) && self.docker.make_all_room().await;
        }
        if pull_patience(reason).is_none_or(|patience| self.since.elapsed() > patience) {
            return false;
        }
        tracing::debug!("cannot fetch {image}, and will try again: {reason}");
        self.show(format!("the registry of the image {image} is busy or away, and is being tried again"));
        self.backoff.wait().await;
        true
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.docker.progress.lock().remove(&self.id);
    }
}

fn reason(error: Error) -> String {
    match error {
        Error::DockerStreamError { error } | Error::DockerResponseServerError { message: error, .. } => error,
        other => text::causes(&other),
    }
}

impl Docker {
    /// The id of an image, which is pulled if the engine lacks it.
    pub(super) async fn image(&self, name: &str) -> Result<String, SandboxError> {
        let found = match self.engine.inspect_image(name).await {
            Err(error) if has_status(&error, 404) => {
                Box::pin(self.pull(name)).await?;
                self.engine.inspect_image(name).await
            }
            other => other,
        };
        Ok(found.map_err(failed("finding its image"))?.id.unwrap_or_else(|| name.to_owned()))
    }

    async fn pull(&self, name: &str) -> Result<(), SandboxError> {
        let _hold = self.own_images.hold(name);
        self.make_room().await;

        let (mut progress, mut platform) = (Progress::new(self), None);
        while let Err(reason) = self.try_to_pull(name, platform, &progress).await {
            // Most published tasks have images only for amd64, which Docker Desktop can emulate.
            if reason.contains("no matching manifest") && platform.replace("linux/amd64").is_none() {
                continue;
            }
            if progress.wait_to_retry(name, &reason).await {
                continue;
            }
            return Err(match pull_patience(&reason) {
                None => SandboxError::Unavailable(format!(
                    "the image {name} cannot be pulled: {reason}. Check its name, and `docker login` if it is private"
                )),
                Some(_) => SandboxError::lost("pulling its image", format!("{name}: {reason}")),
            });
        }
        self.own_images.add(name);
        Ok(())
    }

    async fn try_to_pull(
        &self,
        name: &str,
        platform: Option<&str>,
        progress: &Progress<'_>,
    ) -> Result<(), String> {
        // With no tag, the engine would pull every tag.
        let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let options =
            CreateImageOptionsBuilder::new().from_image(name).tag(if has_tag { "" } else { "latest" });
        let options = options.platform(platform.unwrap_or_default()).build();

        let mut steps =
            self.engine.create_image(Some(options), None, settings::credentials_for_image(name).await);
        let mut layers = BTreeMap::new();
        while let Some(step) = timeout(PULL_SILENCE, steps.next()).await.ok_or("it stalled")? {
            let step = step.map_err(reason)?;
            if let (Some("Downloading"), Some(layer), Some(detail)) =
                (step.status.as_deref(), step.id, step.progress_detail)
            {
                layers.insert(layer, detail.current.unwrap_or(0).max(0) as u64);
            }
            // Each new wording is printed, so the figure moves in steps that double.
            match layers.values().sum::<u64>() >> 20 {
                0..64 => progress.show(format!("the image {name} is being pulled")),
                mib => progress.show(format!(
                    "the image {name} is being pulled, and {} have come",
                    text::size(1 << (mib.ilog2() + 20))
                )),
            }
        }
        Ok(())
    }

    /// Builds an image from its context, an archive.
    pub(crate) async fn build(
        &self,
        build: &Build,
        context: std::fs::File,
        proxy: HashMap<String, String>,
    ) -> Result<(), SandboxError> {
        const PHASE: &str = "building its image";
        let name = build.image(None);
        self.make_room().await;

        let mut progress = Progress::new(self);
        loop {
            progress.show(format!("the image {name} is being built"));
            let mut log = String::new();
            let cause =
                match timeout(build.timeout, self.try_to_build(build, &context, &proxy, &mut log)).await {
                    Some(Ok(())) => break,
                    Some(Err(error)) => reason(error),
                    None => format!("it took longer than the task's {:?}", build.timeout),
                };
            let may_pass = FAILED_FETCH.is_match(&cause) || cause.contains(FULL_DISK);
            if !may_pass || !progress.wait_to_retry(&name, &cause).await {
                // A mirror's hiccup in a step looks like any other failure, so it is worth another attempt.
                return Err(SandboxError::lost(PHASE, format!("{cause}\n{}", log.trim()).trim_end()));
            }
        }
        self.own_images.add(&name);
        Ok(())
    }

    async fn try_to_build(
        &self,
        build: &Build,
        context: &std::fs::File,
        proxy: &HashMap<String, String>,
        log: &mut String,
    ) -> Result<(), Error> {
        let mut context = context.try_clone()?;
        let dockerfile = build.dockerfile.as_deref().unwrap_or("Dockerfile");
        let credentials = settings::credentials_for_build(&text_in(&mut context, dockerfile)?).await;
        let arguments: HashMap<_, _> = proxy.clone().into_iter().chain(build.arguments.clone()).collect();
        let mut options = BuildImageOptionsBuilder::new().t(&build.image(None)).rm(true).forcerm(true);
        options = options
            .dockerfile(dockerfile)
            .target(build.target.as_deref().unwrap_or_default())
            .buildargs(&arguments);
        // Podman's one builder reads all that BuildKit does.
        if !self.is_podman {
            options = options.version(BuilderVersion::BuilderBuildKit).session(&random_name());
        }
        let engine = self.patient_engine();
        let mut steps = engine.build_image(
            options.build(),
            Some(credentials),
            Some(bollard::body_try_stream(chunks_of(context.into()))),
        );
        while let Some(step) = steps.try_next().await? {
            log.push_str(&output_of(step));
            log.drain(..log.floor_char_boundary(log.len().saturating_sub(SHOWN_BYTES)));
        }
        Ok(())
    }

    /// How an image that the engine has starts.
    pub(super) async fn settings_of(&self, image: &str) -> Result<ImageSettings, SandboxError> {
        let found = self.engine.inspect_image(image).await.map_err(failed("finding its image"))?;
        Ok(ImageSettings::of(found.config.unwrap_or_default()))
    }

    /// Makes a copy of an image that says in a variable how it starts, and gives its id.
    pub(crate) async fn describe_in_copy(&self, image: &str) -> Result<String, SandboxError> {
        const PHASE: &str = "copying its image";
        let image = self.image(image).await?;
        let variable = format!("{IMAGE_VARIABLE}={}", self.settings_of(&image).await?.encode());
        let body = ContainerCreateBody {
            image: Some(image),
            env: Some(vec![variable]),
            entrypoint: Some(vec![SUPERVISOR_PATH.into()]),
            ..Default::default()
        };

        let made = self
            .engine
            .create_container(None::<CreateContainerOptions>, body)
            .await
            .map_err(failed(PHASE))?;
        let options = CommitContainerOptionsBuilder::new().container(&made.id).build();
        let copy = self.patient_engine().commit_container(options, ContainerConfig::default()).await;
        container::remove(&self.engine, &made.id).await?;
        Ok(copy.map_err(failed(PHASE))?.id)
    }

    /// Pushes an image under another name.
    pub(crate) async fn push(&self, image: &str, name: &str) -> Result<(), SandboxError> {
        let cannot = |cause: String| SandboxError::Unavailable(format!("cannot push {name}: {cause}"));
        let (engine, (repository, tag)) = (self.patient_engine(), name.rsplit_once(':').unwrap_or_default());
        let renamed = TagImageOptionsBuilder::new().repo(repository).tag(tag).build();
        engine.tag_image(image, Some(renamed)).await.map_err(|error| cannot(reason(error)))?;

        let mut progress = Progress::new(self);
        loop {
            let options = PushImageOptionsBuilder::new().tag(tag).build();
            let steps =
                engine.push_image(repository, Some(options), settings::credentials_for_image(name).await);
            let Err(cause) = steps.try_for_each(|_| async { Ok(()) }).await.map_err(reason) else {
                return Ok(());
            };
            if !progress.wait_to_retry(name, &cause).await {
                return Err(cannot(cause));
            }
        }
    }

    /// Removes images of Loopyard's own that no job holds, for as long as the engine's disk is short of room.
    pub(super) async fn make_room(&self) {
        let usage = *self.last_usage.lock();
        let ample = AMPLE_BYTES.min(usage.disk_size / AMPLE_PARTS);
        let freed = self
            .remove_images(self.own_images.replaceable(), ample.saturating_sub(usage.least_free_disk))
            .await;
        self.last_usage.lock().least_free_disk = usage.least_free_disk.saturating_add(freed);
    }

    /// Removes them all, and the builder's cache, since the disk is full. It tells whether that freed anything.
    async fn make_all_room(&self) -> bool {
        self.remove_images(self.own_images.unused(), u64::MAX).await + self.prune_build_cache().await > 0
    }

    async fn prune_build_cache(&self) -> u64 {
        let pruned = self.patient_engine().prune_build(None::<PruneBuildOptions>).await;
        pruned.ok().and_then(|pruned| pruned.space_reclaimed).map_or(0, |bytes| bytes.max(0) as u64)
    }

    async fn remove_images(
        &self,
        mut unused: impl Iterator<Item = (String, ImageHold)>,
        wanted_bytes: u64,
    ) -> u64 {
        let mut freed = 0;
        while freed < wanted_bytes
            && let Some((name, hold)) = unused.next()
        {
            let size = self.engine.inspect_image(&name).await.ok().and_then(|image| image.size).unwrap_or(0);
            match self.engine.remove_image(&name, None::<RemoveImageOptions>, None).await {
                // A container of somebody else's uses it.
                Err(error) if !has_status(&error, 404) => {
                    tracing::debug!("cannot remove the image {name}: {error}")
                }
                _ => {
                    tracing::info!("removed the image {name}, since the engine's disk is short of room");
                    // The builder's cache holds on to the layers of an image that it made.
                    let is_cached = name.starts_with(Build::REPOSITORY) && !self.is_podman;
                    freed += if is_cached { self.prune_build_cache().await } else { size.max(0) as u64 };
                    hold.disown().unwrap_or_default();
                }
            }
        }
        freed
    }
}

/// One file of a context, which is then back at its start.
fn text_in(context: &mut std::fs::File, path: &str) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    context.rewind()?;
    for entry in tar::Archive::new(&mut *context).entries_with_seek()? {
        let mut entry = entry?;
        if entry.path_bytes().as_ref() == path.as_bytes() {
            entry.read_to_end(&mut bytes)?;
        }
    }
    context.rewind()?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What a build's steps have printed.
fn output_of(step: BuildInfo) -> String {
    match step.aux {
        Some(BuildInfoAux::BuildKit(status)) => {
            status.logs.iter().map(|log| String::from_utf8_lossy(&log.msg)).collect()
        }
        _ => step.stream.unwrap_or_default(),
    }
}
