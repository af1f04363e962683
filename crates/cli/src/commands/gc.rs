//! `loopyard gc`.

use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use loopyard_core::{Collected, text};
use loopyard_report::Document;

use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form, values};

#[derive(Args)]
pub(crate) struct Gc {
    /// Keep files that were stored or used within this time. The minimum is 2h
    #[arg(long, default_value = "7d", value_name = "TIME", value_parser = values::time)]
    grace: Duration,
    /// Only count what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    form: Form,
}

impl Gc {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_read(place).await?;
        let collected = connection.client.collect_garbage(self.grace, self.dry_run).await?;

        self.form.print(&collected, || {
            let Collected { named, recent, removed, removed_bytes, .. } = collected;
            let mut document = Document::default();
            document.verbatim(format!(
                "{} {} ({}). Sweeps name {named} more, and {recent} are within the grace period.\n",
                if self.dry_run { "Would remove" } else { "Removed" },
                text::count(removed, "blob"),
                ByteSize(removed_bytes),
            ));
            document
        })?;
        Ok(Exit::Done)
    }
}
