//! `loopyard export`.

mod files;

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use clap::{Args, ValueEnum};
use loopyard_api::TrialFilter;
use loopyard_core::{InputError, text};

use crate::{args::Place, connection::Connection, exit::Exit, terminal::say};

#[derive(Args)]
pub(crate) struct Export {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write JSON Lines, which is the default
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write a row for each round, in place of each trial
    #[arg(long, conflicts_with = "out")]
    rounds: bool,
    /// Also write rows for trials that have no result yet
    #[arg(long)]
    all: bool,
    /// Only the trials of this arm
    #[arg(long, value_name = "NAME")]
    arm: Option<String>,
    /// The output folder for `--format atif` and `harbor`, or for `--format predictions` when it writes several files
    #[arg(long, value_name = "DIR", required_if_eq_any([("format", "atif"), ("format", "harbor")]))]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    /// A row for each trial, as JSON Lines
    #[default]
    Jsonl,
    /// The same, as CSV
    Csv,
    /// Each trial's conversations, as a trajectory that Harbor reads
    Atif,
    /// Each trial's work, as a patch that SWE-bench grades
    Predictions,
    /// A job's folder, which Harbor's viewer and its other tools open
    Harbor,
}

impl Export {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        // Written in memory first, so that a closed pipe is reported as one whatever the format.
        let mut text = match self.rounds {
            true => self.rounds(&connection).await?,
            false => self.trials(&connection).await?,
        };
        // A file has each name exactly, and a terminal would obey an escape in one.
        if io::stdout().is_terminal() {
            text = text::printable(&String::from_utf8_lossy(&text)).into();
        }
        io::stdout().write_all(&text)?;
        Ok(Exit::Done)
    }

    async fn rounds(&self, connection: &Connection) -> anyhow::Result<Vec<u8>> {
        let rows = connection.client.round_rows(&self.sweep, self.arm.clone(), self.all).await?;
        let mut text = Vec::new();
        match self.format {
            Format::Jsonl => loopyard_report::write_json_lines(&rows, &mut text)?,
            Format::Csv => loopyard_report::write_csv(&rows, &mut text)?,
            _ => return Err(InputError::new("--rounds is for the formats `jsonl` and `csv`").into()),
        }
        Ok(text)
    }

    async fn trials(&self, connection: &Connection) -> anyhow::Result<Vec<u8>> {
        let mut rows = connection.client.trials(&self.sweep, TrialFilter::default()).await?;
        if let Some(arm) = &self.arm {
            if rows.iter().all(|row| row.arm != *arm) {
                let names: std::collections::BTreeSet<_> = rows.iter().map(|row| &row.arm).collect();
                return Err(InputError::new(format!("the sweep has no arm `{arm}`"))
                    .help(text::choices(arm, names))
                    .into());
            }
            rows.retain(|row| row.arm == *arm);
        }

        let unfinished = rows.extract_if(.., |row| !row.has_ended() && !self.all).count();
        if unfinished > 0 {
            say(format!(
                "This leaves out {} with no result yet. --all writes those too.",
                text::count(unfinished, "trial")
            ));
        }

        let mut text = Vec::new();
        match (self.format, &self.out) {
            (Format::Jsonl, None) => loopyard_report::write_json_lines(&rows, &mut text)?,
            (Format::Csv, None) => loopyard_report::write_csv(&rows, &mut text)?,
            (Format::Atif, Some(out)) => files::write_trajectories(connection, &rows, out).await?,
            (Format::Harbor, Some(out)) => files::write_harbor_job(connection, &rows, out).await?,
            (Format::Predictions, out) => {
                text = files::predictions(connection, &rows, out.as_deref()).await?.into()
            }
            _ => {
                let refusal = InputError::new("--out is for the formats `atif`, `harbor` and `predictions`");
                return Err(refusal.help("Rows go to standard output: add `> FILE`.").into());
            }
        }
        Ok(text)
    }
}
