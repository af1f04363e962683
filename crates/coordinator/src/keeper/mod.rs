//! Keeps the schedules: it has the scheduler fire them, and does the chores that their runs need.

mod compare;
mod fetch;
mod webhooks;

use std::{collections::HashMap, convert::Infallible, time::Duration};

use loopyard_core::{Schedule, SweepId};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tonic::Status;

pub use self::webhooks::Webhooks;
use crate::{Steward, scheduler::Chore};

/// How often slots and runs are looked at.
const TICK: Duration = Duration::from_millis(500);

/// The wait after a chore that could not even tell of its failure, as when the journal is away.
const RETRY: Duration = Duration::from_secs(5);

/// A blob that was stored or used so lately is not removed. A running trial names its own far sooner.
const RETENTION_GRACE: Duration = Duration::from_secs(24 * 3600);

/// What a coordinator does for its schedules.
#[derive(Default)]
pub struct Duties {
    /// The schedules of the operator's file, if this coordinator is a server. Only then does it fire slots and remove
    /// old transcripts. Any other only sees through the runs that are triggered.
    pub declared: Option<Vec<Schedule>>,
    /// Who is told of alarms.
    pub webhooks: Webhooks,
}

impl Steward {
    /// Keeps the schedules for as long as the future is polled.
    pub fn keep_schedules(
        &self,
        Duties { declared, webhooks }: Duties,
    ) -> impl Future<Output = Infallible> + use<> {
        self.services.webhooks.get_or_init(|| webhooks);
        let steward = self.clone();
        async move {
            let Some(declared) = declared else { return steward.see_to_runs(false).await };
            loop {
                let schedules = declared.clone();
                match steward.handle.decide(|scheduler| scheduler.declare(schedules)).await {
                    Ok(()) => break,
                    Err(_) => sleep(RETRY).await,
                }
            }
            tokio::join!(steward.see_to_runs(true), steward.prune()).0
        }
    }

    async fn see_to_runs(&self, fires: bool) -> Infallible {
        // A run has one chore at a time, and a slow one holds up no other run.
        let (mut tasks, mut busy) = (JoinSet::new(), HashMap::new());
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                busy.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }

            let chores = self.handle.decide(move |scheduler| {
                fires.then(|| scheduler.fire_due());
                scheduler.chores()
            });
            // While the journal is away, there is nothing to be done.
            for (name, number, chore) in chores.await.unwrap_or_default() {
                if !busy.values().any(|run| *run == (name.clone(), number)) {
                    let task = tasks.spawn(self.clone().attempt(name.clone(), number, chore));
                    busy.insert(task.id(), (name, number));
                }
            }
            sleep(TICK).await;
        }
    }

    async fn attempt(self, name: String, number: u32, chore: Chore) {
        if let Err(status) = self.perform(name.clone(), number, chore).await {
            tracing::warn!("run {number} of the schedule `{name}` is held up: {}", status.message());
            sleep(RETRY).await;
        }
    }

    async fn perform(&self, name: String, number: u32, chore: Chore) -> Result<(), Status> {
        let Self { handle, services } = self;
        let booking =
            services.views.control().await?.state.schedule(&name).map_err(Status::not_found)?.clone();
        let run = booking.run(number).ok_or_else(|| Status::not_found("it is not in the journal"))?;

        match chore {
            Chore::Fetch => {
                let (fetched, id) = (
                    services.fetch_with_patience(&booking.schedule).await,
                    SweepId::from_bytes(rand::random()),
                );
                let has_begun = handle.decide(move |scheduler| {
                    scheduler.launch(&name, number, fetched, id);
                    scheduler.sweeps.contains_key(&id)
                });
                services.note_sweeps(has_begun.await?.then_some(id).into_iter().collect()).await;
                Ok(())
            }
            Chore::Compare => {
                let Some(assessment) = services.assessment(&booking, run).await? else { return Ok(()) };
                handle.decide(move |scheduler| scheduler.assess(&name, number, assessment)).await
            }
            Chore::Alert => {
                let (alert, error) =
                    services.webhooks.get_or_init(Webhooks::default).tell(&booking.schedule, run).await;
                handle.decide(move |scheduler| scheduler.note_alert(&name, number, alert, error)).await
            }
        }
    }

    /// Lets go of old runs' records, and collects the garbage: at once, and again when the grace has passed.
    async fn prune(&self) -> Infallible {
        // A collection that a crash cut short is made up for by the first.
        let (mut is_first, mut again) = (true, None);
        loop {
            let looked = self.handle.decide(move |scheduler| {
                scheduler.prune() || (is_first && scheduler.sweeps.values().any(|sweep| sweep.is_pruned))
            });
            let has_pruned = looked.await.inspect(|_| is_first = false).unwrap_or_default();

            if has_pruned || again.take_if(|at| *at <= Instant::now()).is_some() {
                again = has_pruned.then(|| Instant::now() + RETENTION_GRACE);
                match self.services.collect_whole(RETENTION_GRACE, false, false).await {
                    Ok(collected) => {
                        tracing::info!("removed {} blobs that no sweep names any more", collected.removed)
                    }
                    Err(status) => {
                        tracing::warn!("old transcripts cannot be removed yet: {}", status.message())
                    }
                }
            }
            sleep(RETRY).await;
        }
    }
}
