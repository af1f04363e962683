//! How long ago each file of a new sandbox is dated.
//!
//! Make, Cargo, Ninja and setuptools rebuild what is older than its source. Stored files have no times, so they are
//! given an order in which nothing that was built earlier passes for fresh.

use std::time::Duration;

use loopyard_sandbox::is_compiled;

const HOUR: Duration = Duration::from_secs(3600);

/// What has been built by someone else, or may have been. It is older than any image.
pub(crate) const OUTPUT: Duration = HOUR.saturating_mul(24 * 365 * 20);

/// Source that is as `setup` saw it.
pub(crate) const UNCHANGED: Duration = HOUR.saturating_mul(3);

/// What was built from that source: by `setup`, or in a file of the task's own that its ignore rules name.
pub(crate) const BUILT: Duration = HOUR.saturating_mul(2);

/// A new file that the task does not know. It may be source, or it may have been made from source that changed later.
pub(crate) const ADDED: Duration = HOUR;

/// Source that has changed, and the hidden tests.
pub(crate) const CHANGED: Duration = Duration::ZERO;

/// The age of a file that starts with `head`, and would otherwise have this one.
pub(crate) fn unless_compiled(head: &[u8], age: Duration) -> Duration {
    if is_compiled(head) { OUTPUT } else { age }
}
