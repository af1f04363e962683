//! What a call may cost, what it did cost, and who is told.

use std::sync::Weak;

use async_trait::async_trait;
use loopyard_core::{Call, Heading, Model, Money, Suspension, Tally};
use tokio::time::Instant;

use crate::{exchange::Exchange, models::Outgoing, wire};

/// The reply that a budget reckons with when nothing caps it, in tokens: the most that frontier models give.
const UNCAPPED_REPLY_TOKENS: u64 = 128_000;

/// A bound on what a provider adds to a prompt, in tokens: its chat template, and how to use tools.
const PROMPT_OVERHEAD_TOKENS: u64 = 1024;

/// Where a trial's spending is accounted for.
#[async_trait]
pub trait Meter: Send + Sync {
    /// Makes sure that a call which may cost this much can be paid for.
    async fn reserve(&self, greatest: Money) -> Result<(), Suspension>;

    /// Records a call.
    async fn record(&self, call: Call);

    /// Waits for the turn of a call of about so many tokens, at a provider that has limits.
    async fn permit(&self, _provider: &str, _tokens: u64) -> Result<Option<Permit>, Suspension> {
        Ok(None)
    }

    /// Notes that a call is waiting, for as long as this can be upgraded.
    fn note(&self, _waiting: Weak<Waiting>) {}
}

/// Leave to make a call, until it is dropped or is called with the tokens that the call took.
pub type Permit = Box<dyn FnOnce(u64) + Send>;

/// A call that is waiting for its turn, or to be tried again.
#[derive(Debug)]
pub struct Waiting {
    /// The provider's name.
    pub provider: String,
    /// When it was first ready to be sent.
    pub since: Instant,
}

/// No tokeniser makes more tokens than there are bytes.
pub(crate) fn greatest_cost(outgoing: &Outgoing<'_>) -> Money {
    let reply = outgoing.reply_cap.unwrap_or(UNCAPPED_REPLY_TOKENS);
    let prompt = outgoing.body.len() as u64 + PROMPT_OVERHEAD_TOKENS;
    outgoing.heading.model.price.as_ref().map_or(Money::ZERO, |price| price.greatest(prompt, reply))
}

/// The least that a budget must have left for a model to be called.
pub fn least_reservation(model: &Model) -> Money {
    let reply = wire::reply_cap(model).unwrap_or(UNCAPPED_REPLY_TOKENS);
    model.price.as_ref().map_or(Money::ZERO, |price| price.greatest(PROMPT_OVERHEAD_TOKENS, reply))
}

/// What the provider may charge for an exchange, whether or not it gave a reply.
pub(crate) fn account(exchange: &Exchange, heading: &Heading, greatest: Money) -> Call {
    let usage = exchange.assembler.usage();
    let billed = heading.model.price.as_ref().and_then(|price| match usage {
        Some(usage) => Some(price.billed(usage)),
        None => price.is_free().then_some(Money::ZERO),
    });
    Call {
        role: heading.role.clone(),
        returned_model: exchange.assembler.model(),
        usage,
        billed,
        greatest: billed.filter(|_| exchange.is_whole).unwrap_or(greatest),
    }
}

/// Adds a whole answer to the trial's counted work.
pub(crate) fn count(exchange: &Exchange, heading: &Heading, request_bytes: u64, tally: &mut Tally) {
    let usage = exchange.assembler.usage();
    let cost = heading.model.price.as_ref().and_then(|price| match usage {
        Some(usage) => Some(price.listed(usage)),
        None => price.is_free().then_some(Money::ZERO),
    });

    let role = tally.0.entry(heading.role.clone()).or_default();
    role.turns += 1;
    role.usage += usage.unwrap_or_default();
    role.cost = role.cost.zip(cost).map(|(before, cost)| before + cost);
    // A token a byte is about four times the prompt, which leaves room for the reply.
    role.reckoned +=
        cost.or_else(|| Some(heading.model.price.as_ref()?.greatest(request_bytes, 0))).unwrap_or_default();
    role.returned_models.extend(exchange.assembler.model());
}
