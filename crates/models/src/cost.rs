//! What a call may cost, and what it did cost.

use std::time::Duration;

use jiff::Timestamp;
use loopyard_core::{Call, ConversationConfig, Exposure, Model, Money, Need, Price, Tally, Usage};

use crate::{
    exchange::Exchange,
    outgoing::Outgoing,
    prompt_size::OVERHEAD_TOKENS,
    wire::{self, special_tier},
};

/// The reply that a budget allows for if neither the request nor the model is known to have a limit, in tokens.
const UNLIMITED_REPLY_TOKENS: u64 = 128_000;

/// Nearly every reply is shorter than this, in tokens, and nearly every model takes it as a cap.
const USUAL_REPLY_TOKENS: u64 = 16_384;

/// A lower cap than this would mostly buy replies that are cut off.
const LEAST_REPLY_TOKENS: u64 = 2048;

/// A bound on how fast a model generates what it does not show. Models that hide their thinking make 50 to 200.
const TOKENS_PER_SECOND: u64 = 500;

/// A bound on how long a provider goes on generating after its caller has hung up.
const HANG_UP_SECONDS: u64 = 5;

/// The most that one request can cost.
pub(crate) struct Quote {
    price: Price,
    /// The most by which this model's charges have passed its price list.
    markup: f64,
    prompt: u64,
    /// The longest reply that the request can get.
    pub(crate) longest_reply: u64,
    /// The lowest cap that may be put on its reply.
    least_reply: u64,
    is_limit_known: bool,
    is_streamed: bool,
}

impl Quote {
    /// `least_reply` is a cap that an earlier try has shown to be needed.
    pub(crate) fn new(outgoing: &Outgoing<'_>, markup: f64, least_reply: u64) -> Self {
        let model = &outgoing.config.model;
        let limit = outgoing.reply_cap.into_iter().chain(model.spec.output_limit.map(u64::from)).min();
        let longest_reply = limit.unwrap_or(UNLIMITED_REPLY_TOKENS);
        Self {
            price: asked_price(model).cloned().unwrap_or_default(),
            markup,
            prompt: outgoing.size.bound,
            longest_reply,
            least_reply: least_reply.max(LEAST_REPLY_TOKENS + outgoing.thinking_budget).min(longest_reply),
            is_limit_known: limit.is_some(),
            is_streamed: outgoing.is_streamed,
        }
    }

    fn cost(&self, prompt: u64, reply: u64) -> Money {
        Money((self.price.max_cost(prompt, reply).0 as f64 * self.markup).ceil() as u64)
    }

    fn usual_reply(&self) -> u64 {
        USUAL_REPLY_TOKENS.clamp(self.least_reply, self.longest_reply)
    }

    pub(crate) fn need(&self) -> Need {
        let with = |reply| self.cost(self.prompt, reply);
        let exposure = Exposure {
            fixed: with(self.reply_after(Duration::ZERO, 0)),
            per_second: with(TOKENS_PER_SECOND) - with(0),
            most: with(self.longest_reply),
        };
        Need {
            full: with(self.longest_reply),
            usual: with(self.usual_reply()),
            least: with(self.least_reply),
            exposure,
        }
    }

    /// The cap that keeps the call within what was reserved, if it needs one.
    pub(crate) fn lower_cap(&self, reserved: Money) -> Option<u64> {
        if reserved >= self.need().full {
            return None;
        }
        // A cap above a model's own limit is refused.
        let highest = if self.is_limit_known { self.longest_reply } else { self.usual_reply() };
        let (mut affordable, mut too_high) = (self.least_reply, highest + 1);
        while too_high - affordable > 1 {
            let cap = affordable.midpoint(too_high);
            if self.cost(self.prompt, cap) <= reserved {
                affordable = cap;
            } else {
                too_high = cap;
            }
        }
        Some(affordable)
    }

