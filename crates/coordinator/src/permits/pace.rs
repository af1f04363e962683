//! When one model, or provider, may be sent its next call. It is pure: the time goes in.
//!
//! Under a limit that is set or stated, calls are spaced evenly, since providers also hold their limits over parts of a
//! minute. No sixty seconds may hold more than the limit either, which spacing alone would let one long prompt break.

use std::{collections::VecDeque, time::Duration};

use loopyard_core::{CallReport, Load, Quota, RateLimits};
use tokio::time::Instant;

use super::learner::{Learner, Mark};
use crate::permits::delay::Delay;

const MINUTE: Duration = Duration::from_secs(60);

/// The part of a limit that is used. The rest is for calls that bunch up on their way.
const USED: f64 = 0.985;

/// So much lateness is made up for, or each timer's would add to the spacing.
const SLACK: Duration = Duration::from_millis(100);

/// The weight of the latest call in the running means.
const LEARNING_RATE: f64 = 0.1;

/// What a call takes of each limit: requests, all tokens, input tokens and output tokens.
type Amounts = [f64; 4];

pub(super) struct Pace {
    limits: RateLimits,
    /// What the provider's headers last stated.
    stated: Quota,
    learner: Learner,
    under_way: u32,
    /// For each limit, when the calls so far will have been paid off at its rate.
    due: [Instant; 4],
    /// The last minute's calls, the oldest first, and the sum of those.
    recent: VecDeque<(Instant, Amounts)>,
    recent_total: Amounts,
    /// How many calls have left that list.
    forgotten: u64,
    /// Running means of the guess at a call's input, and of its true input and output.
    means: Option<[f64; 3]>,
}

/// A call that was let through.
#[derive(Debug)]
pub(super) struct Ticket {
    number: u64,
    guess: f64,
    /// What it has been spaced for. That is nothing of a limit that was not yet known.
    paid: [Duration; 4],
    mark: Mark,
}

impl Pace {
    pub(super) fn new(limits: RateLimits, now: Instant) -> Self {
        Self {
            limits,
            stated: Quota::default(),
            learner: Learner::default(),
            under_way: 0,
            due: [now; 4],
            recent: VecDeque::new(),
            recent_total: Amounts::default(),
            forgotten: 0,
            means: None,
        }
    }

    /// Each limit by the minute: the lower of what is set and what is stated.
    fn per_minute(&self) -> [Option<f64>; 4] {
        let lower = |set: Option<u64>, stated: Option<u64>| set.into_iter().chain(stated).min();
        let Quota { requests, tokens, input_tokens, output_tokens } = self.stated;
        let requests = lower(self.limits.requests_per_minute.map(u64::from), requests);
        [requests, lower(self.limits.tokens_per_minute, tokens), input_tokens, output_tokens]
            .map(|limit| limit.map(|limit| limit as f64))
    }

    /// No call holds up the next for more than a minute, whatever a provider says that it took.
    fn time_for(&self, amounts: Amounts) -> [Duration; 4] {
        let limits = self.per_minute();
        std::array::from_fn(|kind| {
            limits[kind]
                .map_or(Duration::ZERO, |limit| MINUTE.mul_f64((amounts[kind] / limit).min(1.0) / USED))
        })
    }

    /// Lets a call with about so many input tokens through, if it may go now.
    pub(super) fn admit(&mut self, guess: u64, now: Instant) -> Result<Ticket, Delay> {
        while let Some((_, amounts)) = self.recent.pop_front_if(|(at, _)| *at + MINUTE <= now) {
            self.recent_total.iter_mut().zip(amounts).for_each(|(total, amount)| *total -= amount);
            self.forgotten += 1;
        }
        if self.limits.concurrent_calls.is_some_and(|most| self.under_way >= most) {
            return Err(Delay::UntilOneEnds);
        }

        let guess = guess.max(1) as f64;
        let [guessed, input, output] = self.means.unwrap_or([1.0, 1.0, 0.0]);
        let amounts = amounts_of(guess * input / guessed, output);
        let due = self.due.into_iter().chain(self.room_for(amounts)).fold(now, Instant::max);
        if due > now {
            return Err(Delay::Until(due));
        }
        let mark = self.learner.admit(self.under_way, now)?;

        let (earliest, paid) = (now.checked_sub(SLACK).unwrap_or(now), self.time_for(amounts));
        for kind in 0..amounts.len() {
            self.due[kind] = self.due[kind].max(earliest) + paid[kind];
            self.recent_total[kind] += amounts[kind];
        }
        self.under_way += 1;
        self.recent.push_back((now, amounts));
        Ok(Ticket { number: self.forgotten + self.recent.len() as u64 - 1, guess, paid, mark })
    }

    /// When the oldest call leaves the minute, if that has no room for this one. One that is over the limit by itself
    /// goes alone, and the provider says what it thinks of it.
    fn room_for(&self, amounts: Amounts) -> Option<Instant> {
        let mut limits = self.per_minute().into_iter().enumerate();
        let is_full = limits
            .any(|(kind, most)| most.is_some_and(|most| self.recent_total[kind] + amounts[kind] > most));
        self.recent.front().filter(|_| is_full).map(|(at, _)| *at + MINUTE)
    }

    /// Ends a call, and puts the tokens that it took, if they are known, in place of the guess.
    pub(super) fn end(&mut self, ticket: &Ticket, report: CallReport, now: Instant) {
        self.under_way -= 1;
        self.learner.end(&ticket.mark, report, self.under_way, now);
        if ![Quota::default(), self.stated].contains(&report.quota) {
            self.stated = report.quota;
            self.learner.reset(now);
        }
        let Some(Load { input, output }) = report.load.filter(|load| *load != Load::default()) else {
            return;
        };

        let latest = [ticket.guess, input as f64, output as f64];
        let blend =
            |old: [f64; 3]| std::array::from_fn(|it| old[it] + LEARNING_RATE * (latest[it] - old[it]));
        self.means = Some(self.means.map_or(latest, blend));

        let taken = amounts_of(input as f64, output as f64);
        let owed = self.time_for(taken);
        for kind in (0..taken.len()).filter(|kind| !ticket.paid[*kind].is_zero()) {
            let due = self.due[kind] + owed[kind];
            self.due[kind] = due.checked_sub(ticket.paid[kind]).unwrap_or(due);
        }
        let place = ticket.number.checked_sub(self.forgotten);
        if let Some((_, amounts)) = place.and_then(|place| self.recent.get_mut(place as usize)) {
            for (kind, guessed) in std::mem::replace(amounts, taken).into_iter().enumerate() {
                self.recent_total[kind] += taken[kind] - guessed;
            }
        }
    }
}

fn amounts_of(input: f64, output: f64) -> Amounts {
    [1.0, input + output, input, output]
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
                    let load = Some(Load { input: tokens(sent.len()), output: 0 });
                    pace.end(&ticket, CallReport { load, ..CallReport::default() }, now);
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
        pace.end(&first, CallReport::default(), now);

        assert!(pace.admit(1, now + 2 * MINUTE).is_ok());
    }
}
