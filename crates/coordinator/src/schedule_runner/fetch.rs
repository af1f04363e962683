//! Reads the sweep of a schedule's run.

use std::time::Duration;

use loopyard_core::{Plan, Schedule, SweepSource};
use loopyard_time::Backoff;
use tonic::{Code, Status};

use crate::{
    LoadedSweep,
    scheduler::Fetched,
    services::{Authority, Services},
};

/// The waits between tries at a repository or a store that does not answer. A blip should not cost a night.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 5;

impl Services {
    /// The sweep with the trials that it reuses, or why there is none.
    pub(super) async fn fetch_with_patience(&self, schedule: &Schedule) -> Result<Fetched, String> {
        let (mut retries, mut backoff) = (0..RETRIES, Backoff::new(FIRST_WAIT, LONGEST_WAIT));
        loop {
            let fetch = async {
                let mut fetched = self.fetch(schedule).await?;
                self.order_by_history(&mut fetched.plan).await?;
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
            (SweepSource::Git(source), Authority::Leader { catalog, sweep_loader, .. }) => {
                let (LoadedSweep { plan, controls, .. }, commit) =
                    sweep_loader.load_branch(source, catalog, &self.blobs).await?;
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
}
