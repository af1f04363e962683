//! A wait for a command: its deadline, and the heartbeats that keep the stream open meanwhile.

use std::{
    io,
    time::{Duration, Instant},
};

use crate::{
    frames::garbled,
    link::Link,
    messages::{Exit, Request},
};

/// A wait that ends later than this was frozen, with its command, as a paused container is.
const SHORTEST_FREEZE: Duration = Duration::from_secs(2);

pub struct Watch {
    deadline: Instant,
    interval: Duration,
    heartbeat: Instant,
    /// Whether the worker has asked for the wait to end.
    pub is_woken: bool,
}

impl Watch {
    pub fn new(timeout_millis: u64, heartbeat_millis: u64) -> Self {
        let (now, interval) = (Instant::now(), Duration::from_millis(heartbeat_millis));
        let deadline = now + Duration::from_millis(timeout_millis);
        Self { deadline, interval, heartbeat: now + interval, is_woken: false }
    }

    /// Why the command must end, if it must.
    pub fn cut_short(&mut self, link: &mut Link) -> io::Result<Option<Exit>> {
        let now = Instant::now();
        let lateness = now.saturating_duration_since(self.next_look());
        if lateness > SHORTEST_FREEZE {
            self.deadline += lateness + self.interval;
        }

        match link.request()? {
            Some(Request::Interrupt) => return Ok(Some(Exit::Interrupted)),
            Some(Request::Wake) => self.is_woken = true,
            Some(_) => return Err(garbled("a request came during a command")),
            None if now >= self.deadline => return Ok(Some(Exit::TimedOut)),
            None if now >= self.heartbeat => {
                link.heartbeat()?;
                self.heartbeat = now + self.interval;
            }
            None => {}
        }
        Ok(None)
    }

    fn next_look(&self) -> Instant {
        self.deadline.min(self.heartbeat)
    }

    pub fn pause(&self) -> Duration {
        self.next_look().saturating_duration_since(Instant::now())
    }
}
