//! `loopyard run`.

use clap::Args;
use loopyard_plan::Sweep;

use super::sweep_file::{Purpose, SweepFile};
use crate::{args::Place, exit::Exit, home::Home, launch::Launch, terminal::Form};

const AFTER_HELP: &str = "\
Flags narrow or override the file. To try a model on a few of its tasks:
  loopyard run sweep.toml --model anthropic/claude-haiku-5-5 --task 'parse-*' --repeats 1 --budget-usd 5

A published set needs no file:
  loopyard run --dataset terminal-bench@2.0 --model anthropic/claude-haiku-5-5";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Run {
    #[command(flatten)]
    sweep: SweepFile,
    /// Only submit the sweep, and print its id
    #[arg(long)]
    detach: bool,
    /// Start a new sweep, even if an unfinished one has the same name and trials
    #[arg(long)]
    new: bool,
    #[command(flatten)]
    form: Form,
}

impl Run {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        // Reading many tasks takes a while, so this is not left until the sweep is submitted.
        let home = Home::open(place)?;
        if place.server.is_none() && home.lock().await?.is_none() {
            return Err(home.in_use().into());
        }
        let loader = home.loader()?;
        let Sweep { plan, controls, catalog, folders, .. } =
            self.sweep.read(Purpose::Run, place, &home, &loader).await?;

        let launch =
            Launch { plan, controls, catalog, blobs: loader.blobs, private: folders, resume: !self.new };
        launch.run(place, self.detach, self.form).await
    }
}
