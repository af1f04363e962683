//! An outside agent's calls that are under way, each with the connection that waits for it.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use loopyard_core::{Api, Digest, Tally};
use loopyard_models::{Answer, ModelError, Models, Relay};
use loopyard_sandbox::{HttpAnswer, Sandbox, SandboxError};
use loopyard_time::Stopwatch;
use tokio::time::{Instant, sleep_until};

use super::answers;

/// A stream that has waited so long is begun, and gets a keep-alive. Until then, an error can still have its status.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct Calls {
    /// The trial's models, with an interrupt that cuts only these calls.
    models: Models,
    running: FuturesUnordered<BoxFuture<'static, Ended>>,
    /// By the connection that each call first came on.
    callers: BTreeMap<u64, Caller>,
    /// Since there has been a call under way.
    busy: Stopwatch,
    /// The time that the models have taken since then, and how much of it has been counted.
    worked: Duration,
    counted: Duration,
}

/// Who waits for a call.
pub(super) struct Caller {
    /// A hash of the request's body.
    pub(super) request: Digest,
    /// The API that it speaks.
    pub(super) api: Api,
    pub(super) has_hung_up: bool,
    /// Whether its answer has begun as a stream.
    pub(super) is_in_stream: bool,
    connection: u64,
    /// When it is due a keep-alive, if it asked for a stream.
    due: Option<Instant>,
}

/// A call that is over.
pub(super) struct Ended {
    id: u64,
    pub(super) relay: Relay,
    pub(super) result: Result<Answer, ModelError>,
    pub(super) tally: Tally,
}

impl Calls {
    pub(super) fn new(models: &Models) -> Self {
        Self {
            models: Models { interrupt: models.interrupt.child_token(), ..models.clone() },
            running: FuturesUnordered::new(),
            callers: BTreeMap::new(),
            busy: Stopwatch::start(),
            worked: Duration::ZERO,
            counted: Duration::ZERO,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.callers.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.callers.is_empty()
    }

    /// Starts a call whose model has so much time.
    pub(super) fn start(&mut self, caller: Caller, relay: Relay, time: Duration) {
        if self.is_empty() {
            (self.busy, self.worked, self.counted) = (Stopwatch::start(), Duration::ZERO, Duration::ZERO);
        }
        let (id, models) = (caller.connection, self.models.clone());
        self.callers.insert(id, caller);

        let call = async move {
            let mut tally = Tally::default();
            let result = models.relay(&relay, time, &mut tally).await;
            Ended { id, relay, result, tally }
        };
        self.running.push(call.boxed());
    }

    /// Gives a caller the call of one that asked the same and hung up, or else gives the caller back.
    pub(super) fn rejoin(&mut self, caller: Caller) -> Option<Caller> {
        match self.callers.values_mut().find(|it| it.has_hung_up && it.request == caller.request) {
            Some(earlier) => *earlier = caller,
            None => return Some(caller),
        }
        None
    }

    pub(super) fn note_hang_up(&mut self, connection: u64) {
        for caller in self.callers.values_mut().filter(|caller| caller.connection == connection) {
            (caller.has_hung_up, caller.due) = (true, None);
        }
    }

    /// Waits until a call ends, or a keep-alive is due. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Option<Ended> {
        let due = self.callers.values().filter_map(|caller| caller.due).min();
        tokio::select! {
            Some(ended) = self.running.next() => Some(ended),
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
            else => std::future::pending().await,
        }
    }

    pub(super) fn take_caller(&mut self, ended: &Ended) -> Caller {
        self.callers.remove(&ended.id).expect("each call has a caller until it has ended")
    }

    /// The part of a reply's time that is the agent's. Calls that overlap count once, and waits for a provider never.
    pub(super) fn count_time(&mut self, elapsed: Duration) -> Duration {
        self.worked += elapsed;
        let total = self.worked.min(self.busy.elapsed()).max(self.counted);
        total - std::mem::replace(&mut self.counted, total)
    }

    pub(super) async fn send_keep_alives(&mut self, sandbox: &mut Sandbox) -> Result<(), SandboxError> {
        let now = Instant::now();
        for caller in self.callers.values_mut().filter(|caller| caller.due.is_some_and(|due| due <= now)) {
            if !std::mem::replace(&mut caller.is_in_stream, true) {
                sandbox.begin_stream(caller.connection).await?;
            }
            sandbox.send_part(caller.connection, answers::keep_alive(caller.api), false).await?;
            caller.due = Some(now + KEEP_ALIVE_INTERVAL);
        }
        Ok(())
    }

    /// Cuts every call short. Each still records what it may have cost.
    pub(super) async fn cut(self) -> Vec<Ended> {
        self.models.interrupt.cancel();
        self.running.collect().await
    }
}

impl Caller {
    pub(super) fn new(connection: u64, request: Digest, relay: &Relay) -> Self {
        let due = relay.is_streamed.then(|| Instant::now() + KEEP_ALIVE_INTERVAL);
        Self {
            request,
            api: relay.config.model.api,
            has_hung_up: false,
            is_in_stream: false,
            connection,
            due,
        }
    }

    pub(super) async fn answer(
        &self,
        answer: &HttpAnswer,
        sandbox: &mut Sandbox,
    ) -> Result<(), SandboxError> {
        match self.is_in_stream {
            true => sandbox.send_part(self.connection, answer.body.clone(), true).await,
            false => sandbox.answer(self.connection, answer).await,
        }
    }
}
