//! Keeps the schedules: it has the scheduler fire them, and does the actions that their runs need.

mod compare;
mod fetch;
mod webhooks;

use std::{collections::HashMap, convert::Infallible, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use loopyard_core::{Schedule, SweepId};
use loopyard_time::Backoff;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tonic::Status;

pub use self::webhooks::Webhooks;
use crate::{LeaderHandle, scheduler::ScheduleAction};

/// How often slots and runs are looked at.
const TICK: Duration = Duration::from_millis(500);

/// The wait after an action that could not even tell of its failure, as when the journal is away.
const RETRY: Duration = Duration::from_secs(5);

/// A blob that was stored or used so lately is not removed. A running trial names its own far sooner.
const RETENTION_GRACE: Duration = Duration::from_secs(24 * 3600);

/// What a coordinator does for its schedules.
pub enum ScheduleOptions {
    /// All of it, as a server does.
    All {
        /// The schedules of the operator's file.
        declared: Vec<Schedule>,
        /// Who is told of alarms.
        webhooks: Webhooks,
    },
    /// It only fetches and compares the runs of the schedule of this name, for one command that triggers it.
    Only(String),
}

impl LeaderHandle {
    /// Keeps the schedules for as long as the future is polled.
    pub fn keep_schedules(&self, duties: ScheduleOptions) -> impl Future<Output = Infallible> + use<> {
        self.services.webhooks.get_or_init(|| match &duties {
            ScheduleOptions::All { webhooks, .. } => webhooks.clone(),
            ScheduleOptions::Only(_) => Webhooks::default(),
        });
        let leader_handle = self.clone();
        async move {
            let declared = match duties {
                ScheduleOptions::All { declared, .. } => declared,
                ScheduleOptions::Only(name) => return leader_handle.see_to_runs(Some(name)).await,
            };
            let mut backoff = Backoff::default();
            let gone = loop {
                let schedules = declared.clone();
                match leader_handle.handle.decide(|scheduler| scheduler.declare(schedules)).await {
                    Ok(gone) => break gone,
                    Err(_) => backoff.wait().await,
                }
            };
            gone.iter().for_each(|name| {
                tracing::warn!("the schedule `{name}` is removed, since no file declares it any more")
            });
            tokio::join!(leader_handle.see_to_runs(None), leader_handle.prune()).0
        }
    }

    /// Each action is a task of its own, so that a slow one holds up no other.
    async fn see_to_runs(&self, only: Option<String>) -> Infallible {
        let (mut tasks, mut busy, fires) = (JoinSet::new(), HashMap::new(), only.is_none());
        let is_own = |(name, _, action): &(String, u32, ScheduleAction)| {
            only.as_ref().is_none_or(|only| only == name && *action != ScheduleAction::Alert)
        };
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                busy.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }

            let actions = self.handle.decide(move |scheduler| {
                fires.then(|| scheduler.fire_due());
                scheduler.actions()
            });
            // While the journal is away, there is nothing to be done.
            for work in actions.await.unwrap_or_default().into_iter().filter(is_own) {
                if !busy.values().any(|other| *other == work) {
                    busy.insert(tasks.spawn(self.clone().attempt(work.clone())).id(), work);
                }
            }
            sleep(TICK).await;
        }
    }

    async fn attempt(self, (name, number, action): (String, u32, ScheduleAction)) {
        let performed = AssertUnwindSafe(self.perform(name.clone(), number, action)).catch_unwind().await;
        if let Err(status) =
            performed.unwrap_or_else(|_| Err(Status::internal("the coordinator met a bug in Loopyard")))
        {
            tracing::warn!("run {number} of the schedule `{name}` is held up: {}", status.message());
            sleep(RETRY).await;
        }
    }

    async fn perform(&self, name: String, number: u32, action: ScheduleAction) -> Result<(), Status> {
        let Self { handle, services } = self;
        let schedule_state =
            services.views.control().await?.state.schedule(&name).map_err(Status::not_found)?.clone();
        let run = schedule_state.run(number).ok_or_else(|| Status::not_found("it is not in the journal"))?;

        match action {
            ScheduleAction::Fetch => {
                let (fetched, id) = (
                    services.fetch_with_patience(&schedule_state.schedule).await,
                    SweepId::from_bytes(rand::random()),
                );
                let has_begun = handle.decide(move |scheduler| {
                    scheduler.launch(&name, number, fetched, id);
                    scheduler.sweeps.contains_key(&id)
                });
                services.note_sweeps(has_begun.await?.then_some(id).into_iter().collect()).await;
                Ok(())
            }
            ScheduleAction::Compare => {
                let Some(assessment) = services.assessment(&schedule_state, run).await? else {
                    return Ok(());
                };
                handle.decide(move |scheduler| scheduler.assess(&name, number, assessment)).await
            }
            ScheduleAction::Alert => {
                let Some(assessment) = &run.assessment else { return Ok(()) };
                let fared = services
                    .webhooks
                    .get_or_init(Webhooks::default)
                    .send(&schedule_state.schedule, run, assessment)
                    .await;
                let told = assessment.conclusion;
                handle.decide(move |scheduler| scheduler.note_alert(&name, number, told, fared)).await
            }
        }
    }

    /// Lets go of old runs' records, and collects the garbage: at once, and again when the grace has passed.
    async fn prune(&self) -> Infallible {
        // A collection that a crash cut short is made up for by the first.
        let (mut is_first, mut again) = (true, None);
        loop {
            let looked = self.handle.decide(move |scheduler| {
                let mut sweeps = scheduler.control.sweeps.iter();
                (scheduler.due_for_pruning(), is_first && sweeps.any(|sweep| scheduler.is_pruned(sweep.id)))
            });
            let (due, mut has_pruned) = looked.await.inspect(|_| is_first = false).unwrap_or_default();
            for id in due {
                match self.services.decide_on(id, move |scheduler| scheduler.prune(id)).await {
                    Ok(()) => has_pruned = true,
                    Err(status) => tracing::warn!("the run {id} cannot be pruned yet: {}", status.message()),
                }
            }

            if has_pruned || again.take_if(|at| *at <= Instant::now()).is_some() {
                again = has_pruned.then(|| Instant::now() + RETENTION_GRACE);
                match self.services.collect_whole(RETENTION_GRACE, false).await {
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
