//! `loopyard export`.

use std::io::{self, IsTerminal, Write};

use clap::{Args, ValueEnum};
use loopyard_api::TrialFilter;
use loopyard_core::text;

use crate::{args::Place, connection::Connection, exit::Exit, terminal::say};

#[derive(Args)]
pub(crate) struct Export {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// How to write the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write JSON Lines, which is the default
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write rows for the trials that have no result yet too
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Jsonl,
    Csv,
}

impl Export {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut rows =
            Connection::to_read(place).await?.client.trials(&self.sweep, TrialFilter::default()).await?;

        let unfinished = rows.extract_if(.., |row| !row.has_ended() && !self.all).count();
        if unfinished > 0 {
            say(format!(
                "This leaves out {} with no result yet. --all writes those too.",
                text::count(unfinished, "trial")
            ));
        }

        // Written in memory first, so that a closed pipe is reported as one whatever the format.
        let mut text = Vec::new();
        match self.format {
            Format::Jsonl => loopyard_report::write_json_lines(&rows, &mut text)?,
            Format::Csv => loopyard_report::write_csv(&rows, &mut text)?,
        }
        // A file has each name exactly, and a terminal would obey an escape in one.
        if io::stdout().is_terminal() {
            text = text::printable(&String::from_utf8_lossy(&text)).into();
        }
        io::stdout().write_all(&text)?;
        Ok(Exit::Done)
    }
}
