//! Ships updates to the coordinator in order, in batches, and for as long as it takes.

use std::time::Duration;

use loopyard_api::is_transient;
use loopyard_core::{Progress, Update};
use loopyard_store::Blobs;
use loopyard_time::Backoff;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};
use tonic::{Code, Status};

use crate::link::Link;

/// How many updates may wait out an outage. Past it, trials wait too.
const CAPACITY: usize = 65_536;

/// The most updates in one call.
const BATCH: usize = 1024;

/// The pause after a batch that nobody waited for. It ends early once somebody waits. A quiet worker's updates still
/// leave at once, and a busy one's share each call and each sync of the journal.
const GATHERING: Duration = Duration::from_millis(20);

/// An update, and who is waiting to hear that it is durable.
pub(crate) type QueuedUpdate = (Update, Option<oneshot::Sender<()>>);

pub(crate) type Outbox = mpsc::Sender<QueuedUpdate>;

/// Why the outbox cannot be emptied, while that is so, for the sweeps' users to see.
pub(crate) type DeliveryProblem = watch::Sender<Option<String>>;

/// An outbox, and the work of emptying it, which fails if the coordinator refuses what it is sent.
pub(crate) fn open(
    link: Link,
    blobs: Blobs,
    delivery_problem: DeliveryProblem,
) -> (Outbox, impl Future<Output = Result<(), Status>>) {
    let (outbox, queue) = mpsc::channel(CAPACITY);
    (outbox, ship(link, blobs, delivery_problem, queue))
}

async fn ship(
    link: Link,
    blobs: Blobs,
    delivery_problem: DeliveryProblem,
    mut queue: mpsc::Receiver<QueuedUpdate>,
) -> Result<(), Status> {
    let mut batch = Vec::new();
    while !batch.is_empty() || queue.recv_many(&mut batch, BATCH).await > 0 {
        let (updates, receipts): (Vec<Update>, Vec<_>) = batch.drain(..).unzip();

        // A blob is stored before the update that names it.
        let may_name_blobs = updates.iter().any(|update| !matches!(update.progress, Progress::Call(_)));
        if may_name_blobs {
            flush(&blobs, &delivery_problem).await;
        }

        let mut backoff = Backoff::default();
        while let Err(status) = link.deliver(updates.clone()).await {
            // A token that is being replaced may be unknown for a while. The heartbeat tells of that.
            if !is_transient(&status) && status.code() != Code::Unauthenticated {
                return Err(status);
            }
            tracing::debug!("cannot deliver {} updates yet: {}", updates.len(), status.message());
            backoff.wait().await;
        }
        if receipts.iter().all(Option::is_none) {
            timeout(GATHERING, gather(&mut queue, &mut batch)).await.unwrap_or_default();
        }
        for receipt in receipts.into_iter().flatten() {
            // Only a job that was abandoned is not listening.
            receipt.send(()).unwrap_or_default();
        }
    }
    Ok(())
}

/// Fills a batch, until it has an update that somebody waits for.
async fn gather(queue: &mut mpsc::Receiver<QueuedUpdate>, batch: &mut Vec<QueuedUpdate>) {
    loop {
        let known = batch.len();
        let count = queue.recv_many(batch, BATCH - known).await;
        if count == 0 || batch[known..].iter().any(|(_, receipt)| receipt.is_some()) {
            return;
        }
    }
}

async fn flush(blobs: &Blobs, delivery_problem: &DeliveryProblem) {
    let mut backoff = Backoff::default();
    while let Err(error) = blobs.store().flush().await {
        // The first words are kept, since a store's may differ with each try.
        if delivery_problem.borrow().is_none() {
            tracing::warn!("results are held back: {error}");
            delivery_problem.send_replace(Some(format!("A worker's results are held back: {error}")));
        }
        backoff.wait().await;
    }
    delivery_problem.send_replace(None);
}
