//! A worker's life: ask for jobs while it has room, keep their leases alive, and drain when told to.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use loopyard_api::{Client, is_transient};
use loopyard_core::{Assignment, LeaseId, Offer, SweepId, text};
use loopyard_models::Endpoints;
use loopyard_runtime::Runners;
use loopyard_tasks::TaskRuntime;
use loopyard_telemetry::job_span;
use loopyard_time::{Backoff, Stopwatch};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    job::{self, WorkerContext},
    lease::{Lease, Renewal},
    link::{HeartbeatReply, Link},
    outbox::{self, Outbox},
};

/// How long jobs get to store their work and hand their leases back.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// How long a heartbeat, or the goodbye, may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// The most work inside a round that a crash loses, unless the operator says otherwise.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);

const REAP_INTERVAL: Duration = Duration::from_secs(60);
const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How a worker is to work.
#[derive(Debug, Clone)]
pub struct Options {
    /// The start of its name.
    pub label: String,
    /// How many jobs it runs at once.
    pub slots: u32,
    /// The only sweep that it serves.
    pub sweep: Option<SweepId>,
    /// With fewer bytes than this free on its disk, it takes no job.
    pub least_free_bytes: u64,
    /// How long a round may go on before its work is stored.
    pub checkpoint_interval: Duration,
}

/// A worker.
pub struct Worker {
    name: String,
    options: Options,
    link: Link,
    context: Arc<WorkerContext>,
    held: Arc<Held>,
    delivery_problem: outbox::DeliveryProblem,
    /// Why the coordinator refuses to give it jobs, while that is so.
    refusal: Mutex<Option<String>>,
    renewal: watch::Sender<Option<Renewal>>,
}

/// The leases in hand.
type Held = Mutex<BTreeMap<LeaseId, Arc<Lease>>>;

impl Worker {
    /// A worker for the coordinator behind a client.
    pub fn new(
        client: &Client,
        runtime: Arc<TaskRuntime>,
        runners: &'static Runners,
        options: Options,
    ) -> Self {
        Self {
            name: format!("{}{:08x}", options.label, rand::random::<u32>()),
            context: Arc::new(WorkerContext {
                runtime,
                runners,
                endpoints: Endpoints::default(),
                checkpoint_interval: options.checkpoint_interval,
            }),
            options,
            link: Link::new(client),
            held: Arc::default(),
            delivery_problem: Default::default(),
            refusal: Mutex::default(),
            renewal: Default::default(),
        }
    }

    /// Works until `stop` is cancelled. Then its jobs store their work and hand their leases back.
    ///
    /// It waits out any outage, and fails only if the coordinator refuses its updates.
    pub async fn run(self, stop: CancellationToken) -> Result<(), tonic::Status> {
        let (outbox, shipping) = outbox::open(
            self.link.clone(),
            self.context.runtime.blobs.clone(),
            self.delivery_problem.clone(),
        );
        let mut jobs = JoinSet::new();

        let working = async {
            stop.run_until_cancelled(self.take_jobs(&outbox, &mut jobs)).await;
            self.held.lock().values().for_each(|lease| lease.recall.cancel());
            timeout(DRAIN_TIMEOUT, async { while jobs.join_next().await.is_some() {} }).await.is_ok()
        };
        let has_drained = tokio::select! {
            has_drained = working => Ok(has_drained),
            shipped = shipping => shipped.map(|()| false),
            _ = async { tokio::join!(self.keep_alive(), self.reap()) } => Ok(false),
        };
        jobs.shutdown().await;

        if !has_drained? {
            tracing::warn!(
                "some jobs could not be handed back, and will be run again from their last checkpoints"
            );
        } else if !matches!(timeout(CALL_TIMEOUT, self.link.leave(&self.name)).await, Ok(Ok(()))) {
            tracing::debug!("the coordinator did not hear this worker leave");
        }
        Ok(())
    }

    async fn take_jobs(&self, outbox: &Outbox, jobs: &mut JoinSet<()>) {
        let slots = Arc::new(Semaphore::new(self.options.slots as usize));
        let mut backoff = Backoff::default();
        while slots.acquire().await.is_ok() {
            while jobs.try_join_next().is_some() {}
            self.wait_for_disk().await;

            let taken = self.link.take_jobs(self.offer(slots.available_permits() as u32)).await;
            self.note_refusal(taken.as_ref().err());
            let Ok(assignments) = taken else {
                backoff.wait().await;
                continue;
            };
            backoff = Backoff::default();
            for assignment in assignments {
                let slot = Arc::clone(&slots).try_acquire_owned();
                // A future that is moved into another takes its room there twice.
                let job = Box::pin(self.start(assignment, outbox));
                jobs.spawn(async move {
                    job.await;
                    drop(slot);
                });
            }
        }
    }

