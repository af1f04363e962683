//! `loopyard list`.

use clap::Args;
use jiff::tz::TimeZone;
use loopyard_core::SweepStatus;
use loopyard_report::{Document, Grid};

use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form};

#[derive(Args)]
pub(crate) struct List {
    #[command(flatten)]
    form: Form,
}

impl List {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let sweeps = Connection::to_read(place).await?.client.list().await?;
        self.form.print(&sweeps, || document(&sweeps))?;
        Ok(Exit::Done)
    }
}

pub(crate) fn document(sweeps: &[SweepStatus]) -> Document {
    let mut grid =
        Grid::new(["Sweep", "Name", "Phase", ">Graded", ">Successes", ">Billed", "Started", "Labels"]);
    for sweep in sweeps {
        let labels: Vec<_> = sweep.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        grid.row([
            sweep.id.to_string(),
            sweep.name.clone(),
            sweep.phase.to_string(),
            format!("{}/{}", sweep.graded, sweep.trials - sweep.dropped),
            sweep.successes.to_string(),
            sweep.spending(),
            sweep.started_at.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string(),
            labels.join(" "),
        ]);
    }

    let mut document = Document::default();
    if sweeps.is_empty() {
        document.paragraph(
            "There are no sweeps here. `loopyard init` writes one to start from. \
             Those run with --redis or --server are listed with it.",
        );
    } else {
        document.grid(grid);
    }
    document
}
