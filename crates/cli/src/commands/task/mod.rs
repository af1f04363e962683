//! `loopyard task`, and what its commands share.

mod build;
mod check;
mod import;
mod loading;
mod mine;
mod mine_git;
mod sandbox;

use clap::Subcommand;

use self::{build::BuildImages, check::Check, import::Import, mine::Mine};
use crate::{args::Place, exit::Exit};

#[derive(Subcommand)]
pub(crate) enum Task {
    /// Check that each stage's tests always pass with its solution, and fail on the unchanged code
    Check(Check),
    /// Build the images of Harbor tasks with Docker, and optionally push them to a registry
    Build(BuildImages),
    /// Make a task from a project's history
    #[command(subcommand)]
    Mine(Mine),
    /// Convert another benchmark's problems into tasks
    #[command(subcommand)]
    Import(Import),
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