    /// Logs why the coordinator gives this worker no job, once for each reason. The heartbeat reports an outage.
    fn note_refusal(&self, error: Option<&tonic::Status>) {
        let refusal = error.filter(|status| !is_transient(status));
        let reason =
            refusal.map(|status| format!("The coordinator gives this worker no job: {}", describe(status)));
        if std::mem::replace(&mut *self.refusal.lock(), reason.clone()) != reason
            && let Some(reason) = reason
        {
            tracing::warn!("{reason}");
        }
    }

    fn offer(&self, slots: u32) -> Offer {
        Offer {
            worker: self.name.clone(),
            sandbox: self.context.runtime.sandboxes.kind(),
            loops: self
                .context
                .runners
                .loops
                .iter()
                .map(|definition| (definition.name.to_owned(), definition.version))
                .collect(),
            environments: self.context.runtime.environments(),
            sweep: self.options.sweep,
            slots,
        }
    }

    fn start(&self, assignment: Assignment, outbox: &Outbox) -> impl Future<Output = ()> + use<> {
        let id = assignment.lease;
        let lease =
            Arc::new(Lease::new(&assignment, self.link.clone(), outbox.clone(), self.renewal.subscribe()));
        self.held.lock().insert(id, Arc::clone(&lease));

        let (context, held) = (Arc::clone(&self.context), Arc::clone(&self.held));
        let span = job_span(id, assignment.job, assignment.work.subject());
        async move {
            job::run(assignment, lease, context).instrument(span).await;
            held.lock().remove(&id);
        }
    }

    /// A job on a full disk would fail through no fault of its own, and use up its attempts.
    async fn wait_for_disk(&self) {
        let least = self.options.least_free_bytes;
        let shortage = || self.context.runtime.sandboxes.free_bytes().ok().filter(|free| *free < least);
        let Some(free) = shortage() else { return };

        tracing::warn!(
            "the disk is nearly full, with {} MiB free. No trial starts here until it has {} MiB.",
            free >> 20,
            least >> 20
        );
        while shortage().is_some() {
            sleep(DISK_CHECK_INTERVAL).await;
        }
        tracing::warn!("the disk has room again");
    }

    async fn keep_alive(&self) {
        let (mut is_cut_off, mut backoff) = (false, Backoff::default());
        let mut watched = Vec::new();
        loop {
            let (sent_at, stopwatch) = (Instant::now(), Stopwatch::start());
            let leases = self.held.lock().keys().copied().collect();
            let waits = self.held.lock().values().flat_map(|lease| lease.waits()).collect();
            let wait_reasons = self.wait_reasons();
            let views = watched.drain(..).filter_map(|id| Some(self.held.lock().get(&id)?.view())).collect();
            let heartbeat = self.link.heartbeat(&self.name, leases, wait_reasons, waits, views);
            let answer = timeout(CALL_TIMEOUT, heartbeat).await;
            let answer =
                answer.unwrap_or_else(|_| Err(tonic::Status::deadline_exceeded("it does not answer")));

            match (&answer, std::mem::replace(&mut is_cut_off, answer.is_err())) {
                (Err(status), false) => {
                    let cause =
                        std::error::Error::source(status).map_or(status.message().into(), text::causes);
                    tracing::warn!("cannot reach the coordinator, and will keep trying: {cause}")
                }
                (Ok(_), true) => tracing::warn!("the coordinator can be reached"),
                _ => {}
            }
            let Ok(orders) = answer else {
                backoff.wait().await;
                continue;
            };
            self.obey(&orders);
            watched = orders.watched;
            self.renewal.send_replace(Some(Renewal { sent_at, stopwatch, term: orders.lease_time }));
            backoff = Backoff::default();
            sleep(orders.interval).await;
        }
    }

    fn obey(&self, orders: &HeartbeatReply) {
        let held = self.held.lock();
        orders.revoked.iter().filter_map(|id| held.get(id)).for_each(|lease| lease.revoke.cancel());
        orders.recalled.iter().filter_map(|id| held.get(id)).for_each(|lease| lease.recall.cancel());
        for (id, lease) in held.iter() {
            let priority = orders.priorities.get(&id.sweep.to_string());
            priority.iter().for_each(|priority| lease.priority.store(**priority, Ordering::Relaxed));
        }
    }

    fn wait_reasons(&self) -> Vec<String> {
        let waiting = self.context.runtime.sandboxes.wait_reasons().into_iter();
        waiting
            .map(|wait_reason| format!("A sandbox is waiting: {wait_reason}"))
            .chain(self.delivery_problem.borrow().clone())
            .chain(self.refusal.lock().clone())
            .collect()
    }

    async fn reap(&self) {
        loop {
            sleep(REAP_INTERVAL).await;
            self.context.runtime.sandboxes.reap().await;
        }
    }
}

fn describe(status: &tonic::Status) -> String {
    if status.message().is_empty() { status.code().to_string() } else { status.message().into() }
}
