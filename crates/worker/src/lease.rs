//! A lease in a worker's hands: the way to tell of its job, and the allowance that pays for its calls.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use loopyard_core::{
    Assignment, Call, LeaseId, LiveTurn, LiveView, Money, Need, Progress, Suspension, Update, Wait,
};
use loopyard_models::{Meter, Permit, Waiting};
use loopyard_runtime::{LeaseHandle, ProgressSink};
use loopyard_time::{Backoff, Stopwatch, timeout};
use tokio::{
    sync::{Mutex, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{account::Account, link::Link, outbox::Outbox};

/// Every call waits a moment for its permit. Only a longer wait is a provider's doing.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);

/// The latest heartbeat that was answered.
#[derive(Clone, Copy)]
pub(crate) struct Renewal {
    pub(crate) sent_at: Instant,
    /// Started at the same moment.
    pub(crate) stopwatch: Stopwatch,
    /// How long it keeps the worker's leases.
    pub(crate) term: Duration,
}

pub(crate) type Renewals = watch::Receiver<Option<Renewal>>;

pub(crate) struct Lease {
    pub(crate) id: LeaseId,
    /// Asks the job to store its work and hand the lease back, once its present step is done.
    pub(crate) recall: CancellationToken,
    /// Cuts that step short.
    pub(crate) interrupt: CancellationToken,
    /// The lease is no longer this worker's. It is recalled too, and only its spending still matters.
    pub(crate) revoke: CancellationToken,
    pub(crate) priority: AtomicI32,
    waiting: parking_lot::Mutex<Vec<Weak<Waiting>>>,
    /// The model that has a call under way, and since when.
    calling: parking_lot::Mutex<Option<(String, Instant)>>,
    latest_turns: parking_lot::Mutex<Vec<LiveTurn>>,
    is_budgeted: bool,
    link: Link,
    outbox: Outbox,
    renewals: Renewals,
    updates: Mutex<u64>,
    account: parking_lot::Mutex<Account>,
    /// Tells when the latest call's record is durable.
    receipt: parking_lot::Mutex<Option<oneshot::Receiver<()>>>,
    /// Held while a call gets its money.
    reserving: Mutex<()>,
}

impl Lease {
    pub(crate) fn new(assignment: &Assignment, link: Link, outbox: Outbox, renewals: Renewals) -> Self {
        let (revoke, interrupt) = (CancellationToken::new(), CancellationToken::new());
        Self {
            id: assignment.lease,
            recall: revoke.child_token(),
            interrupt,
            revoke,
            priority: assignment.priority.into(),
            waiting: parking_lot::Mutex::default(),
            calling: parking_lot::Mutex::default(),
            latest_turns: parking_lot::Mutex::default(),
            is_budgeted: assignment.budgeted,
            link,
            outbox,
            renewals,
            updates: Mutex::default(),
            account: parking_lot::Mutex::default(),
            receipt: parking_lot::Mutex::default(),
            reserving: Mutex::default(),
        }
    }

    /// Its calls that are waiting for a provider.
    pub(crate) fn waits(&self) -> Vec<Wait> {
        let calls = self.waiting.lock();
        (calls.iter().filter_map(Weak::upgrade))
            .map(|call| Wait { lease: self.id, model: call.model.clone(), time: call.since.elapsed() })
            .filter(|wait| wait.time >= SHORTEST_WAIT)
            .collect()
    }

    /// What its trial is doing now.
    pub(crate) fn view(&self) -> LiveView {
        let calling = self.calling.lock().clone();
        let wait_reason = match (self.waits().first(), calling) {
            (Some(Wait { model, time, .. }), _) => {
                format!(
                    "Its call has waited {} s for `{model}`, which is limited or failing.",
                    time.as_secs()
                )
            }
            _ if self.reserving.try_lock().is_err() => "Its next call waits for room in the budget.".into(),
            (None, Some((model, since))) => {
                format!("It has waited {} s for a reply from `{model}`.", since.elapsed().as_secs())
            }
            (None, None) => "It waits for its sandbox: the setup, a tool or the tests.".into(),
        };
        LiveView { lease: self.id, wait_reason, turns: self.latest_turns.lock().clone() }
    }

    /// The part of the lease that its job sees.
    pub(crate) fn handle(self: &Arc<Self>) -> LeaseHandle {
        LeaseHandle {
            recall: self.recall.clone(),
            interrupt: self.interrupt.clone(),
            revoke: self.revoke.clone(),
            is_budgeted: self.is_budgeted,
            progress: Arc::<Self>::clone(self),
        }
    }

    /// Sends the last update, and waits until it is durable.
    pub(crate) async fn close(&self, progress: Progress) {
        let (receipt, delivered) = oneshot::channel();
        self.post(progress, Some(receipt)).await;
        // The outbox closes only when the worker has given up waiting.
        delivered.await.unwrap_or_default();
    }

    async fn post(&self, progress: Progress, receipt: Option<oneshot::Sender<()>>) {
        let mut updates = self.updates.lock().await;
        let Ok(place) = self.outbox.reserve().await else { return };
        *updates += 1;
        place.send((Update { lease: self.id, number: *updates, progress }, receipt));
    }

    /// Waits until the coordinator knows of the last call, and still holds this lease's allowance. If the worker is
    /// then lost, only the calls that are under way have to be written off.
    async fn wait_until_accounted(&self) {
        let receipt = self.receipt.lock().take();
        if let Some(receipt) = receipt {
            receipt.await.unwrap_or_default();
        }
        let is_fresh = |latest: &Option<Renewal>| latest.is_some_and(|it| it.sent_at.elapsed() < it.term / 2);
        // The sender goes only with the worker.
        drop(self.renewals.clone().wait_for(is_fresh).await);
    }

    /// Waiting keeps the sandbox, so a trial is broken off only when the money is really gone.
    async fn reserve_from_allowance(&self, need: Need) -> Result<Money, Suspension> {
        let _turn = self.reserving.lock().await;
        self.wait_until_accounted().await;
        if let Some(reserved) = self.account.lock().reserve_in_full(need) {
            return Ok(reserved);
        }

        let mut backoff = Backoff::default();
        loop {
            let has_other_calls = self.account.lock().reserved > Money::ZERO;
            let (spent, requested) = self.account.lock().request(need);
            if let Ok(allowance) = self.link.allow(self.id, spent, requested).await
                && !allowance.wait
            {
                match self.account.lock().reserve_granted(requested, allowance.total) {
                    Some(reserved) => return Ok(reserved),
                    None if !has_other_calls => return Err(Suspension::Budget(need.least)),
                    None => {}
                }
            }
            backoff.wait().await;
        }
    }
}

#[async_trait]
impl ProgressSink for Lease {
    async fn send(&self, progress: Progress) {
        self.post(progress, None).await;
    }

    fn show(&self, turns: Vec<LiveTurn>) {
        *self.calling.lock() = None;
        *self.latest_turns.lock() = turns;
    }
}

#[async_trait]
impl Meter for Lease {
    async fn reserve(&self, need: Need) -> Result<Money, Suspension> {
        if !self.is_budgeted {
            return Ok(need.full);
        }
        self.recall.run_until_cancelled(self.reserve_from_allowance(need)).await.ok_or(Suspension::Drained)?
    }

    fn release(&self, reserved: Money) {
        let mut account = self.account.lock();
        account.reserved = account.reserved - reserved;
    }

    async fn record(&self, call: Call) {
        *self.calling.lock() = None;
        self.account.lock().charged += call.max_cost;
        let (receipt, delivered) = self.is_budgeted.then(oneshot::channel).unzip();
        self.post(Progress::Call(call), receipt).await;
        *self.receipt.lock() = delivered;
    }

    /// While the coordinator is away calls wait, since the trial may by now be another worker's.
    async fn permit(&self, model: &str, tokens: u64) -> Result<Permit, Suspension> {
        let ask = async {
            let mut backoff = Backoff::default();
            loop {
                let priority = self.priority.load(Ordering::Relaxed);
                match self.link.permits.wait(model, tokens, priority).await {
                    Some(permit) => return permit,
                    None => backoff.wait().await,
                }
            }
        };
        let permit = self.recall.run_until_cancelled(ask).await.ok_or(Suspension::Drained)?;
        *self.calling.lock() = Some((model.into(), Instant::now()));
        Ok(permit)
    }

    fn note(&self, call: Weak<Waiting>) {
        let mut waiting = self.waiting.lock();
        waiting.retain(|call| call.strong_count() > 0);
        waiting.push(call);
    }

    async fn lapse(&self) {
        let mut renewals = self.renewals.clone();
        loop {
            let latest = renewals.borrow_and_update().filter(|_| self.is_budgeted);
            let Some(Renewal { stopwatch, term, .. }) = latest else { return std::future::pending().await };
            if !matches!(
                timeout(term.saturating_sub(stopwatch.elapsed()), renewals.changed()).await,
                Some(Ok(()))
            ) {
                return;
            }
        }
    }
}
