//! Reads sweep files for the coordinator: from a schedule's git branch, or from a submitter's archive.

use std::time::Duration;

use loopyard_coordinator::{LoadedSweep, SweepLoader, Upload};
use loopyard_core::{Catalog, GitSource, InputError};
use loopyard_formats::{Checkout, Loader, unpack_upload};
use loopyard_plan::{Overrides, Sweep, read_within};
use loopyard_store::Blobs;
use tokio::{runtime::Handle, sync::Semaphore, task::spawn_blocking, time::timeout};
use tonic::Status;

/// How long one try at a branch may take. It is within what a client waits for `PutSchedule`.
const FETCH_TIMEOUT: Duration = Duration::from_secs(480);

/// A small archive can unpack to gigabytes, so only one is on the disk at a time.
static UNPACKING: Semaphore = Semaphore::const_new(1);

pub(crate) struct FileLoader;

#[tonic::async_trait]
impl SweepLoader for FileLoader {
    async fn load_branch(
        &self,
        source: &GitSource,
        catalog: &Catalog,
        blobs: &Blobs,
    ) -> Result<(LoadedSweep, String), Status> {
        let checkout =
            timeout(FETCH_TIMEOUT, Checkout::of(&source.repository, source.branch.as_deref())).await;
        let checkout = checkout.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
            Status::failed_precondition(format!("cannot fetch {}: {error}", source.repository))
        })?;
        let commit = checkout.commit.clone();

        let (file, catalog, loader) =
            (source.file.clone(), catalog.clone(), Loader::new(blobs.clone(), None));
        let read = move || {
            Handle::current().block_on(read_within(
                checkout.path(),
                &file,
                &Overrides::default(),
                catalog,
                &loader,
            ))
        };
        Ok((load(format!("at the commit {commit:.12}, "), read).await?, commit))
    }

    async fn load_upload(
        &self,
        upload: Upload,
        catalog: &Catalog,
        blobs: &Blobs,
    ) -> Result<LoadedSweep, Status> {
        let turn = UNPACKING.acquire().await;
        let (catalog, loader) = (catalog.clone(), Loader::new(blobs.clone(), None).without_fetching());
        let overrides = Overrides { budget: upload.budget, ..Overrides::default() };

        let read = move || {
            // The reading goes on if the caller leaves, and keeps its turn until it ends.
            let _turn = turn;
            let folder = unpack_upload(&upload.archive)?;
            Handle::current().block_on(read_within(folder.path(), &upload.file, &overrides, catalog, &loader))
        };
        load(String::new(), read).await
    }
}

/// Reading blocks on the disk, which must not hold up the coordinator's other calls. `context` starts any error.
async fn load(
    context: String,
    read: impl FnOnce() -> Result<Sweep, InputError> + Send + 'static,
) -> Result<LoadedSweep, Status> {
    match spawn_blocking(read).await.map_err(|error| Status::internal(error.to_string()))? {
        Ok(Sweep { plan, controls, notes, .. }) => Ok(LoadedSweep { plan, controls, notes }),
        Err(InputError { place, message, help, .. }) => {
            let place = place.map(|place| place + ": ").unwrap_or_default();
            let help = help.unwrap_or_default();
            Err(Status::invalid_argument(format!("{context}{place}{message}. {help}").trim_end()))
        }
    }
}
