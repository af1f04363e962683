//! `loopyard task build`.

use std::path::PathBuf;

use clap::Args;
use loopyard_core::{Build, Environment, Fault, SandboxKind, Service, Task, text};
use loopyard_formats::Loader;
use loopyard_report::{Document, Grid};
use loopyard_tasks::TaskRuntime;
use serde::Serialize;

use crate::{
    args::Place,
    commands::task::{loading::load_all, sandbox::with_runtime},
    exit::Exit,
    terminal::{Form, say},
};

#[derive(Args)]
pub(crate) struct BuildImages {
    /// Task folders, folders that contain them, or published sets as NAME@VERSION
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Also push the images to this registry (HOST/PATH), using the credentials from `docker login`
    #[arg(long, value_name = "REGISTRY", value_parser = Build::check_registry)]
    push: Option<String>,
    #[command(flatten)]
    form: Form,
}

#[derive(Serialize)]
struct Built {
    task: String,
    image: String,
    /// Whether the engine had it already.
    cached: bool,
    /// Why it was not built or pushed.
    error: Option<String>,
}

impl BuildImages {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let registry = self.push.as_deref();
        let images = with_runtime(SandboxKind::Docker, place, async |runtime| {
            let mut images = Vec::<Built>::new();
            for task in load_all(&self.folders, &Loader::of(runtime)).await? {
                for (environment, is_service) in containers_of(&task) {
                    let Some(image) = name_of(environment, is_service, registry) else { continue };
                    if images.iter().any(|built| (&built.task, &built.image) == (&task.id, &image)) {
                        continue;
                    }
                    say(format!("Preparing {image}, for {}.", task.id));

                    let done = prepare(runtime, environment, is_service, registry).await;
                    let (cached, error) = (done == Ok(false), done.err().map(|fault| fault.reason));
                    images.push(Built { task: task.id.clone(), image, cached, error });
                }
            }
            Ok(images)
        });
        let images = images.await?;

        self.form.print(&images, || document(&images, registry))?;
        match images.iter().filter(|built| built.error.is_some()).count() {
            0 => Ok(Exit::Done),
            failed => Err(anyhow::anyhow!("{} could not be prepared", text::count(failed, "image"))),
        }
    }
}

/// Each of a task's containers, and whether it is a service.
fn containers_of(task: &Task) -> impl Iterator<Item = (&Environment, bool)> {
    let services: Vec<_> =
        task.environments().flat_map(|it| &it.services).map(|it| &it.environment).collect();
    task.environments().map(move |it| (it, services.iter().any(|service| std::ptr::eq(*service, it))))
}

/// The image that is made for a container, if any is. A pod needs a copy of even a service's ready image.
fn name_of(environment: &Environment, is_service: bool, registry: Option<&str>) -> Option<String> {
    match registry.filter(|_| is_service) {
        Some(registry) => Some(Service::pushed_image(environment.image.as_ref()?, registry)),
        None => Some(environment.build.as_ref()?.image(registry)),
    }
}

/// Builds and pushes it, and tells whether it had to be built.
async fn prepare(
    runtime: &TaskRuntime,
    environment: &Environment,
    is_service: bool,
    registry: Option<&str>,
) -> Result<bool, Fault> {
    let is_new = match &environment.build {
        Some(build) => runtime.build(build).await?,
        None => false,
    };
    match (registry, &environment.image, &environment.build) {
        (Some(registry), Some(image), _) if is_service => {
            runtime.sandboxes.push_service(image, registry).await?
        }
        (Some(registry), _, Some(build)) => runtime.sandboxes.push(build, registry).await?,
        _ => {}
    }
    Ok(is_new)
}

fn document(images: &[Built], registry: Option<&str>) -> Document {
    let mut document = Document::default();
    if images.is_empty() {
        document.paragraph("These tasks name ready images, so there is nothing to build.");
        return document;
    }

    let mut grid = Grid::new(["Task", "Image", "State"]);
    for Built { task, image, cached, error } in images {
        let state = match (error, registry) {
            (Some(_), _) => "FAILED",
            (None, Some(_)) => "pushed",
            (None, None) => {
                if *cached {
                    "already built"
                } else {
                    "built"
                }
            }
        };
        grid.row([task.clone(), image.clone(), state.into()]);
    }
    document.grid(grid);

    for Built { task, error, .. } in images {
        error.iter().for_each(|error| _ = document.verbatim(format!("{task}: {error}")));
    }
    if let Some(registry) = registry.filter(|_| images.iter().any(|built| built.error.is_none())) {
        document.paragraph(format!(
            "Add `registry = \"{registry}\"` to the sweep file, and its workers pull these."
        ));
    }
    document
}
