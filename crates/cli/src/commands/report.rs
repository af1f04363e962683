//! `loopyard report`.

use std::{fs, path::Path};

use clap::{Args, ValueEnum};
use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Source, SweepStatus};

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form},
};

const FILE_ENDINGS: [&str; 4] = ["csv", "tsv", "jsonl", "json"];

#[derive(Args)]
pub(crate) struct Report {
    /// A sweep, or a results file of JSON Lines or CSV
    #[arg(value_name = "SWEEP|FILE")]
    subject: String,
    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Md,
    Json,
}

impl Report {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let path = Path::new(&self.subject);
        let is_file = (path.exists() && !path.is_dir())
            || FILE_ENDINGS.iter().any(|ending| path.extension() == Some(ending.as_ref()));

        let report = if is_file {
            let rows = loopyard_report::read_rows(&Source::new(path, fs::read(path))?)?;
            loopyard_report::look_alikes(&rows).iter().for_each(|warning| tracing::warn!("{warning}"));
            loopyard_report::Report::new(self.subject, None, &rows)
        } else {
            let connection = Connection::to_read(place).await?;
            of_sweep(&connection.client, &connection.client.sweep(&self.subject).await?).await?
        };

        match self.format {
            Format::Md => terminal::print(&report.document().to_markdown())?,
            format => Form { json: self.form.json || format == Format::Json }
                .print(&report, || report.document())?,
        }
        Ok(Exit::Done)
    }
}

pub(crate) async fn of_sweep(
    client: &Client,
    sweep: &SweepStatus,
) -> anyhow::Result<loopyard_report::Report> {
    let id = sweep.id.to_string();
    let rows = client.trials(&id, TrialFilter::default()).await?;
    Ok(loopyard_report::Report::new(id, Some(sweep.name.clone()), &rows))
}
