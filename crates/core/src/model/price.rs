//! What a model call used, and what that costs.

use std::{collections::BTreeMap, ops::AddAssign};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::Money;

/// Tokens, in four kinds that do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Prompt tokens that were neither read from nor written to a cache.
    pub input: u64,
    /// Prompt tokens read from a cache.
    pub cache_read: u64,
    /// Prompt tokens written to a cache.
    pub cache_write: u64,
    /// Generated tokens, reasoning included.
    pub output: u64,
}

impl Usage {
    /// All the prompt's tokens, cached or not.
    pub fn prompt(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
    }
}

/// The price of one token of each kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    /// An uncached prompt token.
    pub input: Money,
    /// A prompt token read from a cache.
    pub cache_read: Money,
    /// A prompt token written to a cache.
    pub cache_write: Money,
    /// A generated token.
    pub output: Money,
}

/// The rates for a whole request whose prompt is longer than some threshold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier {
    /// The threshold, in prompt tokens.
    pub above: u64,
    /// The rates past it.
    pub rates: Rates,
}

/// A model's price list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    /// The rates for a prompt below every tier.
    pub rates: Rates,
    /// Other rates for long prompts.
    pub tiers: Vec<Tier>,
    /// The price list of each other service tier, such as `flex` or `priority`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub service_tiers: BTreeMap<String, Price>,
    /// Lower rates for some hours of the week.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub off_peak: Option<OffPeak>,
}

/// The rates for some hours of the week.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffPeak {
    /// The rates.
    pub rates: Rates,
    /// When they apply.
    pub spans: Vec<WeekSpan>,
}

/// A part of the week, in minutes since Monday began in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeekSpan {
    /// Its first minute.
    pub start: u32,
    /// The minute after its last.
    pub end: u32,
}

impl OffPeak {
    fn applies_at(&self, time: Timestamp) -> bool {
        let time = TimeZone::UTC.to_datetime(time);
        let hour = 24 * time.weekday().to_monday_zero_offset() as u32 + time.hour() as u32;
        let minute = 60 * hour + time.minute() as u32;
        self.spans.iter().any(|span| (span.start..span.end).contains(&minute))
    }
}

impl Price {
    /// One with the same rates for every call.
    pub fn flat(rates: Rates) -> Self {
        Self { rates, ..Self::default() }
    }

    /// What one call is charged at a time of the week.
    pub fn billed_at(&self, usage: Usage, time: Timestamp) -> Money {
        match self.off_peak.as_ref().filter(|off_peak| off_peak.applies_at(time)) {
            Some(off_peak) => Self::flat(off_peak.rates).billed(usage),
            None => self.billed(usage),
        }
    }

    /// What one call is charged, with cache prices applied.
    pub fn billed(&self, usage: Usage) -> Money {
        let rates = self.rates_for(usage.prompt());
        rates.input * usage.input
            + rates.cache_read * usage.cache_read
            + rates.cache_write * usage.cache_write
            + rates.output * usage.output
    }

    /// What one call would cost with no caching, as the papers estimate it.
    pub fn listed(&self, usage: Usage) -> Money {
        self.billed(Usage { input: usage.prompt(), output: usage.output, ..Usage::default() })
    }

    /// The most that a call can be charged, given bounds on its prompt and its reply.
    pub fn max_cost(&self, prompt: u64, output: u64) -> Money {
        let reachable = self.tiers.iter().filter(|tier| prompt > tier.above).map(|tier| tier.rates);
        let at = |rates: Rates| {
            rates.input.max(rates.cache_write).max(rates.cache_read) * prompt + rates.output * output
        };
        reachable.map(at).fold(at(self.rates), Money::max)
    }

    /// Whether no call can cost anything.
    pub fn is_free(&self) -> bool {
        self.max_cost(u64::MAX, 1) == Money::ZERO
    }

    fn rates_for(&self, prompt: u64) -> Rates {
        let reached = self.tiers.iter().filter(|tier| prompt > tier.above);
        reached.max_by_key(|tier| tier.above).map_or(self.rates, |tier| tier.rates)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rates(input: f64, cache_write: f64, cache_read: f64, output: f64) -> Rates {
        let [input, cache_write, cache_read, output] =
            [input, cache_write, cache_read, output].map(|rate| Money::from_usd(rate / 1e6).unwrap());
        Rates { input, cache_read, cache_write, output }
    }

    fn tiered() -> Price {
        let long = Tier { above: 200_000, rates: rates(2.0, 2.5, 0.2, 8.0) };
        Price { rates: rates(1.0, 1.25, 0.1, 4.0), tiers: vec![long], ..Price::default() }
    }

    #[test]
    fn billing_applies_cache_prices_and_the_listed_cost_does_not() {
        let price = Price::flat(rates(3.0, 3.75, 0.30, 15.0));
        let usage = Usage { input: 10, cache_write: 20_000, cache_read: 100_000, output: 500 };

        assert_eq!(price.billed(usage).usd(), 0.11253);
        assert_eq!(price.listed(usage).usd(), 0.36753);
    }

    #[test]
    fn a_tier_applies_to_the_whole_of_a_request_that_crosses_it() {
        let cost = |input| tiered().billed(Usage { input, ..Usage::default() }).usd();

        assert_eq!(cost(200_000), 0.20);
        assert_eq!(cost(200_001), 0.400002);
    }

    #[test]
    fn off_peak_rates_apply_only_in_their_hours() {
        let tuesday_morning = WeekSpan { start: 28 * 60, end: 30 * 60 };
        let off_peak = OffPeak { rates: rates(0.5, 0.5, 0.5, 0.5), spans: vec![tuesday_morning] };
        let price = Price { off_peak: Some(off_peak), ..tiered() };
        let usage = Usage { input: 100_000, ..Usage::default() };

        let costs = ["2026-12-28T05:00Z", "2026-12-29T05:59Z", "2026-12-29T06:00Z"]
            .map(|time| price.billed_at(usage, time.parse().unwrap()).usd());

        assert_eq!(costs, [0.1, 0.05, 0.1]);
    }

    proptest! {
        #[test]
        fn no_call_costs_more_than_its_max_cost(counts in prop::array::uniform4(0..150_000_u64)) {
            let [input, cache_read, cache_write, output] = counts;
            let usage = Usage { input, cache_read, cache_write, output };

            prop_assert!(tiered().billed(usage) <= tiered().max_cost(usage.prompt(), output));
        }
    }
}
