//! `loopyard rule`.

use clap::{ArgGroup, Args};
use loopyard_core::{Catalog, TrialId};
use loopyard_report::Document;

use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form};

#[derive(Args)]
#[command(group = ArgGroup::new("ruling").required(true))]
pub(crate) struct Rule {
    /// A trial's id, as `loopyard trials` lists it
    trial: TrialId,
    /// It cheated. Every report then counts it as a failure
    #[arg(long, group = "ruling")]
    cheat: bool,
    /// It is honest. Its flags are cleared, and its tests' verdict stands
    #[arg(long, group = "ruling")]
    honest: bool,
    /// The reason, which is stored with the ruling
    #[arg(long, value_name = "TEXT")]
    why: String,
    /// Who rules
    #[arg(
        long,
        env = "USER",
        default_value = "",
        hide_default_value = true,
        hide_env_values = true,
        value_name = "NAME"
    )]
    by: String,
    #[command(flatten)]
    form: Form,
}

impl Rule {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let row = connection.client.rule(&self.trial.to_string(), self.cheat, &self.why, &self.by).await;
        connection.close().await;
        let row = row?;

        self.form.print(&row, || {
            let ruling = if self.cheat { "a cheat" } else { "honest" };
            let score = if row.success == Some(true) { "a success" } else { "a failure" };
            let mut document = Document::default();
            document.paragraph(format!("Ruled {} {ruling}. It counts as {score}.", self.trial));
            document
        })?;
        Ok(Exit::Done)
    }
}
