//! Learns from a model's refusals the limit that nobody has set or stated. It is pure: the time goes in.
//!
//! A first refusal is taken for a limit on the calls under way. If calls are refused even within that, the limit is on
//! their rate. They are then spaced by a gap that each call shortens a little and each refusal lengthens, and while
//! refusals come in a row, one call probes now and then.

use std::{collections::VecDeque, time::Duration};

use loopyard_core::{CallEnd, CallReport};
use tokio::time::Instant;

use crate::permits::delay::Delay;

/// A minute, and the time by which a call may reach its provider later than another.
const WINDOW: Duration = Duration::from_millis(60_250);

/// A limit that has refused nothing for so long is forgotten.
const MEMORY: Duration = Duration::from_secs(600);

/// So many refusals within the limit on calls under way, with few calls taken between them, show that it is not the limit.
const STRIKES: u32 = 2;

/// After a refusal, so many calls are taken, or so much time passes, before one more may be under way.
const CALLS_A_RAISE: u32 = 40;
const TIME_TO_A_RAISE: Duration = Duration::from_secs(20);

/// The wait after a refusal is the gap, or at least the first of these. Each refusal in a row triples it, up to the second.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// A refusal lengthens the gap by the first, and a call shortens it by the second. So about one call in forty is
/// refused where the provider allows a steady rate.
const GAP_GROWTH: f64 = 1.2;
const GAP_DECAY: f64 = 0.9955;

/// After so many calls in a row are taken, the limit is far off, and the gap shrinks by this instead.
const CLEAR_RUN: u32 = 80;
const QUICK_DECAY: f64 = 0.97;

/// If a minute's calls leave it all the time and refusals go on, the provider's minute is another one.
const SOON: Duration = Duration::from_secs(2);

/// The present pace is that of so many of the latest calls.
const LATEST_CALLS: usize = 10;

#[derive(Default)]
pub(super) struct Learner {
    limit: Limit,
    /// When each call of the last minute went, but for those that were refused.
    taken: VecDeque<Instant>,
    /// When a refusal was last acted on. Calls that went before that tell nothing new.
    last_refusal: Option<Instant>,
}

#[derive(Default)]
enum Limit {
    #[default]
    Unknown,
    UnderWay(UnderWay),
    Rate(Rate),
}

struct UnderWay {
    most: u32,
    strikes: u32,
    /// The calls taken since the last refusal or raise, and how many the next raise needs.
    run: u32,
    needed: u32,
}

struct Rate {
    gap: Duration,
    next: Instant,
    /// How many refusals there have been in a row, and how many calls have gone since the last.
    misses: u32,
    run: u32,
    /// How long the last refusal took to come.
    refusal_time: Duration,
}

/// What was known when a call went.
#[derive(Debug)]
pub(super) struct Mark {
    at: Instant,
    /// Whether it was one more than had been let be under way.
    is_raise: bool,
}

impl Learner {
    pub(super) fn admit(&mut self, under_way: u32, now: Instant) -> Result<Mark, Delay> {
        self.forget(now);
        let is_raise = matches!(&self.limit, Limit::UnderWay(limit) if under_way >= limit.most);
        let lull = self.taken.back().map_or(now, |last| *last + self.mean_gap() / 2);

        let is_overdue = self.last_refusal.is_some_and(|at| at + TIME_TO_A_RAISE <= now);

        match &mut self.limit {
            Limit::UnderWay(limit)
                if is_raise && limit.run < if is_overdue { limit.needed.min(1) } else { limit.needed } =>
            {
                return Err(Delay::UntilOneEnds);
            }
            // In a burst, a limit on the rate would refuse it too.
            Limit::UnderWay(_) if is_raise && now < lull => return Err(Delay::Until(lull)),
            Limit::UnderWay(limit) if is_raise => {
                (limit.most, limit.run, limit.needed) = (under_way + 1, 0, limit.needed / 4)
            }
            Limit::Rate(rate) if now < rate.next => return Err(Delay::Until(rate.next)),
            Limit::Rate(rate) => rate.admit(now),
            Limit::UnderWay(_) | Limit::Unknown => {}
        }
        self.taken.push_back(now);
        Ok(Mark { at: now, is_raise })
    }

