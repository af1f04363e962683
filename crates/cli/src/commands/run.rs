//! `loopyard run`.

use clap::Args;
use loopyard_api::Submitted;
use loopyard_core::{Controls, Plan, SweepStatus, Task, text};
use loopyard_plan::Sweep;
use loopyard_store::{Blobs, ObjectBlobs};

use super::sweep_file::SweepFile;
use crate::{
    args::Place,
    connection::Connection,
    drive::{self, Driver},
    exit::Exit,
    terminal::{self, Form, say},
};

#[derive(Args)]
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
        let trees = Blobs::new(ObjectBlobs::memory());
        let Sweep { plan, controls, catalog, folders, .. } = self.sweep.read(place, &trees).await?;
        if place.server.is_none() && !self.detach {
            drive::check_providers(&plan, &catalog).await?;
        }
        let connection = Connection::to_run(place, catalog).await?;

        if self.detach {
            let status = submit(&connection, trees, plan, controls, !self.new).await?;
            if connection.leadership.is_some() {
                say(format!("Nothing is running it. `loopyard resume {}` will.", status.id));
            }
            connection.close().await;
            terminal::print(&if self.form.json {
                serde_json::to_string_pretty(&status)? + "\n"
            } else {
                format!("{}\n", status.id)
            })?;
            return Ok(Exit::Done);
        }

        let driver = Driver::new(connection, &plan, controls.concurrency, &folders).await?;
        let started = submit(&driver.connection, trees, plan, controls, !self.new).await;
        driver.finish(started, self.form).await
    }
}

async fn submit(
    connection: &Connection,
    trees: Blobs,
    plan: Plan,
    controls: Controls,
    resume: bool,
) -> anyhow::Result<SweepStatus> {
    connection.client.require_storing().await?;
    trees.copy_to(&connection.blobs, &plan.tasks.iter().flat_map(Task::trees).collect::<Vec<_>>()).await?;

    let request = format!("{:032x}", rand::random::<u128>());
    let Submitted { sweep, resumed, notes } =
        connection.client.submit(request, plan, controls, resume).await?;
    notes.iter().for_each(say);

    let (name, id, trials) = (&sweep.name, sweep.id, text::count(sweep.trials, "trial"));
    say(match resumed {
        true => format!("Resuming {name} ({id}), with {} of {trials} done.", sweep.graded + sweep.ungraded),
        false => format!("Submitted {name} ({id}), with {trials}."),
    });
    Ok(sweep)
}
