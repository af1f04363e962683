//! When one provider may be sent its next call. It is pure: the time goes in.
//!
//! Calls are spaced evenly, since providers also hold their limits over parts of a minute. No sixty seconds may hold
//! more than the limit either, which spacing alone would let one long prompt break.

use std::{collections::VecDeque, time::Duration};

use loopyard_core::RateLimits;
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

/// The part of a limit that is used. The rest is for calls that bunch up on their way.
const USED: f64 = 0.985;

/// So much lateness is made up for, or each timer's would add to the spacing.
const SLACK: Duration = Duration::from_millis(100);

/// The weight of the latest call in how far guesses are found to be off.
const LEARNING_RATE: f64 = 0.1;

pub(super) struct Pace {
    limits: RateLimits,
    under_way: u32,
    /// When the requests so far, and their tokens, will have been paid off at the limit's rate.
    requests_due: Instant,
    tokens_due: Instant,
    /// The last minute's calls with their tokens, the oldest first, and the sum of those.
    recent: VecDeque<(Instant, f64)>,
    recent_tokens: f64,
    /// How many calls have left that list.
    forgotten: u64,
    /// Running means of the tokens that calls took, and of what had been guessed for them.
    learnt: Option<[f64; 2]>,
}

/// A call that was let through.
#[derive(Debug)]
pub(super) struct Ticket {
    number: u64,
    guess: f64,
    charged: f64,
}

/// Why a call must wait.
#[derive(Debug, PartialEq)]
pub(super) enum Delay {
    Until(Instant),
    UntilOneEnds,
}

impl Pace {
    pub(super) fn new(limits: RateLimits, now: Instant) -> Self {
        Self {
            limits,
            under_way: 0,
            requests_due: now,
            tokens_due: now,
            recent: VecDeque::new(),
            recent_tokens: 0.0,
            forgotten: 0,
            learnt: None,
        }
    }

    /// Lets a call of about so many tokens through, if it may go now.
    pub(super) fn admit(&mut self, guess: u64, now: Instant) -> Result<Ticket, Delay> {
        while let Some((_, tokens)) = self.recent.pop_front_if(|(at, _)| *at + MINUTE <= now) {
            self.recent_tokens -= tokens;
            self.forgotten += 1;
        }
        if self.limits.concurrent_calls.is_some_and(|most| self.under_way >= most) {
            return Err(Delay::UntilOneEnds);
        }

        let guess = guess.max(1) as f64;
        let charged = self.learnt.map_or(guess, |[taken, guessed]| guess * taken / guessed);
        let due =
            self.room_for(charged).into_iter().fold(self.requests_due.max(self.tokens_due), Instant::max);
        if due > now {
            return Err(Delay::Until(due));
        }

        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        self.requests_due =
            self.requests_due.max(earliest) + time_for(1.0, self.limits.requests_per_minute.map(u64::from));
        self.tokens_due = self.tokens_due.max(earliest) + time_for(charged, self.limits.tokens_per_minute);
        self.under_way += 1;
        self.recent.push_back((now, charged));
        self.recent_tokens += charged;
        Ok(Ticket { number: self.forgotten + self.recent.len() as u64 - 1, guess, charged })
    }

    /// When the oldest call leaves the minute, if that has no room for this one. One that is over the limit by itself
    /// goes alone, and the provider says what it thinks of it.
    fn room_for(&self, tokens: f64) -> Option<Instant> {
        let is_full = self.limits.requests_per_minute.is_some_and(|most| self.recent.len() >= most as usize)
            || self.limits.tokens_per_minute.is_some_and(|most| self.recent_tokens + tokens > most as f64);
        self.recent.front().filter(|_| is_full).map(|(at, _)| *at + MINUTE)
    }

