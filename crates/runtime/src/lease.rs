//! What a job needs of its lease: a way to report progress, and the signals to stop.

use std::sync::Arc;

use async_trait::async_trait;
use loopyard_core::{Fault, Halt, LiveTurn, Progress, Suspension};
use tokio_util::sync::CancellationToken;

/// Where a job's updates go.
#[async_trait]
pub trait ProgressSink: Send + Sync {
    /// Queues an update.
    async fn send(&self, progress: Progress);

    /// Keeps a trial's latest turns, for whoever looks at the trial before they are stored.
    fn show(&self, turns: Vec<LiveTurn>);
}

/// A job's view of its lease.
pub struct LeaseHandle {
    /// Asks the job to store its work and hand the lease back, once its present step is done.
    pub recall: CancellationToken,
    /// Cuts that step short.
    pub interrupt: CancellationToken,
    /// The lease is no longer this worker's, so nothing more is worth storing.
    pub revoke: CancellationToken,
    /// Whether calls are paid for from an allowance.
    pub is_budgeted: bool,
    /// Where updates go.
    pub progress: Arc<dyn ProgressSink>,
}

impl LeaseHandle {
    /// Does work that costs nothing to do again, and so is simply dropped if the lease is recalled.
    pub async fn unless_recalled<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Halt> {
        Ok(self.recall.run_until_cancelled(work).await.ok_or(Suspension::Drained)??)
    }
}
