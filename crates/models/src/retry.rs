//! Whether a call that failed is tried again, and when.

use std::time::Duration;

use loopyard_core::{Fault, Model, Suspension};

use crate::{
    Endpoint, ModelError,
    failure::{Failure, Kind},
};

/// The first wait before a call is tried again. Each is twice the last, up to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A provider that asks for a longer wait than this is paused, so that the trial frees its sandbox.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(600);

/// A provider that has never answered is more likely misnamed than down, so it gets only these retries.
const RETRIES_FOR_A_STRANGER: u32 = 1;

/// How long to wait before trying again, if that is worth doing.
pub(crate) fn next_wait(endpoint: &Endpoint, failure: &Failure, retries: u32) -> Option<Duration> {
    let allowed = match failure.kind {
        Kind::Unreachable if !endpoint.has_answered() => {
            RETRIES_FOR_A_STRANGER.min(endpoint.provider.retries)
        }
        Kind::Passing | Kind::Throttled | Kind::Unreachable => endpoint.provider.retries,
        Kind::Blocked | Kind::Overflow | Kind::Rejected => 0,
    };
    if retries >= allowed {
        return None;
    }

    // The jitter keeps trials that failed together from coming back together.
    match failure.retry_after {
        Some(asked) => (asked <= LONGEST_ASKED_WAIT).then(|| asked.mul_f64(rand::random_range(1.0..1.25))),
        None => {
            let doubled = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(retries));
            Some(doubled.min(LONGEST_WAIT).mul_f64(rand::random_range(0.75..1.25)))
        }
    }
}

pub(crate) fn give_up(model: &Model, kind: Kind, reason: String) -> ModelError {
    let name = model.name();
    match kind {
        Kind::Overflow => ModelError::Overflow(reason),
        Kind::Passing => ModelError::Fault(Fault::passing(format!("`{name}` kept failing: {reason}"))),
        Kind::Rejected => ModelError::Fault(Fault::lasting(format!("`{name}` refused a request: {reason}"))),
        Kind::Throttled | Kind::Unreachable | Kind::Blocked => {
            let reason = format!("{} (calling `{name}`)", reason.trim_end_matches('.'));
            ModelError::Suspended(Suspension::Provider { name: model.provider.clone(), reason })
        }
    }
}
