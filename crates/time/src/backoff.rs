//! The waits between tries at a journal, a coordinator, a cluster, a repository or a webhook.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Most outages of Loopyard's own parts are a restart or a failover, whose end should be noticed soon.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Waits that double up to a bound. Each is lengthened at random by up to as much again, so that callers which
/// failed together do not return together.
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Waits from `first` to `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        Self(policy.without_max_times().with_jitter().build())
    }

    /// Waits before the next try.
    pub async fn wait(&mut self) {
        self.wait_at_least(Duration::ZERO).await;
    }

    /// The same, for a server that has asked for some time.
    pub async fn wait_at_least(&mut self, asked: Duration) {
        tokio::time::sleep(self.0.next().unwrap_or(LONGEST_WAIT).max(asked)).await;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(FIRST_WAIT, LONGEST_WAIT)
    }
}
