//! Prices from LiteLLM's `model_prices_and_context_window.json`, which gives dollars a token.

use std::{collections::BTreeMap, error::Error, fs, path::Path};

use loopyard_core::{Catalog, Money, Price, Rates, Tier};
use serde_json::Value;

const INPUT: &str = "input_cost_per_token";

/// Prices each provider's models from the file, in place of any built-in price.
///
/// A provider that the file does not know, such as a company's gateway, is taken to charge list prices
/// for the models that it serves under the file's own names.
pub(crate) fn fill(catalog: &mut Catalog, path: &Path) -> Result<(), Box<dyn Error>> {
    let entries: BTreeMap<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
    let priced: Vec<_> = entries
        .iter()
        .filter_map(|(key, entry)| Some((key, &entry["litellm_provider"], price(entry)?)))
        .collect();
    if priced.is_empty() {
        return Err("the file prices no model".into());
    }

    for provider in catalog.providers.keys() {
        let prefix = format!("{provider}/");
        let is_known = priced.iter().any(|(_, maker, _)| *maker == provider);

        for (key, _, price) in priced.iter().filter(|(_, maker, _)| !is_known || *maker == provider) {
            let name = format!("{prefix}{}", key.strip_prefix(&prefix).unwrap_or(key));
            catalog.models.entry(name).or_default().price = Some(price.clone());
        }
    }
    Ok(())
}

fn price(entry: &Value) -> Option<Price> {
    if let Some([first, later @ ..]) = entry["tiered_pricing"].as_array().map(Vec::as_slice) {
        let tier =
            |tier: &Value| Some(Tier { above: tier["range"][0].as_f64()? as u64, rates: rates(tier, "")? });
        return Some(Price {
            rates: rates(first, "")?,
            tiers: later.iter().map(tier).collect::<Option<_>>()?,
        });
    }

    let tier = |key: &String| {
        let suffix = key.strip_prefix(INPUT)?;
        let thousands: u64 = suffix.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
        Some(Tier { above: thousands.checked_mul(1000)?, rates: rates(entry, suffix)? })
    };
    Some(Price { rates: rates(entry, "")?, tiers: entry.as_object()?.keys().filter_map(tier).collect() })
}

/// The rates whose keys have this suffix. One that a tier leaves out is as it is below the tier.
fn rates(entry: &Value, suffix: &str) -> Option<Rates> {
    let rate =
        |key: &str| Money::from_usd(entry[format!("{key}{suffix}")].as_f64().or(entry[key].as_f64())?).ok();
    let input = rate(INPUT)?;
    // The file writes zero for a provider that has no separate charge for caching.
    let cached = |key| rate(key).filter(|rate| *rate != Money::ZERO).unwrap_or(input);

    Some(Rates {
        input,
        output: rate("output_cost_per_token")?,
        cache_read: cached("cache_read_input_token_cost"),
        cache_write: cached("cache_creation_input_token_cost"),
    })
}
