//! Whether a call that failed is tried again, and when.

use std::time::Duration;

use loopyard_core::{Fault, Model, Suspension};

use crate::{
    Endpoint, Filtered, ModelError,
    failure::{Failure, Kind},
};

/// The first wait before a call is tried again. Each is twice the last, up to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The coordinator spaces out the calls of a model that is throttled, so each need not wait long by itself.
const LONGEST_THROTTLED_WAIT: Duration = Duration::from_secs(4);

/// A provider that asks for a longer wait is asked again after this one.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(600);

/// An account that seems empty for longer than this is not merely over a limit by the minute.
const LONGEST_EXHAUSTION: Duration = Duration::from_secs(62);

/// A provider that has never answered is more likely misnamed than down, so it gets only these retries.
const RETRIES_FOR_A_STRANGER: u32 = 1;

/// One call's failures so far.
#[derive(Default)]
pub(crate) struct Retries {
    /// Those that count toward the provider's `retries`.
    counted: u32,
    all: u32,
    exhausted_for: Duration,
}

impl Retries {
    /// How long to wait before trying again, if that is worth doing.
    pub(crate) fn next_wait(&mut self, endpoint: &Endpoint, failure: &Failure) -> Option<Duration> {
        let wait = self.backoff(failure);
        let allowed = endpoint.provider.retries;
        self.all += 1;

        let goes_on = match failure.kind {
            Kind::Throttled | Kind::Overloaded => true,
            Kind::Exhausted => {
                let waited = self.exhausted_for;
                self.exhausted_for += wait;
                allowed > 0 && endpoint.has_served() && waited < LONGEST_EXHAUSTION
            }
            Kind::Unreachable if !endpoint.has_answered() => self.count(RETRIES_FOR_A_STRANGER.min(allowed)),
            Kind::Transient | Kind::Aborted | Kind::Unreachable => self.count(allowed),
            Kind::Blocked | Kind::ModelBlocked | Kind::Overflow | Kind::Filtered | Kind::Rejected => false,
        };
        goes_on.then_some(wait)
    }

    fn count(&mut self, allowed: u32) -> bool {
        self.counted += 1;
        self.counted <= allowed
    }

    /// The jitter keeps trials that failed together from coming back together.
    fn backoff(&self, failure: &Failure) -> Duration {
        if let Some(asked) = failure.retry_after.filter(|asked| !asked.is_zero()) {
            return asked.min(LONGEST_ASKED_WAIT).mul_f64(rand::random_range(1.0..1.25));
        }
        let is_throttled = matches!(failure.kind, Kind::Throttled | Kind::Exhausted);
        let longest = if is_throttled { LONGEST_THROTTLED_WAIT } else { LONGEST_WAIT };
        let doubled = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.all));
        doubled.min(longest).mul_f64(rand::random_range(0.75..1.25))
    }
}

pub(crate) fn give_up(model: &Model, kind: Kind, reason: String) -> ModelError {
    let name = model.name();
    let bare = reason.trim_end_matches('.');
    match kind {
        Kind::Overflow => ModelError::Overflow(reason),
        Kind::Filtered => ModelError::Filtered(Box::new(Filtered { reason, answer: None })),
        Kind::Transient | Kind::Aborted => {
            Fault::transient(format!("`{name}` kept failing: {reason}")).into()
        }
        Kind::Rejected => Fault::permanent(format!("`{name}` refused a request: {reason}")).into(),
        Kind::ModelBlocked | Kind::Throttled | Kind::Overloaded => {
            Suspension::Provider { name, reason: bare.into() }.into()
        }
        Kind::Unreachable | Kind::Exhausted | Kind::Blocked => {
            let reason = format!("{bare} (calling `{name}`)");
            Suspension::Provider { name: model.provider.clone(), reason }.into()
        }
    }
}
