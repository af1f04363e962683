//! Tells from a failed pull's message, an engine's or a kubelet's, how long it is worth trying again.

use std::time::Duration;

/// Docker Hub counts pulls over six hours.
const THROTTLED: Duration = Duration::from_secs(7 * 3600);
const THROTTLING_WORDS: [&str; 4] = ["toomanyrequests", "too many requests", "qps exceeded", "rate limit"];

/// A registry that cannot be reached at all may be restarting, and may as well be misspelt.
const UNREACHABLE: Duration = Duration::from_secs(20);
const UNREACHABLE_WORDS: [&str; 6] = [
    "connection refused",
    "no such host",
    "unreachable",
    "server misbehaving",
    "x509:",
    "failure in name resolution",
];

/// The ways of saying "not found" and "denied".
const PERMANENT_WORDS: [&str; 16] = [
    "not found",
    "manifest unknown",
    "name unknown",
    "does not exist",
    "no matching manifest",
    "no match for platform",
    "no image found",
    "is not present",
    "invalid reference",
    "invalidimagename",
    "denied",
    "forbidden",
    "unauthorized",
    "authentication required",
    "authorization failed",
    "no basic auth credentials",
];

/// For resets, timeouts, a server's errors and all that is not known.
const FALTERING: Duration = Duration::from_secs(15 * 60);

/// How long to keep trying a pull that failed for this reason, or nothing if it would always fail so.
pub fn pull_patience(reason: &str) -> Option<Duration> {
    let reason = reason.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|it| reason.contains(it));
    if says(&THROTTLING_WORDS) {
        Some(THROTTLED)
    } else if says(&PERMANENT_WORDS) {
        None
    } else if says(&UNREACHABLE_WORDS) {
        Some(UNREACHABLE)
    } else {
        Some(FALTERING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_image_that_is_missing_or_denied_is_given_up_at_once() {
        for (reason, patience) in [
            ("toomanyrequests: You have reached your unauthenticated pull rate limit", Some(THROTTLED)),
            ("unexpected status from HEAD request: 429 Too Many Requests", Some(THROTTLED)),
            ("read tcp 10.0.0.2:40403->10.0.0.1:443: read: connection reset by peer", Some(FALTERING)),
            ("words that nobody has seen", Some(FALTERING)),
            ("dial tcp 127.0.0.1:1: connect: connection refused", Some(UNREACHABLE)),
            ("manifest for a:1 not found: manifest unknown", None),
            ("pull access denied for a, repository does not exist or may require 'docker login'", None),
        ] {
            assert_eq!(pull_patience(reason), patience, "{reason}");
        }
    }
}
