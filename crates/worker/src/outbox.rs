//! Ships updates to the coordinator in order, in batches, and for as long as it takes.

use loopyard_core::Update;
use tokio::sync::{mpsc, oneshot};

use crate::link::{Link, RETRY_INTERVAL};

/// How many updates may wait out an outage. Past it, trials wait too.
const CAPACITY: usize = 65_536;

/// The most updates in one call.
const BATCH: usize = 1024;

/// An update, and who is waiting to hear that it is durable.
pub(crate) type Letter = (Update, Option<oneshot::Sender<()>>);

pub(crate) type Outbox = mpsc::Sender<Letter>;

/// An outbox, and the work of emptying it, which ends once every copy of it is dropped.
pub(crate) fn open(link: Link) -> (Outbox, impl Future<Output = ()>) {
    let (outbox, letters) = mpsc::channel(CAPACITY);
    (outbox, ship(link, letters))
}

async fn ship(link: Link, mut letters: mpsc::Receiver<Letter>) {
    let mut batch = Vec::new();
    while letters.recv_many(&mut batch, BATCH).await > 0 {
        let (updates, receipts): (Vec<_>, Vec<_>) = batch.drain(..).unzip();

        while let Err(status) = link.deliver(updates.clone()).await {
            tracing::debug!("cannot deliver {} updates yet: {}", updates.len(), status.message());
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        for receipt in receipts.into_iter().flatten() {
            // Only a job that was abandoned is not listening.
            receipt.send(()).unwrap_or_default();
        }
    }
}
