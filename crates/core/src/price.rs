//! What a model call used, and what that costs.

use std::ops::AddAssign;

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
}

impl Price {
    /// What one call is charged, with cache prices applied.
    pub fn billed(&self, usage: Usage) -> Money {
        let rates = self.rates_for(usage.prompt());
        rates.input * usage.input
            + rates.cache_read * usage.cache_read
            + rates.cache_write * usage.cache_write
            + rates.output * usage.output
    }

    /// What one call would cost with no caching, as the papers reckon it.
    pub fn listed(&self, usage: Usage) -> Money {
        self.billed(Usage { input: usage.prompt(), output: usage.output, ..Usage::default() })
    }

    /// The most that a call can be charged, given bounds on its prompt and its reply.
    pub fn greatest(&self, prompt: u64, output: u64) -> Money {
        let reachable = self.tiers.iter().filter(|tier| prompt > tier.above).map(|tier| tier.rates);
        let at = |rates: Rates| {
            rates.input.max(rates.cache_write).max(rates.cache_read) * prompt + rates.output * output
        };
        reachable.map(at).fold(at(self.rates), Money::max)
    }

    /// Whether no call can cost anything.
    pub fn is_free(&self) -> bool {
        self.greatest(u64::MAX, 1) == Money::ZERO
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
        Price { rates: rates(1.0, 1.25, 0.1, 4.0), tiers: vec![long] }
    }

    #[test]
    fn billing_applies_cache_prices_and_the_listed_cost_does_not() {
        let price = Price { rates: rates(3.0, 3.75, 0.30, 15.0), tiers: vec![] };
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

    proptest! {
        #[test]
        fn no_call_costs_more_than_its_greatest(counts in prop::array::uniform4(0..150_000_u64)) {
            let [input, cache_read, cache_write, output] = counts;
            let usage = Usage { input, cache_read, cache_write, output };

            prop_assert!(tiered().billed(usage) <= tiered().greatest(usage.prompt(), output));
        }
    }
}
