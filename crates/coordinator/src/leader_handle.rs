//! What a leading coordinator offers to the actions that run beside it.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use loopyard_core::{ClosedSweep, Demand};
use loopyard_store::{JournalError, Stream};
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::{leader::Handle, scheduler::FleetNews, services::Services};

/// Finished sweeps are looked for at least this often, and at most so.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// How often the journal is asked whether it is there.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// A way to a coordinator that leads. It is cheap to clone.
#[derive(Clone)]
pub struct LeaderHandle {
    pub(crate) handle: Handle,
    pub(crate) services: Services,
}

impl LeaderHandle {
    /// The work for a fleet of worker pods. Any trouble with that fleet is shown with the sweeps that need it.
    pub async fn demand(&self, trouble: Option<String>) -> Result<Demand, Status> {
        let asked = self.handle.decide(|scheduler| {
            scheduler.fleet = Some(FleetNews { trouble });
            scheduler.demand()
        });
        asked.await
    }

    /// Waits until the journal has not answered for so long, and returns its last error.
    pub async fn outage(&self, longest: Duration) -> JournalError {
        let mut answered = Instant::now();
        loop {
            sleep(PROBE_INTERVAL).await;
            match self.services.views.journal.read(Stream::Control, 0, 1).await {
                Ok(_) => answered = Instant::now(),
                Err(error) if answered.elapsed() > longest => return error,
                Err(_) => {}
            }
        }
    }

    /// Moves each sweep to blobs once it has been finished for so long.
    pub async fn archive(&self, after: Duration) -> Infallible {
        loop {
            let due = self.handle.decide(move |scheduler| {
                let now = Timestamp::now();
                let closed = scheduler.control.closed.values();
                closed
                    .filter(|it| !it.is_archived && it.finished_at + after <= now)
                    .map(|it| ClosedSweep::clone(it))
                    .collect::<Vec<_>>()
            });
            // While the journal is away, there is nothing to be done.
            for closed in due.await.unwrap_or_default() {
                let id = closed.id;
                match self.services.views.journal.archive(Stream::Sweep(id)).await {
                    // If the note is lost, the next look finds nothing left to move, and notes that.
                    Ok(()) => drop(self.handle.decide(|scheduler| scheduler.note_archived(closed)).await),
                    Err(error) => tracing::warn!("cannot archive the sweep {id} yet: {error}"),
                }
            }
            sleep(after.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }
}
