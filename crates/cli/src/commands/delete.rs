//! `loopyard delete`.

use clap::Args;
use loopyard_api::Client;
use loopyard_core::{Catalog, InputError, SweepStatus, text};

use crate::{args::Place, connection::Connection, exit::Exit, terminal::say};

#[derive(Args)]
pub(crate) struct Delete {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// Really delete it. Without this, the command only says what it would delete
    #[arg(long)]
    yes: bool,
}

impl Delete {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let deleted = self.delete(&connection.client).await;
        connection.close().await;
        deleted
    }

    async fn delete(&self, client: &Client) -> anyhow::Result<Exit> {
        let SweepStatus { id, name, trials, .. } = client.sweep(&self.sweep).await?;
        let sweep = format!("{} ({id}), with {}", text::one_line(&name), text::count(trials, "trial"));
        if !self.yes {
            let error = InputError::new(format!("this would delete {sweep}, and cannot be undone"));
            return Err(error.help(format!("To go ahead, run `loopyard delete {id} --yes`.")).into());
        }

        client.delete(id).await?;
        say(format!("Deleted {sweep}. `loopyard gc` frees its transcripts and workspaces."));
        Ok(Exit::Done)
    }
}
