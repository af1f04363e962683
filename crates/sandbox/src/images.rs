//! Images: building, loading and pushing them, and what they start with.

use std::{
    io::{Seek, Write},
    path::Path,
    time::Duration,
};

use bollard::{
    Docker as Engine,
    auth::DockerCredentials,
    errors::Error,
    query_parameters::{
        BuildImageOptionsBuilder, ImportImageOptions, PushImageOptionsBuilder, TagImageOptionsBuilder,
    },
};
use docker_credential::DockerCredential;
use futures::{StreamExt, TryStreamExt};
use loopyard_core::{Build, Environment, text};
use loopyard_store::Blobs;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::{
    Purpose, SandboxError, Sandboxes,
    backend::image_of,
    docker::{Docker, failed, has_status},
};

/// How much of a failed build's output is shown, in bytes.
const SHOWN_BYTES: usize = 2000;

/// The engine answers only once it has the whole archive, which may be many gigabytes.
const TIMEOUT: Duration = Duration::from_secs(3600);

/// How much of the archive is sent at once, in bytes.
const CHUNK_BYTES: usize = 1 << 20;

/// Loads what `docker save` wrote, gzipped or not, and names its image `saved_as` also `repository:tag`.
pub async fn load_image(
    archive: &Path,
    saved_as: &str,
    repository: &str,
    tag: &str,
) -> Result<(), SandboxError> {
    let engine = Docker::connect(None).await?.engine.with_timeout(TIMEOUT);
    let cannot = |error: &(dyn std::error::Error + 'static)| SandboxError::Unavailable(text::causes(error));

    let file = tokio::fs::File::open(archive).await.map_err(|error| cannot(&error))?;
    let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES);
    let loading = engine.import_image_stream(ImportImageOptions::default(), chunks, None);
    loading.try_collect::<Vec<_>>().await.map_err(|error| cannot(&error))?;

    let name = TagImageOptionsBuilder::new().repo(repository).tag(tag).build();
    engine.tag_image(saved_as, Some(name)).await.map_err(|error| cannot(&error))
}

/// What an image starts with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageFacts {
    /// Its working directory.
    pub workdir: String,
    /// Its user.
    pub user: String,
    /// Its `ENTRYPOINT`.
    pub entry_point: Vec<String>,
}

impl Sandboxes {
    fn engine(&self) -> Result<Engine, SandboxError> {
        let lacking = "its image must be built, which takes Docker. For Kubernetes, run \
                       `loopyard task build --push REGISTRY`, and set `registry` in the sweep file";
        Ok(self
            .backend
            .engine()
            .ok_or(SandboxError::Unavailable(lacking.into()))?
            .clone()
            .with_timeout(TIMEOUT))
    }

    /// Starts an environment's image, to see what it starts with.
    pub async fn describe(&self, environment: &Environment) -> Result<ImageFacts, SandboxError> {
        let untouched = Environment { user: None, ..environment.clone() };
        let (workdir, user) = self.open(&untouched, Purpose::Describe).await?.describe().await?;

        let Some(engine) = self.backend.engine() else {
            return Ok(ImageFacts { workdir, user, entry_point: environment.entry_point.clone() });
        };
        let image =
            engine.inspect_image(image_of(environment)?).await.map_err(failed("finding its image"))?;
        Ok(ImageFacts {
            workdir,
            user,
            entry_point: image.config.and_then(|it| it.entrypoint).unwrap_or_default(),
        })
    }

    /// Whether the engine has the image that a build would make.
    pub async fn has_built(&self, build: &Build) -> Result<bool, SandboxError> {
        match self.engine()?.inspect_image(&build.image(None)).await {
            Err(error) if has_status(&error, 404) => Ok(false),
            found => found.map(|_| true).map_err(failed("finding its image")),
        }
    }

    /// Builds an image from its context, with the engine's classic builder.
    pub async fn build(&self, build: &Build, blobs: &Blobs) -> Result<(), SandboxError> {
        const PHASE: &str = "building its image";
        let (engine, name) = (self.engine()?, build.image(None));
        let archive = ReaderStream::with_capacity(self.context_of(build, blobs).await?, CHUNK_BYTES);
        let options = BuildImageOptionsBuilder::new().t(&name).rm(true).forcerm(true).build();

        let mut log = String::new();
        let building = async {
            let mut steps = engine.build_image(options, None, Some(bollard::body_try_stream(archive)));
            while let Some(step) = steps.try_next().await? {
                // The engine paints a command's standard error red.
                log.push_str(&step.stream.unwrap_or_default().replace("\x1b[91m", "").replace("\x1b[0m", ""));
                log.drain(..log.floor_char_boundary(log.len().saturating_sub(SHOWN_BYTES)));
            }
            Ok::<_, Error>(())
        };
        let cause = match timeout(build.timeout, building).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(Error::DockerStreamError { error })) => error,
            Ok(Err(error)) => text::causes(&error),
            Err(_) => format!("it took longer than the task's {:?}", build.timeout),
        };
        let remedy = match cause.contains("BuildKit") || cause.contains("parse error") {
            true => format!(
                "\nIf it needs BuildKit, run this in the Dockerfile's folder: docker build --tag {name} ."
            ),
            false => String::new(),
        };
        // A mirror's hiccup looks like any other failure, so it is worth another attempt.
        Err(SandboxError::lost(PHASE, format!("{cause}\n{}{remedy}", log.trim())))
    }

    /// A build's context as an archive, in a file that has no name.
    async fn context_of(&self, build: &Build, blobs: &Blobs) -> Result<tokio::fs::File, SandboxError> {
        let folder = self.scratch_folder();
        let mut file = tempfile::tempfile_in(&folder).map_err(SandboxError::at(&folder))?;
        let context = blobs.open_layer(build.context.blob).await?;

        // The image is named by the hash, so one task could otherwise have its own image stand in for another's.
        if blobs.archive(&context, |bytes| file.write_all(bytes)).await? != build.context.hash {
            return Err(SandboxError::Unavailable("the files of its image do not match their hash".into()));
        }
        file.rewind().map_err(SandboxError::at(&folder))?;
        Ok(file.into())
    }

    /// Pushes a built image to a registry, with the credentials that `docker login` has stored.
    pub async fn push(&self, build: &Build, registry: &str) -> Result<(), SandboxError> {
        let (engine, name) = (self.engine()?, build.image(Some(registry)));
        let cannot = |error: Error| {
            let cause =
                if let Error::DockerStreamError { error } = error { error } else { text::causes(&error) };
            SandboxError::Unavailable(format!("cannot push {name}: {cause}"))
        };
        let (repository, tag) = name.rsplit_once(':').unwrap_or_default();
        let renamed = TagImageOptionsBuilder::new().repo(repository).tag(tag).build();
        engine.tag_image(&build.image(None), Some(renamed)).await.map_err(cannot)?;

        let options = PushImageOptionsBuilder::new().tag(tag).build();
        let mut steps = engine.push_image(repository, Some(options), credentials(registry));
        while let Some(step) = steps.next().await {
            step.map_err(cannot)?;
        }
        Ok(())
    }
}

/// With none stored, the registry is tried without any, and says if it wants some.
fn credentials(registry: &str) -> Option<DockerCredentials> {
    let server = registry.split('/').next()?;
    let known = DockerCredentials { serveraddress: Some(server.into()), ..Default::default() };
    Some(match docker_credential::get_credential(server).ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..known },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..known }
        }
    })
}
