//! Measuring time and waiting: a stopwatch that stops when this process does, and the one retry policy.

mod backoff;
mod stopwatch;

pub use backoff::Backoff;
pub use stopwatch::{Stopwatch, timeout};