    /// The longest that a reply can be if its caller hangs up after some time. One that is not streamed runs to its end.
    fn reply_after(&self, time: Duration, received_bytes: u64) -> u64 {
        if !self.is_streamed {
            return self.longest_reply;
        }
        let unseen = (time.as_secs_f64() + HANG_UP_SECONDS as f64) * TOKENS_PER_SECOND as f64;
        (received_bytes + unseen as u64).min(self.longest_reply)
    }

    /// What the provider may charge for an exchange that took so long, whether or not it gave a reply.
    pub(crate) fn account(
        &self,
        exchange: &Exchange,
        config: &ConversationConfig,
        reserved: Money,
        time: Duration,
    ) -> Call {
        let usage = exchange.usage();
        let billed = billed(exchange, &config.model);
        let is_final = exchange.assembler.reported().cost.is_some() || exchange.final_usage().is_some();

        let max_cost = match billed {
            Some(billed) if exchange.is_whole && is_final => billed,
            _ if exchange.is_whole => reserved,
            _ => {
                let reply = self.reply_after(time, exchange.assembler.generated());
                self.cost(usage.map_or(self.prompt, Usage::prompt), reply).min(reserved)
            }
        };
        Call {
            role: config.role.clone(),
            returned_model: exchange.assembler.model(),
            usage,
            billed,
            max_cost: max_cost.max(billed.unwrap_or_default()),
            stop_reason: exchange.assembler.stop_reason(),
        }
    }

    /// How many times its price list's most a call was charged.
    pub(crate) fn markup_of(&self, call: &Call) -> Option<f64> {
        let usage = call.usage?;
        let listed = self.price.max_cost(usage.prompt(), usage.output);
        (listed > Money::ZERO).then_some(call.billed?.usd() / listed.usd())
    }
}

/// The least that a budget must have left for a model to be called.
pub fn least_reservation(model: &Model) -> Money {
    let reply = wire::reply_cap(model).unwrap_or(u64::MAX).min(LEAST_REPLY_TOKENS);
    asked_price(model).map_or(Money::ZERO, |price| price.max_cost(OVERHEAD_TOKENS, reply))
}

fn asked_tier(model: &Model) -> Option<String> {
    ["service_tier", "speed"].iter().find_map(|field| special_tier(model.params.get(*field)?.as_str()?))
}

/// A price with no list for the tier that is asked for is taken to be that tier's own.
fn asked_price(model: &Model) -> Option<&Price> {
    let price = model.price.as_ref()?;
    Some(asked_tier(model).and_then(|tier| price.service_tiers.get(&tier)).unwrap_or(price))
}

/// The provider's own figure, or else the tokens at the price of the tier that it says it used.
fn billed(exchange: &Exchange, model: &Model) -> Option<Money> {
    let reported = exchange.assembler.reported();
    if reported.cost.is_some() {
        return reported.cost;
    }
    let listed = model.price.as_ref()?;
    if listed.is_free() {
        return Some(Money::ZERO);
    }

    let price = match &reported.service_tier {
        Some(None) => listed,
        Some(Some(tier)) if Some(tier) != asked_tier(model).as_ref() => listed.service_tiers.get(tier)?,
        _ => asked_price(model)?,
    };
    Some(price.billed_at(exchange.usage()?, Timestamp::now()))
}

/// Adds a whole answer to the trial's counted work.
pub(crate) fn count(exchange: &Exchange, outgoing: &Outgoing<'_>, tally: &mut Tally) {
    let usage = exchange.final_usage();
    let price = asked_price(&outgoing.config.model);
    let cost = price.and_then(|price| match usage {
        Some(usage) => Some(price.listed(usage)),
        None => price.is_free().then_some(Money::ZERO),
    });
    // A token a byte is about four times the prompt, which leaves room for the reply.
    let estimate = price.map(|price| price.max_cost(outgoing.size.bound, 0));

    let role = tally.0.entry(outgoing.config.role.clone()).or_default();
    role.turns += 1;
    role.usage += usage.unwrap_or_default();
    role.cost = role.cost.zip(cost).map(|(before, cost)| before + cost);
    role.estimated_cost += cost.or(estimate).unwrap_or_default();
    role.returned_models.extend(exchange.assembler.model());
}
