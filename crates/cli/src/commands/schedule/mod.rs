//! `loopyard schedule`.

mod add;
mod trigger;

use clap::{Args, Subcommand};
use loopyard_core::{Catalog, ScheduleStatus};
use loopyard_report::{Document, Grid, Trend};

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{Form, say},
};

#[derive(Subcommand)]
pub(crate) enum Schedule {
    /// Run a sweep at set times and check it for regressions. Replaces any schedule with the same name
    Add(Box<add::Add>),
    /// List the schedules, or one schedule's runs
    List(List),
    /// Stop a schedule from firing. Its sweeps are kept
    Remove(Remove),
    /// Run a schedule now, and compare the result with its baseline or recent runs
    Trigger(trigger::Trigger),
}

#[derive(Args)]
pub(crate) struct List {
    /// The schedule whose runs to list
    name: Option<String>,
    /// How many runs to list
    #[arg(long, default_value_t = 14, value_name = "N", requires = "name")]
    runs: u32,
    #[command(flatten)]
    form: Form,
}

#[derive(Args)]
pub(crate) struct Remove {
    /// The schedule's name
    name: String,
}

impl Schedule {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        match self {
            Self::Add(command) => command.run(place).await,
            Self::List(command) => command.run(place).await,
            Self::Remove(command) => command.run(place).await,
            Self::Trigger(command) => command.run(place).await,
        }
    }
}

impl List {
    async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        if let Some(name) = &self.name {
            let status = connection.client.schedule(name, self.runs).await?;
            self.form.print(&status, || Trend(&status).document())?;
        } else {
            let schedules = connection.client.schedules().await?;
            self.form.print(&schedules, || document(&schedules))?;
        }
        Ok(Exit::Done)
    }
}

impl Remove {
    async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let removed = connection.client.delete_schedule(&self.name).await;
        connection.close().await;

        removed?;
        say(format!(
            "Removed the schedule {}. Its sweeps are kept, and one that is running goes on.",
            self.name
        ));
        Ok(Exit::Done)
    }
}

fn document(schedules: &[ScheduleStatus]) -> Document {
    let mut grid = Grid::new(["Schedule", "When", "Next", "Latest run", ">This month"]);
    for status in schedules {
        grid.row([
            status.schedule.name.clone(),
            status.schedule.cron.clone(),
            status.next.first().map(|slot| Trend(status).time(*slot)).unwrap_or_default(),
            status.runs.first().map(Trend::state).unwrap_or_default(),
            Trend(status).spending(),
        ]);
    }

    let mut document = Document::default();
    if schedules.is_empty() {
        document.paragraph("There are no schedules here. `loopyard schedule add` makes one.");
    } else {
        document.grid(grid);
    }
    document
}
