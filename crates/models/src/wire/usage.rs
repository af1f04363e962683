//! Reads what a provider says that a call used and cost, under the many names that servers have for it.

use loopyard_core::{Money, Usage};
use serde_json::Value;

/// No model's context window comes near so many tokens.
const MAX_TOKENS: u64 = 50_000_000;

/// No call comes near so many dollars.
const MAX_USD: f64 = 10_000.0;

const XAI_TICKS_PER_USD: f64 = 1e10;

/// The names under which providers return their ordinary service tier.
const ORDINARY_TIERS: [&str; 6] = ["", "auto", "default", "on_demand", "standard", "standard_only"];

/// What a provider has said of a call's charge.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reported {
    /// Its tokens, unless they are missing, only hold a place, or cannot be right.
    pub(crate) usage: Option<Usage>,
    /// Whether the count of its output is the last, and not one from its start.
    pub(crate) has_output_count: bool,
    pub(crate) cost: Option<Money>,
    /// Its service tier. It is `Some(None)` for the ordinary one.
    pub(crate) service_tier: Option<Option<String>>,
}

impl Reported {
    /// Takes in a usage object of OpenAI's kind, in which cached tokens are among the prompt's.
    pub(super) fn read_inclusive(&mut self, usage: &Value) {
        self.cost = cost(usage).or(self.cost);
        let is_placeholder = usage.as_object().is_none_or(|fields| fields.values().all(is_nothing));
        if !is_placeholder {
            self.usage = inclusive(usage).filter(is_possible);
            self.has_output_count = true;
        }
    }

    pub(super) fn read_tier(&mut self, tier: &Value) {
        if let Some(tier) = tier.as_str() {
            self.service_tier = Some(special_tier(tier));
        }
    }
}

/// A service tier's name, unless it is the ordinary one.
pub(crate) fn special_tier(name: &str) -> Option<String> {
    (!ORDINARY_TIERS.contains(&name)).then(|| name.to_owned())
}

fn is_nothing(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_nothing),
        other => other.is_null() || other == 0,
    }
}

/// A count, which some servers write as `12.0`.
pub(super) fn count(value: &Value) -> Option<u64> {
    value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0).map(|count| count as u64)
}

pub(super) fn is_possible(usage: &Usage) -> bool {
    (1..MAX_TOKENS).contains(&usage.prompt()) && usage.output < MAX_TOKENS
}

fn inclusive(usage: &Value) -> Option<Usage> {
    let either = |names: [&str; 2]| names.iter().filter_map(|name| count(&usage[name])).max();
    let prompt = either(["prompt_tokens", "input_tokens"])?;

    // Gemini and xAI leave thinking out of `completion_tokens`, but not out of the total.
    let by_total = count(&usage["total_tokens"]).map(|total| total.saturating_sub(prompt));
    let output = either(["completion_tokens", "output_tokens"]).max(by_total)?;

    let (cache_read, cache_write) = cache_counts(usage)?;
    let input = prompt.checked_sub(cache_read)?.checked_sub(cache_write)?;
    Some(Usage { input, cache_read, cache_write, output })
}

/// The tokens that were read from a cache, and written to one. A server may give one count under several names.
fn cache_counts(usage: &Value) -> Option<(u64, u64)> {
    let places = [usage, &usage["prompt_tokens_details"], &usage["input_tokens_details"]];
    let fields = places.into_iter().filter_map(Value::as_object).flatten();
    let (mut read, mut write) = (0, 0);

    for (name, value) in fields.filter(|(name, value)| name.contains("cache") && value.is_number()) {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if !has(&["token"]) || has(&["miss", "uncached", "non_cached"]) {
            continue;
        }
        let kind = if has(&["write", "creation"]) { &mut write } else { &mut read };
        *kind = count(value)?.max(*kind);
    }
    Some((read, write))
}

/// The charge as OpenRouter, Perplexity, xAI or DeepInfra states it. A zero only holds a place.
pub(super) fn cost(usage: &Value) -> Option<Money> {
    let ticks = || usage["cost_in_usd_ticks"].as_f64().map(|ticks| ticks / XAI_TICKS_PER_USD);
    let stated = [&usage["cost"], &usage["cost"]["total_cost"], &usage["estimated_cost"]];
    let mut dollars = stated.into_iter().find_map(Value::as_f64).or_else(ticks)?;

    // With the user's own key, OpenRouter's figure is only its fee.
    if usage["is_byok"] == true {
        dollars += usage["cost_details"]["upstream_inference_cost"].as_f64()?;
    }
    Money::from_usd(dollars).ok().filter(|_| dollars > 0.0 && dollars < MAX_USD)
}
