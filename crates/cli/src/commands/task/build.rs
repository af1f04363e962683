//! `loopyard task build`.

use std::path::PathBuf;

use clap::Args;
use loopyard_core::{Build, SandboxKind, text};
use loopyard_formats::Loader;
use loopyard_report::{Document, Grid};
use serde::Serialize;

use crate::{
    args::Place,
    commands::task::{loading::load_all, sandbox::with_runtime},
    exit::Exit,
    terminal::{Form, say},
};

#[derive(Args)]
pub(crate) struct BuildImages {
    /// Task folders, or folders that contain task folders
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
                for build in task.environments().filter_map(|environment| environment.build) {
                    let image = build.image(registry);
                    if images.iter().any(|built| (&built.task, &built.image) == (&task.id, &image)) {
                        continue;
                    }
                    say(format!("Preparing {image}, for {}.", task.id));

                    let mut done = runtime.build(&build).await;
                    if let (Ok(_), Some(registry)) = (&done, registry) {
                        done = runtime.sandboxes.push(&build, registry).await.map_err(Into::into).and(done);
                    }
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
