//! Images: building, loading and pushing them, and what they start with.

use std::{io::Write, path::Path};

use bollard::query_parameters::{ImportImageOptions, TagImageOptionsBuilder};
use futures::TryStreamExt;
use loopyard_core::{Build, Environment, Service, text};
use loopyard_store::Blobs;

use crate::{
    Purpose, SandboxError, Sandboxes,
    backend::image_of,
    docker::{self, Docker, failed, has_status},
};

/// Loads what `docker save` wrote, gzipped or not, and names its image `saved_as` also `repository:tag`.
pub async fn load_image(
    archive: &Path,
    saved_as: &str,
    repository: &str,
    tag: &str,
) -> Result<(), SandboxError> {
    let engine = docker::connect(None).await?.with_timeout(docker::UPLOAD_TIMEOUT);
    let cannot = |error: &(dyn std::error::Error + 'static)| SandboxError::Unavailable(text::causes(error));

    let file = tokio::fs::File::open(archive).await.map_err(|error| cannot(&error))?;
    let chunks = docker::chunks_of(file);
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
    fn builder(&self) -> Result<&Docker, SandboxError> {
        let lacking = "its image must be built, which takes Docker. For Kubernetes, run \
                       `loopyard task build --push REGISTRY`, and set `registry` in the sweep file";
        self.docker.as_deref().ok_or(SandboxError::Unavailable(lacking.into()))
    }

    /// Starts an environment's image, to see what it starts with.
    pub async fn describe(&self, environment: &Environment) -> Result<ImageFacts, SandboxError> {
        let untouched = Environment { user: None, ..environment.bare() };
        let (workdir, user) = self.open(&untouched, Purpose::Describe).await?.describe().await?;

        let Some(Docker { engine, .. }) = self.docker.as_deref() else {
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

    /// Whether this worker's engine has a [saved container](crate::Sandbox::save).
    pub async fn has_saved(&self, image: &str) -> Result<bool, SandboxError> {
        Ok(self.docker.is_some() && self.has_image(image).await?)
    }

    /// Whether the engine has the image that a build would make.
    pub async fn has_built(&self, build: &Build) -> Result<bool, SandboxError> {
        self.has_image(&build.image(None)).await
    }

    async fn has_image(&self, image: &str) -> Result<bool, SandboxError> {
        match self.builder()?.engine.inspect_image(image).await {
            Err(error) if has_status(&error, 404) => Ok(false),
            found => found.map(|_| true).map_err(failed("finding its image")),
        }
    }

    /// Builds an image from its context.
    pub async fn build(&self, build: &Build, blobs: &Blobs) -> Result<(), SandboxError> {
        let (docker, folder) = (self.builder()?, self.scratch_folder());
        let mut file = tempfile::tempfile_in(&folder).map_err(SandboxError::at(&folder))?;
        let context = blobs.open_layer(build.context.blob).await?;

        // The image is named by the hash, so one task could otherwise have its own image stand in for another's.
        if blobs.archive(&context, |bytes| file.write_all(bytes)).await? != build.context.hash {
            return Err(SandboxError::Unavailable("the files of its image do not match their hash".into()));
        }
        docker.build(build, file, self.host.proxy().env.into_iter().collect()).await
    }

    /// Pushes a copy of a service's image that tells a pod how it starts.
    pub async fn push_service(&self, image: &str, registry: &str) -> Result<(), SandboxError> {
        let docker = self.builder()?;
        docker.push(&docker.describe_in_copy(image).await?, &Service::pushed_image(image, registry)).await
    }

    /// Pushes a built image to a registry, with the credentials that `docker login` has stored.
    pub async fn push(&self, build: &Build, registry: &str) -> Result<(), SandboxError> {
        self.builder()?.push(&build.image(None), &build.image(Some(registry))).await
    }
}