    /// Ends a call, and puts the tokens that it took, if they are known, in place of the guess.
    pub(super) fn end(&mut self, Ticket { number, guess, charged }: &Ticket, taken: Option<u64>) {
        self.under_way -= 1;
        let Some(taken) = taken.filter(|taken| *taken > 0).map(|taken| taken as f64) else { return };

        let blend = |old: f64, new: f64| old + LEARNING_RATE * (new - old);
        self.learnt =
            Some(self.learnt.map_or([taken, *guess], |old| [blend(old[0], taken), blend(old[1], *guess)]));

        let [owed, paid] = [taken, *charged].map(|tokens| time_for(tokens, self.limits.tokens_per_minute));
        self.tokens_due = (self.tokens_due + owed).checked_sub(paid).unwrap_or(self.tokens_due);
        if let Some((_, tokens)) =
            number.checked_sub(self.forgotten).and_then(|at| self.recent.get_mut(at as usize))
        {
            self.recent_tokens += taken - std::mem::replace(tokens, taken);
        }
    }
}

/// No call holds up the next for more than a minute, whatever a provider says that it took.
fn time_for(amount: f64, limit: Option<u64>) -> Duration {
    limit.map_or(Duration::ZERO, |limit| MINUTE.mul_f64((amount / limit as f64).min(1.0) / USED))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each call of an endless queue goes in ten minutes, with its tokens. Each is guessed to take 500.
    fn sent(limits: RateLimits, tokens: impl Fn(usize) -> u64) -> Vec<(Duration, u64)> {
        let start = Instant::now();
        let (mut pace, mut now, mut sent) = (Pace::new(limits, start), start, Vec::new());
        while now < start + 10 * MINUTE {
            match pace.admit(500, now) {
                Ok(ticket) => {
                    pace.end(&ticket, Some(tokens(sent.len())));
                    sent.push((now - start, tokens(sent.len())));
                }
                Err(Delay::Until(due)) => now = due + Duration::from_millis(3),
                Err(Delay::UntilOneEnds) => unreachable!(),
            }
        }
        sent
    }

    /// The most in any minute, and the mean, of some amount a call.
    fn load(sent: &[(Duration, u64)], amount: fn(u64) -> u64) -> (u64, u64) {
        let minute = |from: usize| {
            sent[from..].iter().take_while(|it| it.0 < sent[from].0 + MINUTE).map(|it| amount(it.1)).sum()
        };
        ((0..sent.len()).map(minute).max().unwrap(), sent.iter().map(|it| amount(it.1)).sum::<u64>() / 10)
    }

    #[test]
    fn requests_come_near_their_limit_and_never_pass_it() {
        for limit in [5, 50, 1200] {
            let (most, mean) = load(
                &sent(RateLimits { requests_per_minute: Some(limit), ..RateLimits::default() }, |_| 500),
                |_| 1,
            );

            assert!(
                most <= limit.into() && mean as f64 >= 0.97 * f64::from(limit),
                "{most} and {mean} of {limit}"
            );
        }
    }

    #[test]
    fn tokens_are_held_to_what_calls_took_however_far_off_the_guesses_are() {
        let limits = RateLimits { tokens_per_minute: Some(600_000), ..RateLimits::default() };
        for usual in [100, 4000] {
            let (most, mean) =
                load(&sent(limits, |call| usual / 2 + usual * (call as u64 * 7 % 11) / 10), |tokens| tokens);

            assert!(most <= 600_000 && mean >= 580_000, "{most} and {mean}, with calls of {usual}");
        }
    }

    #[test]
    fn a_call_waits_for_another_to_end_and_one_over_the_limit_still_goes() {
        let now = Instant::now();
        let limits =
            RateLimits { concurrent_calls: Some(1), tokens_per_minute: Some(10), requests_per_minute: None };
        let mut pace = Pace::new(limits, now);

        let first = pace.admit(u64::MAX, now).unwrap();
        assert_eq!(pace.admit(1, now + 2 * MINUTE).unwrap_err(), Delay::UntilOneEnds);
        pace.end(&first, None);

        assert!(pace.admit(1, now + 2 * MINUTE).is_ok());
    }
}
