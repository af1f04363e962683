//! What the builder needs of a coordinator.

use loopyard_core::{Digest, Money, Plan, Round, Row, SweepId, SweepStatus, TrialId};
use loopyard_store::Blobs;

/// Reads recorded sweeps, and runs new ones.
#[allow(async_fn_in_trait, reason = "the builder is never sent to another thread")]
pub trait Server {
    /// The blobs of the recorded sweeps.
    fn blobs(&self) -> &Blobs;

    /// All sweeps, the latest first.
    async fn sweeps(&self) -> anyhow::Result<Vec<SweepStatus>>;

    /// A sweep's results.
    async fn rows(&self, sweep: SweepId) -> anyhow::Result<Vec<Row>>;

    /// A trial's rounds.
    async fn rounds(&self, trial: TrialId) -> anyhow::Result<Vec<Round>>;

    /// A trial's last record, if it has one.
    async fn record(&self, trial: TrialId) -> anyhow::Result<Option<Digest>>;

    /// Runs a plan, or resumes its unfinished sweep, until it ends or cannot go on. `blobs` holds those that are new.
    async fn run(&self, plan: Plan, blobs: Blobs, budget: Option<Money>) -> anyhow::Result<SweepStatus>;

    /// Tells the user that an earlier build's sweep is used again.
    fn note_reuse(&self, sweep: &SweepStatus);
}

/// A sweep of drafts or replays lacks some verdicts. Once it has them, the same build goes on.
#[derive(Debug, thiserror::Error)]
#[error("the sweep {} has trials with no verdict", .0.id)]
pub struct Unfinished(pub SweepStatus);
