//! The scheduler's shell: it feeds it requests and time, journals its events, and only then answers.
//!
//! Requests that come while one batch is being written form the next, so many share each sync.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use loopyard_core::{Assignment, Catalog, Change, ControlEvent, Event, Offer, SweepId};
use loopyard_store::{Entry, Epoch, Journal, JournalError, Stream};
use loopyard_telemetry::Metrics;
use loopyard_time::Backoff;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};
use tonic::Status;

use crate::{
    backlog::Backlog,
    entries,
    follower::Follower,
    observer,
    scheduler::{Output, Scheduler},
    snapshots,
    state::Control,
    takeover::{self, Takeover},
};

/// How many requests may wait, and so the most in one batch.
const QUEUE: usize = 4096;

/// How often leases are expired, and jobs whose wait is over are offered.
const TICK: Duration = Duration::from_millis(100);

/// How long a worker's request for jobs is held open.
const LONG_POLL: Duration = Duration::from_secs(10);

/// How long a request waits for the journal before its caller is told to try again.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// The most events in one append to a stream that is new. No reader sees it until it is registered.
const EVENTS_AN_APPEND: usize = 2000;

/// A leader with nothing to write would never learn that it is deposed. So while workers call, it asks the
/// journal this many times in the life of a lease.
const CONFIRMATIONS_PER_LEASE: u32 = 6;

/// Sends an answer. It is called once the events before it are durable.
type Reply = Box<dyn FnOnce() + Send>;

enum Request {
    Decide(Box<dyn FnOnce(&mut Scheduler) -> Reply + Send>),
    Lease(Box<Waiter>),
}

/// A worker that is waiting for jobs.
struct Waiter {
    offer: Offer,
    deadline: Instant,
    granted: Vec<Assignment>,
    reply: oneshot::Sender<Vec<Assignment>>,
}

/// The way to the scheduler. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Handle(mpsc::Sender<Request>);

impl Handle {
    /// Has the scheduler decide something. The decision stands even if the caller stops waiting.
    pub(crate) async fn decide<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Scheduler) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        let request = Request::Decide(Box::new(|scheduler| answering(reply, decide(scheduler))));
        self.ask(request, answer).await
    }

    /// Waits a while for jobs.
    pub(crate) async fn lease(&self, offer: Offer) -> Result<Vec<Assignment>, Status> {
        let (reply, answer) = oneshot::channel();
        let waiter = Waiter { offer, deadline: Instant::now() + LONG_POLL, granted: Vec::new(), reply };
        self.ask(Request::Lease(Box::new(waiter)), answer).await
    }

    async fn ask<T>(&self, request: Request, answer: oneshot::Receiver<T>) -> Result<T, Status> {
        let exchange = async {
            self.0.send(request).await.ok()?;
            answer.await.ok()
        };
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await;
        let answer =
            answer.map_err(|_| Status::unavailable("the coordinator cannot write to its journal"))?;
        answer.ok_or_else(|| Status::unavailable("the coordinator has stopped"))
    }
}

fn answering<T: Send + 'static>(reply: oneshot::Sender<T>, answer: T) -> Reply {
    // A caller that has gone will ask again, and every request is safe to repeat.
    Box::new(move || drop(reply.send(answer)))
}

pub(crate) struct Leader {
    journal: Arc<dyn Journal>,
    epoch: Epoch,
    lengths: BTreeMap<Stream, u64>,
    scheduler: Scheduler,
    requests: mpsc::Receiver<Request>,
    waiters: Vec<Waiter>,
    /// Wakes watchers after each write.
    written: watch::Sender<()>,
    /// When the journal last showed that this leader holds it, and how long that is trusted.
    confirmed_at: Instant,
    trust: Duration,
    metrics: Metrics,
    /// The snapshot that is being stored meanwhile.
    saving: JoinSet<()>,
    /// How many entries of the control stream its last snapshot includes.
    control_saved: u64,
    backlog: Backlog,
}

