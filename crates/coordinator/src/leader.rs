//! The scheduler's shell: it feeds it requests and time, journals its events, and only then answers.
//!
//! Requests that come while one batch is being written form the next, so many share each sync.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use loopyard_core::{Assignment, Catalog, Change, Event, Offer, SweepId};
use loopyard_store::{Entry, Epoch, Journal, JournalError, Stream};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, MissedTickBehavior},
};
use tonic::Status;

use crate::{
    entries,
    follower::{self, Follower},
    scheduler::{Output, Scheduler},
    state::Control,
};

/// How many requests may wait, and so the most in one batch.
const QUEUE: usize = 4096;

/// How often leases are expired, and jobs whose wait is over are offered.
const TICK: Duration = Duration::from_millis(100);

/// How long a worker's request for jobs is held open.
const LONG_POLL: Duration = Duration::from_secs(10);

/// How long a request waits for the journal before its caller is told to try again.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

const JOURNAL_RETRY: Duration = Duration::from_secs(1);

/// Recovery replays at most about so many entries of a sweep.
const SNAPSHOT_EVERY: u64 = 10_000;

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
}

impl Leader {
    /// Takes over a journal: fences every earlier leader, and then folds what they wrote.
    pub(crate) async fn recover(
        journal: Arc<dyn Journal>,
        catalog: Catalog,
        lease_time: Duration,
        written: watch::Sender<()>,
    ) -> Result<(Self, Handle), JournalError> {
        let epoch = journal.lead().await?;
        let mut control = Follower::new(Stream::Control, Control::default());
        control.catch_up(&*journal).await?;

        let (mut lengths, mut sweeps) = (BTreeMap::from([(Stream::Control, control.length)]), Vec::new());
        for registration in &control.state.sweeps {
            let mut sweep = Follower::of_sweep(registration.id);
            journal.claim(Stream::Sweep(registration.id), epoch).await?;
            sweep.recover(&*journal).await?;
            lengths.insert(Stream::Sweep(registration.id), sweep.length);
            sweeps.push(sweep.state);
        }

        let scheduler = Scheduler::new(control.state, sweeps, catalog, lease_time, Timestamp::now());
        let (sender, requests) = mpsc::channel(QUEUE);
        let mut leader = Self { journal, epoch, lengths, scheduler, requests, waiters: Vec::new(), written };
        let output = leader.scheduler.take_output();
        leader.write(output).await?;
        Ok((leader, Handle(sender)))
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
            }

            let waiting = self.waiters.len();
            let mut replies: Vec<_> = batch.drain(..).filter_map(|request| self.take(request)).collect();
            if is_tick || self.waiters.len() > waiting || self.scheduler.output().may_free_work() {
                replies.append(&mut self.share_out());
            }

            let output = self.scheduler.take_output();
            self.write(output).await?;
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
                waiter.offer.environments.insert(assignment.task.environment.key());
                waiter.granted.push(assignment);
                waiter.granted.len() < waiter.offer.slots as usize
            });
        }

        let now = Instant::now();
        let done = self.waiters.extract_if(.., |waiter| !waiter.granted.is_empty() || waiter.deadline <= now);
        done.map(|waiter| answering(waiter.reply, waiter.granted)).collect()
    }

    async fn write(&mut self, output: Output) -> Result<(), JournalError> {
        if output.sweeps.is_empty() && output.control.is_empty() {
            return Ok(());
        }

        for (id, events) in output.sweeps {
            let has_finished = events.iter().any(|event| event.change == Change::Finished);
            let sweep = &self.scheduler.sweeps[&id];
            let batch: Vec<_> = events.into_iter().map(|event| entries::of_event(event, sweep)).collect();

            let length = self.append(Stream::Sweep(id), &batch).await?;
            if has_finished || length % SNAPSHOT_EVERY < batch.len() as u64 {
                self.snapshot(id, length).await;
            }
        }
        if !output.control.is_empty() {
            self.append(
                Stream::Control,
                &output.control.into_iter().map(entries::of_control_event).collect::<Vec<_>>(),
            )
            .await?;
        }

        self.written.send_replace(());
        Ok(())
    }

    /// Appends a batch, however long the journal is away, and returns the stream's new length. The
    /// scheduler is already ahead of the journal, so there is no way on but this one.
    async fn append(&mut self, stream: Stream, batch: &[Entry]) -> Result<u64, JournalError> {
        let length = self.lengths.entry(stream).or_default();
        let mut has_warned = false;
        loop {
            match self.journal.append(stream, self.epoch, *length, batch).await {
                Ok(()) => break,
                Err(error @ JournalError::Unavailable { .. }) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("{error}. Nothing is acknowledged until it is back.");
                    }
                    tokio::time::sleep(JOURNAL_RETRY).await;
                }
                Err(error) => return Err(error),
            }
        }
        *length += batch.len() as u64;
        Ok(*length)
    }

    async fn snapshot(&self, id: SweepId, length: u64) {
        let saved = match follower::snapshot(&self.scheduler.sweeps[&id], length) {
            Ok(snapshot) => self
                .journal
                .save_snapshot(Stream::Sweep(id), snapshot)
                .await
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Err(error) = saved {
            tracing::warn!("cannot store a snapshot, so the next start will be slower: {error}");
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
