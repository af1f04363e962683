//! A recorded sweep that a command starts other sweeps from, and what those inherit from it.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use clap::Args;
use loopyard_core::{Catalog, Controls, InputError, Model, Money, Plan, SweepStatus};
use loopyard_store::Blobs;

use crate::{
    args::Place, commands::providers::Providers, connection::Connection, drive, launch::Launch, values,
};

/// How the new sweeps are run.
#[derive(Args)]
pub(crate) struct FollowUpFlags {
    /// The spending limit. The original sweep's budget does not apply
    #[arg(long, value_name = "USD", value_parser = values::dollars)]
    pub(crate) budget_usd: Option<Money>,
    /// How many trials to run at once [default: as in the original sweep]
    #[arg(long, value_name = "N", value_parser = values::count::<NonZeroU32>)]
    concurrency: Option<NonZeroU32>,
    /// The original sweep's file, if it has moved. Providers and model aliases are read from it
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    providers: Providers,
}

impl FollowUpFlags {
    /// As the recorded sweep was run, with these providers besides.
    pub(crate) fn with(providers: &Providers) -> Self {
        Self {
            budget_usd: None,
            concurrency: None,
            file: None,
            providers: Providers { file: providers.file.clone() },
        }
    }
}

pub(crate) struct Recording {
    pub(crate) status: SweepStatus,
    /// Its plan, with the path that its file has now.
    pub(crate) plan: Plan,
    /// For queries and blobs.
    pub(crate) reader: Connection,
    catalog: Catalog,
    concurrency: Option<u32>,
}

impl Recording {
    /// Opens one that no model will be called for, and so needs no providers.
    pub(crate) async fn open_to_read(place: &Place, sweep: &str) -> anyhow::Result<Self> {
        let reader = Connection::to_read(place).await?;
        let status = reader.client.sweep(sweep).await?;
        let plan = reader.client.plan(&status.id.to_string()).await?;
        if plan.is_imported() {
            return Err(InputError::new(format!(
                "the sweep {} was imported, and has no work to go on from",
                status.id
            ))
            .into());
        }
        Ok(Self { status, plan, reader, catalog: Catalog::default(), concurrency: None })
    }

    pub(crate) async fn open(place: &Place, sweep: &str, sequel: &FollowUpFlags) -> anyhow::Result<Self> {
        let Self { status, mut plan, reader, .. } = Self::open_to_read(place, sweep).await?;
        if let Some(file) = &sequel.file {
            plan.file = std::path::absolute(file)?.display().to_string();
        }

        let file = Path::new(&plan.file);
        let catalog = match (&place.server, sequel.providers.catalog(place)?) {
            (None, _) => sequel.providers.with_those_of(file, place)?,
            // The file holds only aliases, which the user may well not need.
            (Some(_), _) if !file.exists() => reader.client.catalog().await?,
            (Some(_), _) => loopyard_plan::catalog_of_sweep(file, reader.client.catalog().await?)?,
        };
        let concurrency = sequel.concurrency.map(NonZeroU32::get).or(status.concurrency);
        Ok(Self { status, plan, reader, catalog, concurrency })
    }

    /// The providers and prices that it can be gone on from with.
    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The model that a flag names, which may be one of the sweep file's aliases.
    pub(crate) fn model(&self, flag: &str, name: &str) -> Result<(String, Model), InputError> {
        let model =
            self.catalog.resolve(name).map_err(|error| InputError::new(format!("--{flag}: {error}")))?;
        Ok((name.to_owned(), model))
    }

    /// Readies a plan that follows from this sweep. `blobs` holds those that are new.
    pub(crate) fn launch(
        &self,
        place: &Place,
        plan: Plan,
        blobs: Blobs,
        budget: Option<Money>,
    ) -> Result<Launch, InputError> {
        drive::require_pod_settings(place, &plan)?;
        Ok(Launch {
            controls: Controls {
                concurrency: self.concurrency,
                budget,
                labels: self.status.labels.clone(),
                priority: self.status.priority,
            },
            catalog: self.catalog.clone(),
            private: Path::new(&plan.file).parent().map(Path::to_owned).into_iter().collect(),
            resume: true,
            blobs,
            plan,
        })
    }
}