impl Leader {
    /// Takes over a journal.
    pub(crate) async fn recover(
        journal: Arc<dyn Journal>,
        catalog: Catalog,
        lease_time: Duration,
        written: watch::Sender<()>,
        backlog: Backlog,
    ) -> Result<(Self, Handle), JournalError> {
        let Takeover { epoch, control, control_saved, sweeps } = takeover::take_over(&journal).await?;

        let lengths = sweeps.iter().map(|sweep| (Stream::Sweep(sweep.state.id), sweep.length));
        let lengths = lengths.chain([(Stream::Control, control.length)]).collect();
        let sweeps = sweeps.into_iter().map(|sweep| sweep.state).collect();

        let (sender, requests) = mpsc::channel(QUEUE);
        let mut leader = Self {
            scheduler: Scheduler::new(
                control.state,
                sweeps,
                catalog,
                lease_time,
                Timestamp::now(),
                rand::random(),
            ),
            journal,
            epoch,
            lengths,
            requests,
            waiters: Vec::new(),
            written,
            confirmed_at: Instant::now(),
            trust: lease_time / CONFIRMATIONS_PER_LEASE,
            metrics: Metrics::default(),
            saving: JoinSet::new(),
            control_saved,
            backlog,
        };
        let output = leader.scheduler.take_output();
        leader.write(output).await?;
        Ok((leader, Handle(sender)))
    }

    /// The control stream's fold, for queries to go on from.
    pub(crate) fn control(&self) -> Follower<Control> {
        let mut control = Follower::new(Stream::Control, self.scheduler.control.clone());
        control.length = self.lengths[&Stream::Control];
        control
    }

    /// The sweeps that it has in memory, and the latest of all.
    pub(crate) fn sweeps(&self) -> BTreeSet<SweepId> {
        let latest = self.scheduler.control.sweeps.last().map(|sweep| sweep.id);
        self.scheduler.sweeps.keys().copied().chain(latest).collect()
    }

    /// Serves until every handle is dropped, or the journal is another's.
    pub(crate) async fn run(mut self) -> Result<(), JournalError> {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();

        loop {
            let is_tick = tokio::select! {
                received = self.requests.recv_many(&mut batch, QUEUE) => if received == 0 { return Ok(()) } else { false },
                _ = ticks.tick() => true,
            };
            self.scheduler.advance(Timestamp::now());
            if is_tick {
                self.scheduler.expire_overdue();
                self.metrics.load(self.scheduler.load());
            }

            let waiting = self.waiters.len();
            let mut replies: Vec<_> = batch.drain(..).filter_map(|request| self.take(request)).collect();
            if is_tick || self.waiters.len() > waiting || self.scheduler.output().may_free_work() {
                replies.append(&mut self.share_out());
            }

            let output = self.scheduler.take_output();
            let is_in_doubt = output.is_in_doubt;
            self.write(output).await?;
            self.close_finished().await?;
            if is_in_doubt || (!replies.is_empty() && self.confirmed_at.elapsed() > self.trust) {
                let (journal, epoch) = (&*self.journal, self.epoch);
                persist(&self.metrics, || journal.claim(Stream::Control, epoch)).await?;
                self.confirmed_at = Instant::now();
            }
            replies.into_iter().for_each(|reply| reply());
        }
    }

    fn take(&mut self, request: Request) -> Option<Reply> {
        match request {
            Request::Decide(decide) => Some(decide(&mut self.scheduler)),
            Request::Lease(waiter) => {
                self.scheduler.greet(&waiter.offer);
                self.waiters.push(*waiter);
                None
            }
        }
    }

    /// Deals jobs to the waiting workers one at a time, so that no single one takes them all.
    fn share_out(&mut self) -> Vec<Reply> {
        self.waiters
            .retain(|waiter| !waiter.reply.is_closed() && self.scheduler.is_alive(&waiter.offer.worker));

        let mut hungry: Vec<_> = self.waiters.iter_mut().filter(|waiter| waiter.offer.slots > 0).collect();
        while !hungry.is_empty() {
            hungry.retain_mut(|waiter| {
                let Some(assignment) = self.scheduler.lease(&waiter.offer) else { return false };
                waiter.offer.environments.extend(assignment.work.task().map(|task| task.environment.key()));
                waiter.granted.push(assignment);
                waiter.granted.len() < waiter.offer.slots as usize
            });
        }

        let now = Instant::now();
        let done = self.waiters.extract_if(.., |waiter| !waiter.granted.is_empty() || waiter.deadline <= now);
        done.map(|waiter| answering(waiter.reply, waiter.granted)).collect()
    }

