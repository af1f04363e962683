//! The flag that names an operator's providers and prices.

use std::path::{Path, PathBuf};

use clap::Args;
use loopyard_core::{Catalog, InputError};
use loopyard_formats::Loader;
use loopyard_plan::{Operator, Overrides, Sweep};

use crate::{args::Place, connection, terminal::say};

/// An operator's providers and prices.
#[derive(Args)]
pub(crate) struct Providers {
    /// A file of [providers] and [models] tables, in addition to the built-in ones
    #[arg(long = "providers", id = "providers", value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
}

impl Providers {
    pub(crate) fn catalog(&self, place: &Place) -> Result<Catalog, InputError> {
        match &self.file {
            Some(_) if place.server.is_some() => Err(InputError::new("a server has its own providers")
                .help("Give --providers to `loopyard serve` instead.")),
            Some(file) => loopyard_plan::read_catalog(file),
            None => Ok(loopyard_plan::builtin_catalog()),
        }
    }

    /// Reads a sweep file with these, or with the server's, and passes on what its user should know.
    pub(crate) async fn read(
        &self,
        file: &Path,
        overrides: &Overrides,
        place: &Place,
        loader: &Loader,
    ) -> anyhow::Result<Sweep> {
        let own = self.catalog(place)?;
        let operator = match connection::server(place)? {
            Some(client) => Operator::Server(client.catalog().await?),
            None => Operator::User(own),
        };
        let sweep = loopyard_plan::read(file, overrides, operator, loader).await?;
        sweep.notes.iter().for_each(say);
        Ok(sweep)
    }

    /// These, with those of the file of a sweep that has begun, since addresses and keys are never stored.
    pub(crate) fn with_those_of(&self, sweep_file: &Path, place: &Place) -> Result<Catalog, InputError> {
        // Without the file, a provider that it had redirected would be taken for the built-in one.
        if sweep_file.as_os_str().is_empty() || (!sweep_file.exists() && self.file.is_some()) {
            return self.catalog(place);
        }
        loopyard_plan::catalog_of_sweep(sweep_file, self.catalog(place)?).map_err(|refusal| {
            refusal.help("The sweep's providers are read from it. Give --file or --providers.")
        })
    }
}
