//! One try at a call: reserved for, permitted, sent and recorded.

use std::time::Duration;

use loopyard_core::{Api, CallEnd, CallReport, Load, Money, Reply, Suspension, Tally};
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Answer, Endpoint, ModelError, Models,
    cost::{self, Quote},
    exchange::Exchange,
    failure::{Failure, Kind},
    outgoing::Outgoing,
    overflow, span,
};

pub(crate) struct Attempt<'a> {
    pub(crate) models: &'a Models,
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) outgoing: &'a Outgoing<'a>,
    /// The time that the model has for its reply.
    pub(crate) time: Duration,
    /// When the call was first ready to be sent.
    pub(crate) since: Instant,
    /// A cap that an earlier try has shown to be needed.
    pub(crate) least_reply: u64,
}

/// Why one try gave no reply.
pub(crate) enum AttemptError {
    Failed(Failure),
    /// The cap that the budget put on the reply may be the cause, so the next try needs at least this one.
    NeedsCap(u64),
    Final(ModelError),
}

impl From<Suspension> for AttemptError {
    fn from(why: Suspension) -> Self {
        Self::Final(why.into())
    }
}

impl Attempt<'_> {
    pub(crate) async fn run(&self, tally: &mut Tally) -> Result<Answer, AttemptError> {
        let markup = self.endpoint.markup(&self.outgoing.config.model.id);
        let quote = Quote::new(self.outgoing, markup, self.least_reply);
        let (meter, need) = (&self.models.meter, quote.need());

        let reserved = self.models.interrupt.run_until_cancelled(meter.reserve(need)).await;
        let reserved = reserved.ok_or(Suspension::Drained)??;
        let answer = self.run_within(&quote, reserved, tally).await;
        meter.release(reserved);
        answer
    }

    async fn run_within(
        &self,
        quote: &Quote,
        reserved: Money,
        tally: &mut Tally,
    ) -> Result<Answer, AttemptError> {
        let lower_cap = quote.lower_cap(reserved);
        let (mut exchange, read) = self.exchange(quote, reserved, lower_cap).await?;
        let elapsed = exchange.working_time();

        let reply = match read {
            // A reply that was left unread has no stop reason to judge.
            Ok(()) if !exchange.is_whole => return Err(AttemptError::Final(ModelError::OutOfTime)),
            read => read.and_then(|()| exchange.reply(self.outgoing.place)),
        };
        if let Some(needed) = lower_cap.and_then(|cap| cap_needed(cap, quote, &reply)) {
            return Err(AttemptError::NeedsCap(needed));
        }

        let is_work = match &reply {
            Ok(_) => true,
            Err(failure) => {
                failure.kind != Kind::Aborted && !failure.is_stated && exchange.final_usage().is_some()
            }
        };
        if is_work {
            cost::count(&exchange, self.outgoing, tally);
        }
        match reply {
            Ok(_) if elapsed > self.time => Err(AttemptError::Final(ModelError::OutOfTime)),
            Ok(reply) => Ok(Answer { reply, elapsed, verbatim: exchange.verbatim }),
            Err(failure) => Err(AttemptError::Failed(self.weigh(failure).await)),
        }
    }

    /// Waits for the call's turn, makes it, and records it.
    async fn exchange(
        &self,
        quote: &Quote,
        reserved: Money,
        lower_cap: Option<u64>,
    ) -> Result<(Exchange, Result<(), Failure>), Suspension> {
        let Self { models, endpoint, outgoing, .. } = *self;
        let (config, name) = (outgoing.config, outgoing.config.model.name());
        let permit = models.meter.permit(&name, self.counted_input());
        let permit = models.wait(&config.model, self.since, permit).await??;

        let body = lower_cap.map_or(outgoing.body.clone(), |cap| outgoing.body_with_cap(cap));
        let mut exchange = Exchange::new(config.model.api, outgoing.size.floor);
        let span = span::of_call(config);
        let read = tokio::select! {
            biased;
            () = models.interrupt.cancelled() => None,
            read = exchange.run(endpoint, outgoing, body, self.time).instrument(span.clone()) => Some(read),
            () = models.meter.lapse() => Some(Err(Failure::new(Kind::Overloaded, "the coordinator is away"))),
        };
        span::end(span, &exchange, read.as_ref());
        permit(self.report(&exchange, read.as_ref()));

        if exchange.is_chargeable {
            let call = quote.account(&exchange, config, reserved, exchange.stopwatch.elapsed());
            endpoint.note_call(&config.model.id, quote.markup_of(&call));
            models.meter.record(call).await;
        }
        Ok((exchange, read.ok_or(Suspension::Drained)?))
    }

    /// Anthropic's limits leave out the tokens that are read from its cache.
    fn counts_cache_reads(&self) -> bool {
        self.outgoing.config.model.api != Api::Messages
    }

    fn counted_input(&self) -> u64 {
        let size = self.outgoing.size;
        if self.counts_cache_reads() { size.likely } else { size.likely.saturating_sub(size.previous) }
    }

    fn report(&self, exchange: &Exchange, read: Option<&Result<(), Failure>>) -> CallReport {
        let load = exchange.usage().map(|usage| {
            let uncounted = if self.counts_cache_reads() { 0 } else { usage.cache_read };
            Load { input: usage.prompt() - uncounted, output: usage.output }
        });
        let (end, retry_after) = match read {
            Some(Err(Failure { kind: Kind::Throttled | Kind::Exhausted, retry_after, .. })) => {
                (CallEnd::Throttled, *retry_after)
            }
            _ if exchange.is_chargeable => (CallEnd::Accepted, None),
            _ => (CallEnd::Failed, None),
        };
        CallReport { end, load, quota: exchange.quota, retry_after }
    }

    /// A refusal in words that say nothing is an overflow if the prompt's size shows that.
    async fn weigh(&self, failure: Failure) -> Failure {
        if failure.kind != Kind::Rejected || !failure.is_stated || failure.message.starts_with("HTTP 429") {
            return failure;
        }
        let window = self.models.context_window(&self.outgoing.config.model).await;
        if overflow::is_shown_by_size(&failure.message, self.outgoing.size, window) {
            return Failure { kind: Kind::Overflow, ..failure };
        }
        failure
    }
}

/// A budget must not change a result, so a reply is thrown away if the budget's cap may have shaped it.
fn cap_needed(cap: u64, quote: &Quote, reply: &Result<Reply, Failure>) -> Option<u64> {
    match reply {
        Ok(reply) if reply.cut => Some(2 * cap),
        Err(Failure { kind: Kind::Rejected | Kind::Overflow, .. }) => Some(quote.longest_reply),
        _ => None,
    }
}
