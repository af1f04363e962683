//! Where a trial's calls get their money and their turn, and are recorded.

use std::sync::Weak;

use async_trait::async_trait;
use loopyard_core::{Call, CallReport, Money, Need, Suspension};
use tokio::time::Instant;

/// Where a trial's spending is accounted for.
#[async_trait]
pub trait Meter: Send + Sync {
    /// Sets money aside for a call, and returns how much: from the least that it needs to the full amount.
    async fn reserve(&self, need: Need) -> Result<Money, Suspension>;

    /// Frees what was set aside for a call that is over.
    fn release(&self, reserved: Money);

    /// Records a call.
    async fn record(&self, call: Call);

    /// Waits for the turn of a call to a `PROVIDER/ID`, whose prompt counts about so many tokens toward its limits.
    async fn permit(&self, _model: &str, _tokens: u64) -> Result<Permit, Suspension> {
        Ok(Box::new(drop))
    }

    /// Notes that a call is waiting, for as long as this can be upgraded.
    fn note(&self, _waiting: Weak<Waiting>) {}

    /// Ends once calls must be cut off, since the budget may no longer be holding money for them.
    async fn lapse(&self) {
        std::future::pending().await
    }
}

/// Leave to make a call, until it is dropped or is called with how the call went.
pub type Permit = Box<dyn FnOnce(CallReport) + Send>;

/// A call that is waiting for its turn, or to be tried again.
#[derive(Debug)]
pub struct Waiting {
    /// Its model, as `PROVIDER/ID`.
    pub model: String,
    /// When it was first ready to be sent.
    pub since: Instant,
}
