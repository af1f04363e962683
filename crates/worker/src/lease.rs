//! A lease in a worker's hands: the way to tell of its job, and the allowance that pays for its calls.

use async_trait::async_trait;
use loopyard_core::{Call, LeaseId, Money, Progress, Suspension, Update};
use loopyard_models::Meter;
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
    pub(crate) fn new(id: LeaseId, is_budgeted: bool, link: Link, outbox: Outbox) -> Self {
        let (revoke, interrupt) = (CancellationToken::new(), CancellationToken::new());
        Self {
            id,
            recall: revoke.child_token(),
            interrupt,
            revoke,
            is_budgeted,
            link,
            outbox,
            books: Mutex::default(),
        }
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
}
