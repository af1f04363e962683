//! Prices and sizes from LiteLLM's `model_prices_and_context_window.json`, which gives dollars a token.

use std::{collections::BTreeMap, error::Error, fs, path::Path};

use loopyard_core::{Catalog, Cloud, Listing, ModelSpec, Money, OffPeak, Price, Rates, Tier};
use serde::Deserialize;
use serde_json::Value;

use crate::prices::Window;

const INPUT: &str = "input_cost_per_token";

/// The service tiers whose rates have keys of their own.
const SERVICE_TIERS: [&str; 2] = ["flex", "priority"];

/// Describes each provider's models from the file, in place of what is built in.
///
/// A provider that the file does not know, such as a company's gateway, is taken to charge list prices
/// for the models that it serves under the file's own names.
pub(crate) fn fill(catalog: &mut Catalog, path: &Path) -> Result<(), Box<dyn Error>> {
    let entries: BTreeMap<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
    let priced: Vec<_> =
        entries.iter().filter_map(|(key, entry)| Some((key, entry, price(entry)?))).collect();
    if priced.is_empty() {
        return Err("the file prices no model".into());
    }

    for (name, provider) in &catalog.providers {
        let own = match provider.cloud {
            Some(Cloud::Bedrock) => "bedrock_mantle",
            Some(Cloud::Vertex) => "vertex_ai",
            None => name,
        };
        let is_own = |entry: &Value| {
            entry["litellm_provider"].as_str().and_then(|it| it.split('-').next()) == Some(own)
        };
        let is_known = priced.iter().any(|(_, entry, _)| is_own(entry));

        let prefix = format!("{own}/");
        let rename = |key: &str| format!("{name}/{}", key.strip_prefix(&prefix).unwrap_or(key));
        for (key, entry, price) in priced.iter().filter(|(_, entry, _)| !is_known || is_own(entry)) {
            let listing = catalog.models.entry(rename(key)).or_default();
            listing.price = Some(price.clone());
            listing.successor = entry["successor_model"].as_str().map(rename);
            describe(listing, entry);
        }
    }
    Ok(())
}

fn describe(listing: &mut Listing, entry: &Value) {
    let tokens = |key: &str| u32::try_from(entry[key].as_u64()?).ok().filter(|tokens| *tokens > 0);
    let spec =
        ModelSpec { context_window: tokens("max_input_tokens"), output_limit: tokens("max_output_tokens") };
    listing.spec = spec.or(listing.spec);
    listing.retired = entry["deprecation_date"].as_str().map(String::from);

    let is_on = ["thinking_always_on", "thinking_on_by_default"].iter().any(|key| entry[key] == true);
    let effort = entry["default_reasoning_effort"].as_str().map(|effort| effort != "none");
    listing.reasons_by_default = is_on.then_some(true).or(effort).or(listing.reasons_by_default);
}

fn price(entry: &Value) -> Option<Price> {
    if let Some([first, later @ ..]) = entry["tiered_pricing"].as_array().map(Vec::as_slice) {
        let tier = |tier: &Value| {
            Some(Tier { above: tier["range"][0].as_f64()? as u64, rates: rates(tier, "", "")? })
        };
        let tiers = later.iter().map(tier).collect::<Option<_>>()?;
        return Some(Price { tiers, ..Price::flat(rates(first, "", "")?) });
    }

    let usual = service_price(entry, "")?;
    let offered = SERVICE_TIERS.into_iter().filter(|name| entry.get(format!("{INPUT}_{name}")).is_some());
    let services =
        offered.filter_map(|name| Some((name.to_owned(), service_price(entry, &format!("_{name}"))?)));
    let fast = entry["provider_specific_entry"]["fast"]
        .as_f64()
        .map(|factor| ("fast".to_owned(), scaled(&usual, factor)));
    Some(Price {
        service_tiers: services.chain(fast).collect(),
        off_peak: off_peak(&entry["off_peak_pricing"]),
        ..usual
    })
}

/// The price of the service tier whose keys end with this.
fn service_price(entry: &Value, service: &str) -> Option<Price> {
    let tier = |key: &String| {
        let length = key.strip_prefix(INPUT)?;
        let thousands: u64 = length.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
        Some(Tier { above: thousands.checked_mul(1000)?, rates: rates(entry, length, service)? })
    };
    let tiers = entry.as_object()?.keys().filter_map(tier).collect();
    Some(Price { tiers, ..Price::flat(rates(entry, "", service)?) })
}

fn scaled(price: &Price, factor: f64) -> Price {
    let scale = |Rates { input, output, cache_read, cache_write }| {
        let [input, output, cache_read, cache_write] = [input, output, cache_read, cache_write]
            .map(|rate| Money((rate.0 as f64 * factor).round() as u64));
        Rates { input, output, cache_read, cache_write }
    };
    let tiers = price.tiers.iter().map(|tier| Tier { above: tier.above, rates: scale(tier.rates) }).collect();
    Price { tiers, ..Price::flat(scale(price.rates)) }
}

fn off_peak(table: &Value) -> Option<OffPeak> {
    let windows = Vec::<Window>::deserialize(&table["windows"]).ok()?;
    Some(OffPeak {
        rates: rates(table, "", "")?,
        spans: windows.into_iter().flat_map(|window| window.0).collect(),
    })
}

/// The rates for a length of prompt and a service tier, which are suffixes of their keys. One that is left out is as
/// it is for a short prompt, or else for the usual service.
fn rates(entry: &Value, length: &str, service: &str) -> Option<Rates> {
    let rate = |key: &str| {
        let keys = [
            format!("{key}{length}{service}"),
            format!("{key}{service}"),
            format!("{key}{length}"),
            key.into(),
        ];
        Money::from_usd(keys.iter().find_map(|key| entry[key].as_f64())?).ok()
    };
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
