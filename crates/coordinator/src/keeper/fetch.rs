//! Reads the sweep of a schedule's run.

use std::time::Duration;

use loopyard_core::{Catalog, Controls, GitSource, Plan, Refusal, Schedule, SweepSource};
use loopyard_tasks::{Checkout, Loader};
use loopyard_time::Backoff;
use tokio::{runtime::Handle, time::timeout};
use tonic::{Code, Status};

use crate::{
    scheduler::Fetched,
    services::{Authority, Services, off_the_runtime},
};

/// The waits between tries at a repository or a store that does not answer. A blip should not cost a night.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 5;

/// How long one try at a branch may take. It is within what a client waits for `PutSchedule`.
const FETCH_TIMEOUT: Duration = Duration::from_secs(480);

impl Services {
    /// The sweep with the trials that it reuses, or why there is none.
    pub(super) async fn fetch_with_patience(&self, schedule: &Schedule) -> Result<Fetched, String> {
        let (mut retries, mut backoff) = (0..RETRIES, Backoff::new(FIRST_WAIT, LONGEST_WAIT));
        loop {
            let fetch = async {
                let fetched = self.fetch(schedule).await?;
                Ok::<_, Status>(Fetched { reused: self.reusable(&fetched.plan).await?, ..fetched })
            };
            match (fetch.await, retries.next()) {
                (Err(status), Some(_))
                    if matches!(status.code(), Code::FailedPrecondition | Code::Unavailable) =>
                {
                    backoff.wait().await
                }
                (fetched, _) => return fetched.map_err(|status| status.message().into()),
            }
        }
    }

    /// A schedule's sweep as it is now, with its trees stored.
    pub(crate) async fn fetch(&self, schedule: &Schedule) -> Result<Fetched, Status> {
        let (mut plan, controls, commit) = match (&schedule.source, &self.authority) {
            (SweepSource::Uploaded { plan, controls }, _) => (Plan::clone(plan), controls.clone(), None),
            (SweepSource::Git(source), Authority::Leader { catalog, .. }) => {
                let (plan, controls, commit) = self.read_branch(source.clone(), catalog.clone()).await?;
                (plan, controls, Some(commit))
            }
            (SweepSource::Git(_), Authority::Reader(_)) => {
                return Err(Status::failed_precondition("this coordinator only reads"));
            }
        };

        // A night that took an earlier night's trials would say nothing of the models as they are now.
        plan.name.clone_from(&schedule.name);
        plan.reuse = schedule.reuse.then(|| schedule.name.clone()).into_iter().collect();
        Ok(Fetched { plan, controls, commit, reused: Vec::new() })
    }

    async fn read_branch(
        &self,
        source: GitSource,
        catalog: Catalog,
    ) -> Result<(Plan, Controls, String), Status> {
        let checkout =
            timeout(FETCH_TIMEOUT, Checkout::of(&source.repository, source.branch.as_deref())).await;
        let checkout = checkout.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let checkout = checkout.map_err(|error| {
            Status::failed_precondition(format!("cannot fetch {}: {error}", source.repository))
        })?;
        let (commit, loader) = (checkout.commit.clone(), Loader::new(self.blobs.clone(), None));
        let read = move || {
            Handle::current().block_on(loopyard_plan::read_within(
                checkout.path(),
                &source.file,
                catalog,
                &loader,
            ))
        };
        let sweep = off_the_runtime(read).await?;
        let sweep = sweep.map_err(|Refusal { place, message, help, .. }| {
            let (place, help) = (place.map(|it| it + ": ").unwrap_or_default(), help.unwrap_or_default());
            Status::invalid_argument(
                format!("at the commit {commit:.12}, {place}{message}. {help}").trim_end(),
            )
        })?;

        Ok((sweep.plan, sweep.controls, commit))
    }
}