    fn forget(&mut self, now: Instant) {
        while self.taken.pop_front_if(|at| *at + WINDOW <= now).is_some() {}
        if self.last_refusal.take_if(|at| *at + MEMORY <= now).is_some() {
            self.limit = Limit::Unknown;
        }
    }

    /// Forgets the refusals so far, which a limit that is now known explains.
    pub(super) fn reset(&mut self, now: Instant) {
        (self.limit, self.last_refusal) = (Limit::Unknown, Some(now));
    }

    fn mean_gap(&self) -> Duration {
        let span = self.taken.front().zip(self.taken.back()).map(|(first, last)| *last - *first);
        span.unwrap_or_default() / self.taken.len().max(1) as u32
    }

    /// The median of the latest gaps, which leaves out any wait after a refusal.
    fn present_gap(&self) -> Duration {
        let latest = || self.taken.iter().rev().take(LATEST_CALLS);
        let mut gaps: Vec<_> =
            latest().zip(latest().skip(1)).map(|(later, earlier)| *later - *earlier).collect();
        gaps.sort();
        gaps.get(gaps.len() / 2).copied().unwrap_or_default().max(Duration::from_millis(1))
    }

    /// `under_way` leaves out the call that has ended.
    pub(super) fn end(&mut self, mark: &Mark, report: CallReport, under_way: u32, now: Instant) {
        match (report.end, &mut self.limit) {
            (CallEnd::Throttled, _) => {
                self.refused(mark, report.retry_after.unwrap_or_default(), under_way, now)
            }
            (CallEnd::Accepted, Limit::UnderWay(limit)) if Some(mark.at) >= self.last_refusal => {
                limit.run += 1;
                limit.strikes = if limit.run >= CALLS_A_RAISE / 2 { 0 } else { limit.strikes };
            }
            _ => {}
        }
    }

    fn refused(&mut self, mark: &Mark, asked: Duration, under_way: u32, now: Instant) {
        self.forget(now);
        if let Ok(place) = self.taken.binary_search(&mark.at) {
            self.taken.remove(place);
        }
        if Some(mark.at) < self.last_refusal {
            if let Limit::UnderWay(limit) = &mut self.limit {
                limit.most = limit.most.min(under_way.max(1));
            }
            return;
        }

        let earlier = self.last_refusal.replace(now);
        let strikes = match &self.limit {
            Limit::Unknown => 0,
            Limit::UnderWay(limit) => limit.strikes + u32::from(!mark.is_raise),
            Limit::Rate(_) => STRIKES,
        };
        if strikes < STRIKES {
            self.limit =
                Limit::UnderWay(UnderWay { most: under_way.max(1), strikes, run: 0, needed: CALLS_A_RAISE });
            return;
        }

        // The provider took the last minute's calls, so the gap need not be much longer than theirs.
        let longest = (WINDOW / self.taken.len().max(1) as u32).min(LONGEST_WAIT);
        let (gap, misses) = match &self.limit {
            Limit::Rate(rate) if self.taken.back().copied() < earlier => (rate.gap, rate.misses + 1),
            Limit::Rate(rate) => (rate.gap.max(self.present_gap()).min(longest).mul_f64(GAP_GROWTH), 0),
            _ => (self.present_gap().min(longest), 0),
        };
        let backoff =
            now + gap.max(SHORTEST_WAIT).saturating_mul(3_u32.saturating_pow(misses)).min(LONGEST_WAIT);
        // A limit by the minute has room again when the minute's first call is a minute old.
        let room =
            self.taken.front().map(|first| *first + WINDOW).filter(|room| misses == 0 || *room > now + SOON);
        let next = room.map_or(backoff, |room| room.min(backoff)).max(now + gap).max(now + asked.min(WINDOW));
        self.limit = Limit::Rate(Rate { gap, next, misses, run: 0, refusal_time: now - mark.at });
    }
}

impl Rate {
    /// A call that is taken may say nothing for minutes, so each counts as taken until it is refused.
    fn admit(&mut self, now: Instant) {
        let is_probe = self.run == 0 && self.misses > 0;
        self.run += 1;
        self.gap = self.gap.mul_f64(if self.run > CLEAR_RUN { QUICK_DECAY } else { GAP_DECAY });
        self.next = now + if is_probe { self.gap.max(2 * self.refusal_time) } else { self.gap };
    }
}
