//! How long a call must wait for its permit.

use tokio::time::Instant;

/// Why a call must wait.
#[derive(Debug, PartialEq)]
pub(super) enum Delay {
    Until(Instant),
    UntilOneEnds,
}
