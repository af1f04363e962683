//! `loopyard import`.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use loopyard_core::{Catalog, InputError, Rules, text};
use loopyard_report::Document;

use super::results_file::Reading;
use crate::{
    args::Place,
    connection::{Connection, request_id},
    exit::Exit,
    terminal::Form,
};

#[derive(Args)]
pub(crate) struct Import {
    /// A results file of JSON Lines or CSV, LoopArena's outcomes.jsonl, a report of SWE-bench's, or a folder of Harbor's or SWE-CI's results
    #[arg(value_name = "FILE|DIR")]
    path: PathBuf,
    /// The sweep's name [default: the file's or folder's]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: Form,
}

impl Import {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut rows = Vec::new();
        self.reading.scan(&self.path, &mut |row| rows.push(row))?;
        let Reading { reward, pass_at, .. } = self.reading;
        if let Some(name) =
            reward.as_ref().filter(|name| !rows.iter().any(|row| row.rewards.0.contains_key(*name)))
        {
            let known: BTreeSet<_> = rows.iter().flat_map(|row| row.rewards.0.keys()).collect();
            return Err(InputError::of(&self.path, format!("no trial has the reward `{name}`"))
                .help(text::choices(name, known))
                .into());
        }
        let rules = Rules { reward, pass_at, ..Rules::default() };
        rows.iter_mut().for_each(|row| rules.apply(row));

        let whole = self.path.canonicalize()?;
        let stem = if whole.is_dir() { whole.file_name() } else { whole.file_stem() };
        let name = self.name.unwrap_or_else(|| stem.unwrap_or_default().to_string_lossy().into_owned());

        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let status = connection.client.import(request_id(), name, rows).await;
        connection.close().await;

        let status = status?;
        self.form.print(&status, || {
            let (trials, name, id) = (text::count(status.trials, "trial"), &status.name, status.id);
            let mut document = Document::default();
            document.paragraph(format!(
                "Stored {trials} as {name} ({id}). `loopyard report {id}` reports on them."
            ));
            document
        })?;
        Ok(Exit::Done)
    }
}
