//! Tells a failure that may be the machine's doing, and runs such work again beside the solution before that counts.

use std::{pin::pin, sync::LazyLock, time::Duration};

use futures::future::{Either, select};
use loopyard_core::{Fault, TestRun};
use loopyard_time::Backoff;
use regex::Regex;

/// How often the work is run beside the solution while both fail so, and the waits in between.
const MAX_TRIES: usize = 4;
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A shell gives this, plus its number, as the status of a command that a signal ended.
const SIGNALLED: i32 = 128;

/// What the C library, the usual runtimes and test runners print for a kill, a shortage, a deadline or a lost network.
static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"\bKilled\b|\bTerminated\b|SIGKILL|SIGTERM|signal: (9|killed)|node down|crashed while running",
        "No space left on device|ENOSPC|Disk quota exceeded|Cannot allocate memory|ENOMEM|Resource temporarily unavailable",
        r"(?i:timed out)|Timeout ?\(?>|Exceeded timeout|Timeout of \d+|TimeoutE|ETIMEDOUT",
        "Temporary failure|Could not resolve|Name or service not known|dns error|EAI_AGAIN|ENOTFOUND|no such host",
        "Network is unreachable|No route to host|Connection reset|ECONNRESET|Too Many Requests|Bad Gateway|Service Unavailable",
    ];
    Regex::new(&signs.join("|")).expect("the pattern is valid")
});

/// Whether a run that failed did not end by itself, or speaks of something that a machine can cause.
pub(crate) fn may_be_the_machines(run: &TestRun) -> bool {
    run.exit_status.is_none_or(|status| status > SIGNALLED) || SIGNS.is_match(&run.log)
}

/// The tries at work whose failure is in doubt.
pub(crate) struct Retries {
    made: usize,
    backoff: Backoff,
}

impl Retries {
    pub(crate) fn new() -> Self {
        Self { made: 0, backoff: Backoff::new(FIRST_WAIT, LONGEST_WAIT) }
    }

    /// Runs the work and the control at once. Each tells whether it failed in a way that may be the machine's.
    ///
    /// The work's result counts unless both did. Then there is nothing, and the caller tries again.
    pub(crate) async fn beside<T>(
        &mut self,
        work: impl Future<Output = Result<(T, bool), Fault>>,
        control: impl Future<Output = Result<bool, Fault>>,
    ) -> Result<Option<T>, Fault> {
        if self.made > 0 {
            self.backoff.wait().await;
        }
        let (result, are_both_hit) = match select(pin!(work), pin!(control)).await {
            Either::Left((worked, control)) => {
                let (result, is_hit) = worked?;
                (result, is_hit && control.await?)
            }
            Either::Right((is_control_hit, work)) => {
                let (result, is_hit) = work.await?;
                (result, is_hit && is_control_hit?)
            }
        };

        self.made += 1;
        if are_both_hit && self.made == MAX_TRIES {
            return Err(Fault::transient(
                "the tests timed out, were killed or lost their network, and so did those of the solution beside them",
            ));
        }
        Ok((!are_both_hit).then_some(result))
    }
}