    async fn write(&mut self, output: Output) -> Result<(), JournalError> {
        self.lengths.extend(output.loaded.into_iter().map(|(id, length)| (Stream::Sweep(id), length)));
        if output.announcements.is_empty() && output.sweeps.is_empty() && output.control.is_empty() {
            return Ok(());
        }

        self.append_control(&output.announcements).await?;
        for (id, events) in output.sweeps {
            let has_finished = events.iter().any(|event| event.change == Change::Finished);
            let sweep = &self.scheduler.sweeps[&id];
            events.iter().for_each(|event| observer::count(&self.metrics, event, sweep));
            let count = events.len() as u64;

            let length = self.append_events(id, events).await?;
            let sweep = &self.scheduler.sweeps[&id];
            self.backlog.note(id, if sweep.plan.is_imported() { sweep.queue.len() } else { length });
            if has_finished || length % snapshots::interval(sweep) < count {
                // One at a time, so that none replaces a later one. A sweep's last is stored before its end is told.
                self.saving.join_next().await;
                self.saving.spawn(snapshots::save(
                    Arc::clone(&self.journal),
                    Stream::Sweep(id),
                    sweep.clone(),
                    length,
                ));
                if has_finished {
                    self.saving.join_next().await;
                }
            }
        }
        self.append_control(&output.control).await?;
        for event in output.control {
            if let ControlEvent::Deleted(id) = event {
                self.remove_stream(id).await?;
            }
        }

        self.written.send_replace(());
        output.spans.into_iter().for_each(observer::export);
        Ok(())
    }

    /// Frees the finished sweeps, and stores a snapshot of the control stream if one is due. Nothing may be unwritten.
    async fn close_finished(&mut self) -> Result<(), JournalError> {
        for id in self.scheduler.close_finished(|id| self.lengths[&Stream::Sweep(id)]) {
            self.lengths.remove(&Stream::Sweep(id));
        }
        let output = self.scheduler.take_output();
        self.write(output).await?;

        let length = self.lengths[&Stream::Control];
        if length >= self.control_saved + snapshots::CONTROL_INTERVAL {
            let (journal, control) = (Arc::clone(&self.journal), self.scheduler.control.clone());
            self.saving.join_next().await;
            self.saving.spawn(snapshots::save(journal, Stream::Control, control, length));
            self.control_saved = length;
        }
        Ok(())
    }

    async fn append_control(&mut self, events: &[ControlEvent]) -> Result<(), JournalError> {
        if !events.is_empty() {
            let entries: Vec<_> = events.iter().cloned().map(entries::of_control_event).collect();
            self.append(Stream::Control, &entries).await?;
        }
        Ok(())
    }

    async fn remove_stream(&mut self, id: SweepId) -> Result<(), JournalError> {
        let (journal, stream) = (&*self.journal, Stream::Sweep(id));
        self.lengths.remove(&stream);
        persist(&self.metrics, || journal.remove(stream)).await
    }

    /// Appends a sweep's events, and returns its stream's new length. They go in at once, unless the stream is new.
    async fn append_events(&mut self, id: SweepId, events: Vec<Event>) -> Result<u64, JournalError> {
        let stream = Stream::Sweep(id);
        let most = if self.lengths.contains_key(&stream) { usize::MAX } else { EVENTS_AN_APPEND };
        let mut events = events.into_iter();
        loop {
            let sweep = &self.scheduler.sweeps[&id];
            let batch: Vec<_> =
                events.by_ref().take(most).map(|event| entries::of_event(event, sweep)).collect();
            let length = self.append(stream, &batch).await?;
            if events.len() == 0 {
                return Ok(length);
            }
        }
    }

    /// Appends a batch, and returns the stream's new length.
    async fn append(&mut self, stream: Stream, batch: &[Entry]) -> Result<u64, JournalError> {
        let before = self.lengths.get(&stream).copied().unwrap_or_default();
        let (journal, epoch) = (&*self.journal, self.epoch);
        persist(&self.metrics, || journal.append(stream, epoch, before, batch)).await?;

        let length = before + batch.len() as u64;
        self.lengths.insert(stream, length);
        Ok(length)
    }
}

/// Makes a call, however long the journal is away. The scheduler is already ahead of the journal, so there
/// is no way on but this one.
async fn persist<F: Future<Output = Result<(), JournalError>>>(
    metrics: &Metrics,
    call: impl Fn() -> F,
) -> Result<(), JournalError> {
    let (mut has_warned, mut backoff) = (false, Backoff::default());
    loop {
        match call().await {
            Err(error @ JournalError::Unavailable { .. }) => {
                metrics.error("journal");
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{error}. Nothing is acknowledged until it is back.");
                }
                backoff.wait().await;
            }
            done => {
                if has_warned {
                    tracing::warn!("the journal is back");
                }
                return done;
            }
        }
    }
}

impl Output {
    /// Whether it is worth asking again for jobs. Most batches hold only calls and rounds, which free none.
    fn may_free_work(&self) -> bool {
        let is_routine = |event: &Event| match &event.change {
            Change::Delivered(update) => !update.progress.is_last(),
            _ => false,
        };
        !self.control.is_empty() || !self.sweeps.values().flatten().all(is_routine)
    }
}
