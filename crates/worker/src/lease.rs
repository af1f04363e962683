//! A lease in a worker's hands: the way to tell of its job, and the allowance that pays for its calls.

use std::sync::{
    self, PoisonError, Weak,
    atomic::{AtomicI32, Ordering},
};

use async_trait::async_trait;
use loopyard_api::pb;
use loopyard_core::{Assignment, Call, LeaseId, Money, Progress, Suspension, Update, Wait};
use loopyard_models::{Meter, Permit, Waiting};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    link::{Link, RETRY_INTERVAL},
    outbox::Outbox,
};

pub(crate) struct Lease {
    pub(crate) id: LeaseId,
    /// Asks the job to store its work and hand the lease back, once its present step is done.
    pub(crate) recall: CancellationToken,
    /// Cuts that step short.
    pub(crate) interrupt: CancellationToken,
    /// The lease is no longer this worker's. It is recalled too, and only its spending still matters.
    pub(crate) revoke: CancellationToken,
    pub(crate) priority: AtomicI32,
    waiting: sync::Mutex<Vec<Weak<Waiting>>>,
    is_budgeted: bool,
    link: Link,
    outbox: Outbox,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    updates: u64,
    allowance: Money,
    charged: Money,
}

impl Lease {
    pub(crate) fn new(assignment: &Assignment, link: Link, outbox: Outbox) -> Self {
        let (revoke, interrupt) = (CancellationToken::new(), CancellationToken::new());
        Self {
            id: assignment.lease,
            recall: revoke.child_token(),
            interrupt,
            revoke,
            priority: assignment.priority.into(),
            waiting: sync::Mutex::default(),
            is_budgeted: assignment.budgeted,
            link,
            outbox,
            books: Mutex::default(),
        }
    }

    /// Its calls that are waiting for a provider.
    pub(crate) fn waits(&self) -> Vec<Wait> {
        let waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let calls = waiting.iter().filter_map(Weak::upgrade);
        calls
            .map(|call| Wait { lease: self.id, provider: call.provider.clone(), time: call.since.elapsed() })
            .collect()
    }

    /// Queues an update.
    pub(crate) async fn tell(&self, progress: Progress) {
        self.post(progress, None).await;
    }

    /// Sends the last update, and waits until it is durable.
    pub(crate) async fn close(&self, progress: Progress) {
        let (receipt, delivered) = oneshot::channel();
        self.post(progress, Some(receipt)).await;
        // The outbox closes only when the worker has given up waiting.
        delivered.await.unwrap_or_default();
    }

    async fn post(&self, progress: Progress, receipt: Option<oneshot::Sender<()>>) {
        let mut books = self.books.lock().await;
        let Ok(place) = self.outbox.reserve().await else { return };
        books.updates += 1;
        place.send((Update { lease: self.id, number: books.updates, progress }, receipt));
    }
}

#[async_trait]
impl Meter for Lease {
    async fn reserve(&self, greatest: Money) -> Result<(), Suspension> {
        let mut books = self.books.lock().await;
        let least = books.charged + greatest;
        if !self.is_budgeted || least <= books.allowance {
            return Ok(());
        }

        // Waiting keeps the sandbox, so a trial is broken off only when the money is really gone.
        let ask = async {
            loop {
                match self.link.allow(self.id, books.charged, greatest).await {
                    Ok(allowance) if !allowance.wait => return allowance.total,
                    Ok(_) | Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
                }
            }
        };
        books.allowance = self.recall.run_until_cancelled(ask).await.ok_or(Suspension::Drained)?;
        if least <= books.allowance { Ok(()) } else { Err(Suspension::Budget(greatest)) }
    }

    async fn record(&self, call: Call) {
        self.books.lock().await.charged += call.greatest;
        self.tell(Progress::Call(call)).await;
    }

    /// While the coordinator is away, nobody knows what the other workers are sending, so calls wait.
    async fn permit(&self, provider: &str, tokens: u64) -> Result<Option<Permit>, Suspension> {
        let ask = async {
            loop {
                let priority = self.priority.load(Ordering::Relaxed);
                match self
                    .link
                    .permit(pb::PermitRequest { provider: provider.into(), tokens, priority })
                    .await
                {
                    Ok(permit) => return Some(permit),
                    Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
                }
            }
        };
        self.recall.run_until_cancelled(ask).await.ok_or(Suspension::Drained)
    }

    fn note(&self, call: Weak<Waiting>) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|call| call.strong_count() > 0);
        waiting.push(call);
    }
}
