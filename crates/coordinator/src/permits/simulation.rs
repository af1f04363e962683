//! A model's pace against providers that limit it in each of the usual ways, in simulated time.

use std::{collections::VecDeque, time::Duration};

use loopyard_core::{CallEnd, CallReport, Load, Quota, RateLimits};
use tokio::time::Instant;

use super::pace::{Pace, Ticket};

const TICK: Duration = Duration::from_millis(5);
const SLOTS: usize = 128;
const MINUTES: u32 = 10;

/// How long a refusal takes to come back.
const REFUSAL_TIME: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy)]
enum Kind {
    Sliding,
    Fixed,
    /// A bucket that holds so many seconds' worth.
    Bucket(f64),
    Concurrent,
}

struct Provider {
    kind: Kind,
    per_minute: f64,
    latency: Duration,
    /// The seconds at which it took each call of the last minute.
    taken: VecDeque<f64>,
    /// What the bucket lacks, and since when.
    drained: (f64, f64),
}

impl Provider {
    fn takes(&mut self, now: f64) -> bool {
        while self.taken.pop_front_if(|at| *at + 60.0 <= now).is_some() {}
        let rate = self.per_minute / 60.0;
        let since = |start: f64| self.taken.iter().rev().take_while(|at| **at >= start).count() as f64;
        self.drained = ((self.drained.0 - rate * (now - self.drained.1)).max(0.0), now);

        let has_room = match self.kind {
            Kind::Sliding => (self.taken.len() as f64) < self.per_minute,
            Kind::Fixed => since(((now + 23.0) / 60.0).floor() * 60.0 - 23.0) < self.per_minute,
            Kind::Bucket(seconds) => self.drained.0 + 1.0 <= (rate * seconds).max(2.0),
            Kind::Concurrent => {
                since(now - 0.99 * self.latency.as_secs_f64()) < (rate * self.latency.as_secs_f64()).round()
            }
        };
        if has_room {
            self.taken.push_back(now);
            self.drained.0 += 1.0;
        }
        has_room
    }
}

/// The share of the limit that is used, and the share of calls that are refused.
fn run(kind: Kind, per_minute: u64, latency: Duration, has_headers: bool) -> (f64, f64) {
    let mut provider = Provider {
        kind,
        per_minute: per_minute as f64,
        latency,
        taken: VecDeque::new(),
        drained: (0.0, 0.0),
    };
    let quota = Quota { requests: has_headers.then_some(per_minute), ..Quota::default() };
    let start = Instant::now();
    let mut pace = Pace::new(RateLimits::default(), start);
    let mut under_way: Vec<(Instant, Ticket, CallEnd)> = Vec::new();
    let (mut taken, mut refused) = (0.0, 0.0);

    for tick in 0..(60_000 * MINUTES / TICK.as_millis() as u32) {
        let now = start + TICK * tick;
        for (_, ticket, end) in under_way.extract_if(.., |(ends, ..)| *ends <= now) {
            let load = (end == CallEnd::Accepted).then_some(Load { input: 1000, output: 100 });
            pace.end(&ticket, CallReport { end, load, quota, retry_after: None }, now);
        }
        // Trials start over some seconds, as their sandboxes open.
        while under_way.len() < SLOTS.min(1 + tick as usize / 5)
            && let Ok(ticket) = pace.admit(1000, now)
        {
            let (count, time, end) = match provider.takes((now - start).as_secs_f64()) {
                true => (&mut taken, latency, CallEnd::Accepted),
                false => (&mut refused, REFUSAL_TIME, CallEnd::Throttled),
            };
            *count += 1.0;
            under_way.push((now + time, ticket, end));
        }
    }
    (taken / (per_minute as f64 * f64::from(MINUTES)), refused / (taken + refused))
}

fn misses(kinds: &[Kind], has_headers: bool, least_used: f64, most_refused: f64) -> Vec<String> {
    let mut misses = Vec::new();
    for kind in kinds {
        for (per_minute, millis) in [(60, 5000), (600, 500), (600, 5000), (3000, 1000)] {
            let (used, refused) = run(*kind, per_minute, Duration::from_millis(millis), has_headers);
            let words =
                format!("{kind:?}, {per_minute} a minute, {millis} ms: {used:.3} used, {refused:.3} refused");
            println!("{words}");
            // At one call a second, the calls that must find the limit are a larger share.
            let is_small = per_minute < 100 && !has_headers;
            let (least_used, most_refused) =
                if is_small { (least_used - 0.1, 0.15) } else { (least_used, most_refused) };
            misses.extend((used < least_used || refused > most_refused).then_some(words));
        }
    }
    misses
}

const BY_THE_MINUTE: [Kind; 4] = [Kind::Sliding, Kind::Fixed, Kind::Bucket(60.0), Kind::Bucket(1.0)];

#[test]
fn a_limit_that_headers_state_is_used_and_kept() {
    assert_eq!(misses(&BY_THE_MINUTE, true, 0.9, 0.02), [""; 0]);
}

#[test]
fn a_limit_by_the_minute_is_learnt_from_refusals() {
    assert_eq!(misses(&BY_THE_MINUTE, false, 0.8, 0.05), [""; 0]);
}

#[test]
fn a_limit_on_calls_under_way_is_learnt_from_refusals() {
    assert_eq!(misses(&[Kind::Concurrent], false, 0.9, 0.05), [""; 0]);
}
