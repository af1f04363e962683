//! Time that leaves out any for which this process was stopped, as by Ctrl-Z, SIGSTOP or a paused container.
//!
//! A thread notes the time at short intervals. A long gap between two notes was a stop.

use std::{pin::pin, sync::LazyLock, thread, time::Duration};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_millis(250);

/// A thread that is merely waiting for a core is not this late.
const SHORTEST_STOP: Duration = Duration::from_secs(1);

struct Stops {
    last_seen: std::time::Instant,
    total: Duration,
}

static STOPS: LazyLock<Mutex<Stops>> = LazyLock::new(|| {
    // This thread lasts as long as the process.
    thread::spawn(|| {
        loop {
            thread::sleep(INTERVAL);
            time_stopped();
        }
    });
    Mutex::new(Stops { last_seen: std::time::Instant::now(), total: Duration::ZERO })
});

/// Every reader looks for a gap itself, since it may wake before the thread does.
fn time_stopped() -> Duration {
    let mut stops = STOPS.lock();
    let now = std::time::Instant::now();
    let gap = now - std::mem::replace(&mut stops.last_seen, now);
    if gap > SHORTEST_STOP {
        stops.total += gap;
    }
    stops.total
}

/// Measures the time for which this process has been running.
#[derive(Debug, Clone, Copy)]
pub struct Stopwatch {
    started: tokio::time::Instant,
    stopped_before: Duration,
}

impl Stopwatch {
    /// Starts one.
    pub fn start() -> Self {
        Self { stopped_before: time_stopped(), started: tokio::time::Instant::now() }
    }

    /// The time since its start.
    pub fn elapsed(&self) -> Duration {
        let passed = self.started.elapsed();
        passed.saturating_sub(time_stopped() - self.stopped_before)
    }
}

/// Gives up on some work after so much running time.
pub async fn timeout<T>(time: Duration, work: impl Future<Output = T>) -> Option<T> {
    let (stopwatch, mut work) = (Stopwatch::start(), pin!(work));
    loop {
        match tokio::time::timeout(time.saturating_sub(stopwatch.elapsed()), &mut work).await {
            Ok(value) => return Some(value),
            Err(_) if stopwatch.elapsed() >= time => return None,
            Err(_) => {}
        }
    }
}
