//! `loopyard task`, and what its commands share.

mod build;
mod check;
mod import;
mod mine;
mod mine_git;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use loopyard_core::{InputError, SandboxKind};
use loopyard_formats::Loader;
use loopyard_tasks::TaskRuntime;

use self::{build::BuildImages, check::Check, import::Import, mine::Mine};
use crate::{args::Place, exit::Exit, home::Home, signals, terminal::Form};

#[derive(Subcommand)]
pub(crate) enum Task {
    /// Prove that each stage's solution passes, every time, and that doing nothing fails
    Check(Check),
    /// Build the images of Harbor tasks with Docker, and perhaps push them for a cluster
    Build(BuildImages),
    /// Make a task from a project's history
    #[command(subcommand)]
    Mine(Mine),
    /// Convert another benchmark's problems into tasks
    #[command(subcommand)]
    Import(Import),
}

/// Where the tests are run, and how the findings are printed.
#[derive(Args)]
struct SandboxFlags {
    /// auto, local, docker or kubernetes
    #[arg(long, default_value = "auto", value_name = "KIND")]
    sandbox: SandboxKind,
    #[command(flatten)]
    form: Form,
}

impl Task {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        match self {
            Self::Check(check) => check.run(place).await,
            Self::Build(build) => build.run(place).await,
            Self::Import(import) => import.run().await,
            Self::Mine(mine) => mine.run(place).await,
        }
    }
}

/// Does some work in a runtime, and leaves no sandbox behind even on Ctrl-C.
async fn with_runtime<T>(
    sandbox: SandboxKind,
    place: &Place,
    work: impl AsyncFnOnce(&TaskRuntime) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let home = Home::open(place)?;
    let runtime = home.runtime(&home.sandbox_options(sandbox, &[])?, home.blobs()?).await?;
    let done = signals::stop_token()?.run_until_cancelled(work(&runtime)).await;
    runtime.close().await;
    done.unwrap_or_else(|| Err(anyhow::anyhow!("interrupted")))
}

/// Reads tasks from their own folders, or from folders of them.
async fn load_all(folders: &[PathBuf], loader: &Loader) -> Result<Vec<loopyard_core::Task>, InputError> {
    let mut tasks = Vec::new();
    for folder in folders.iter().flat_map(tasks_in) {
        tasks.push(loopyard_formats::load(&folder, loader).await?);
    }
    Ok(tasks)
}

/// A task's own folder, or else the tasks that a folder holds.
fn tasks_in(folder: &PathBuf) -> Vec<PathBuf> {
    let is_task = |folder: &PathBuf| folder.join("task.toml").exists();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut inside: Vec<_> = entries.map(|entry| entry.path()).filter(is_task).collect();
    inside.sort();
    if is_task(folder) || inside.is_empty() { vec![folder.clone()] } else { inside }
}
