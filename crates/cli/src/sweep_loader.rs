//! Reads a schedule's sweep file from git, for the coordinator.

use std::time::Duration;

use loopyard_coordinator::{LoadedSweep, SweepLoader};
use loopyard_core::{Catalog, GitSource, InputError};
use loopyard_formats::{Checkout, Loader};
use loopyard_store::Blobs;
use tokio::{runtime::Handle, task::spawn_blocking, time::timeout};
use tonic::Status;

/// How long one try at a branch may take. It is within what a client waits for `PutSchedule`.
const FETCH_TIMEOUT: Duration = Duration::from_secs(480);

pub(crate) struct GitSweepLoader;

#[tonic::async_trait]
impl SweepLoader for GitSweepLoader {
    async fn load(
        &self,
        source: &GitSource,
        catalog: &Catalog,
        blobs: &Blobs,
    ) -> Result<LoadedSweep, Status> {
        let checkout =
            timeout(FETCH_TIMEOUT, Checkout::of(&source.repository, source.branch.as_deref())).await;
        let checkout = checkout.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
            Status::failed_precondition(format!("cannot fetch {}: {error}", source.repository))
        })?;
        let commit = checkout.commit.clone();

        // Reading blocks on the disk, which must not hold up the coordinator's other calls.
        let (file, catalog, loader) =
            (source.file.clone(), catalog.clone(), Loader::new(blobs.clone(), None));
        let read = spawn_blocking(move || {
            Handle::current().block_on(loopyard_plan::read_within(checkout.path(), &file, catalog, &loader))
        });
        let read = read.await.map_err(|error| Status::internal(error.to_string()))?;

        let sweep = read.map_err(|InputError { place, message, help, .. }| {
            let place = place.map(|place| place + ": ").unwrap_or_default();
            let help = help.unwrap_or_default();
            Status::invalid_argument(
                format!("at the commit {commit:.12}, {place}{message}. {help}").trim_end(),
            )
        })?;
        Ok(LoadedSweep { plan: sweep.plan, controls: sweep.controls, commit })
    }
}
