//! A model's `price` table.

use std::collections::BTreeMap;

use loopyard_core::{Money, OffPeak, Price, Rates, Tier, WeekSpan, units::Dollars};
use schemars::JsonSchema;
use serde::Deserialize;

const DAY_MINUTES: u32 = 24 * 60;
const WEEK_MINUTES: u32 = 7 * DAY_MINUTES;

/// Dollars a million tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PriceTable {
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    /// Other rates, for a whole request with a longer prompt.
    #[serde(default)]
    tiers: Vec<TierTable>,
    /// The price of each other service tier, such as `flex` or `priority`.
    #[serde(default)]
    service_tiers: BTreeMap<String, PriceTable>,
    /// Lower rates, for some hours of the week.
    off_peak: Option<OffPeakTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TierTable {
    /// In prompt tokens.
    above: u64,
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OffPeakTable {
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    #[schemars(with = "Vec<WindowTable>")]
    windows: Vec<Window>,
}

/// Some hours of some days.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WindowTable {
    /// From 1 for Monday to 7. By default, every day.
    weekdays: Option<Vec<u32>>,
    hours_utc: Hours,
}

/// A range such as "22:00-06:00", or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Hours {
    One(String),
    List(Vec<String>),
}

/// The parts of the week that such a table means.
#[derive(Deserialize)]
#[serde(try_from = "WindowTable")]
pub(crate) struct Window(pub(crate) Vec<WeekSpan>);

impl TryFrom<WindowTable> for Window {
    type Error = String;

    fn try_from(WindowTable { weekdays, hours_utc }: WindowTable) -> Result<Self, String> {
        let days = weekdays.unwrap_or_else(|| (1..=7).collect());
        if let Some(day) = days.iter().find(|day| !(1..=7).contains(*day)) {
            return Err(format!("{day} is no weekday. They go from 1 for Monday to 7"));
        }
        let ranges = match hours_utc {
            Hours::One(range) => vec![range],
            Hours::List(ranges) => ranges,
        };

        let mut spans = Vec::new();
        for range in ranges {
            let ends =
                range.split_once('-').and_then(|(from, to)| minute_of_day(from).zip(minute_of_day(to)));
            let (from, to) =
                ends.ok_or(format!("`{range}` is not a range of hours, such as \"22:00-06:00\""))?;
            let minutes = if to > from { to - from } else { to + DAY_MINUTES - from };
            for start in days.iter().map(|day| (day - 1) * DAY_MINUTES + from) {
                spans.push(WeekSpan { start, end: WEEK_MINUTES.min(start + minutes) });
                spans.extend(
                    (start + minutes > WEEK_MINUTES)
                        .then(|| WeekSpan { start: 0, end: start + minutes - WEEK_MINUTES }),
                );
            }
        }
        Ok(Self(spans))
    }
}

fn minute_of_day(time: &str) -> Option<u32> {
    let (hours, minutes) = time.trim().split_once(':')?;
    let [hours, minutes] = [hours.parse::<u8>().ok()?, minutes.parse().ok()?].map(u32::from);
    Some(60 * hours + minutes).filter(|minute| minutes < 60 && *minute <= DAY_MINUTES)
}

impl PriceTable {
    pub(crate) fn price(&self) -> Price {
        let tier = |tier: &TierTable| Tier {
            above: tier.above,
            rates: rates(tier.input, tier.output, tier.cache_read, tier.cache_write),
        };
        let off_peak = |table: &OffPeakTable| OffPeak {
            rates: rates(table.input, table.output, table.cache_read, table.cache_write),
            spans: table.windows.iter().flat_map(|window| window.0.clone()).collect(),
        };
        Price {
            rates: rates(self.input, self.output, self.cache_read, self.cache_write),
            tiers: self.tiers.iter().map(tier).collect(),
            service_tiers: self
                .service_tiers
                .iter()
                .map(|(name, table)| (name.clone(), table.price()))
                .collect(),
            off_peak: self.off_peak.as_ref().map(off_peak),
        }
    }
}

/// Cached tokens with no price of their own are charged as any others.
fn rates(
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
) -> Rates {
    let each = |per_million: Dollars| Money(per_million.0.0.div_ceil(1_000_000));
    Rates {
        input: each(input),
        output: each(output),
        cache_read: each(cache_read.unwrap_or(input)),
        cache_write: each(cache_write.unwrap_or(input)),
    }
}
