//! A trial's calls to its models: reserved for, recorded, and tried again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use loopyard_core::{Conversation, Fault, Heading, Reply, Suspension, Tally};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Endpoint, Relay, Verbatim,
    exchange::Exchange,
    failure::{Failure, Kind},
    meter::{Meter, Waiting, account, count, greatest_cost},
    retry::{give_up, next_wait},
    span, wire,
};

/// About so many bytes of a request make a token. A rate limit starts from this guess, and learns better.
const BYTES_PER_TOKEN: u64 = 4;

/// A call that gave no reply.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ModelError {
    /// The conversation does not fit in the context window.
    #[error("{0}")]
    Overflow(String),
    /// The caller's time ran out.
    #[error("the time ran out")]
    OutOfTime,
    /// The trial must wait, through no fault of its own.
    #[error("the trial is suspended")]
    Suspended(Suspension),
    /// The provider failed.
    #[error("{0}")]
    Fault(Fault),
}

/// A reply, and the time that it took, leaving out failed tries and the waits between them.
#[derive(Debug, Clone)]
pub struct Answer {
    /// The reply.
    pub reply: Reply,
    /// The time.
    pub elapsed: Duration,
}

/// The models that one trial can call.
pub struct Models {
    /// Endpoints by their provider's name.
    pub endpoints: BTreeMap<String, Arc<Endpoint>>,
    /// Where calls are accounted for.
    pub meter: Arc<dyn Meter>,
    /// Abandons a call, and suspends the trial, once it is cancelled.
    pub interrupt: CancellationToken,
}

/// A request that is ready to be sent.
pub(crate) struct Outgoing<'a> {
    pub(crate) heading: &'a Heading,
    pub(crate) body: Bytes,
    /// The cap that it puts on the reply, in tokens.
    pub(crate) reply_cap: Option<u64>,
    /// The reply's place in its conversation.
    pub(crate) place: usize,
    pub(crate) headers: &'a [(String, String)],
    /// Whether the answer is wanted as it came, too.
    pub(crate) is_relayed: bool,
    pub(crate) is_streamed: bool,
}

/// Why one try gave no reply.
enum Setback {
    Failed(Failure),
    Over(ModelError),
}

impl From<Suspension> for Setback {
    fn from(why: Suspension) -> Self {
        Self::Over(ModelError::Suspended(why))
    }
}

impl Models {
    /// The request field that caps a reply, if this provider has one of its own.
    pub fn max_tokens_field(&self, provider: &str) -> Option<String> {
        self.endpoints.get(provider)?.provider.max_tokens_field.clone()
    }

    /// Asks a conversation's model for its next reply, within `time`, and counts it in `tally`.
    pub async fn call(
        &self,
        conversation: &Conversation,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let Conversation { heading, messages } = conversation;
        let outgoing = Outgoing {
            heading,
            body: wire::request_body(heading, messages).into(),
            reply_cap: wire::reply_cap(&heading.model),
            place: messages.len(),
            headers: &[],
            is_relayed: false,
            is_streamed: true,
        };
        Ok(self.send(&outgoing, time, tally).await?.0)
    }

    /// The same for an outside agent's request, whose answer is given as it came, too.
    pub async fn relay(
        &self,
        relay: &Relay,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<(Answer, Verbatim), ModelError> {
        self.send(&relay.outgoing(), time, tally).await
    }

    async fn send(
        &self,
        outgoing: &Outgoing<'_>,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<(Answer, Verbatim), ModelError> {
        let provider = &outgoing.heading.model.provider;
        let reason = "the coordinator does not know it. Define it in the file that `--providers` names";
        let unknown =
            || ModelError::Suspended(Suspension::Provider { name: provider.clone(), reason: reason.into() });
        let endpoint = self.endpoints.get(provider).ok_or_else(unknown)?;

        let (mut retries, since) = (0, Instant::now());
        loop {
            let failure = match self.try_once(endpoint, outgoing, time, since, tally).await {
                Ok(answer) => return Ok(answer),
                Err(Setback::Over(error)) => return Err(error),
                Err(Setback::Failed(failure)) => failure,
            };
            let reason = failure.describe(|message| endpoint.redact(message));
            let Some(wait) = next_wait(endpoint, &failure, retries) else {
                return Err(give_up(&outgoing.heading.model, failure.kind, reason));
            };

            tracing::info!(provider, ?wait, "a model call failed, and will be tried again: {reason}");
            self.wait(provider, since, sleep(wait)).await.map_err(ModelError::Suspended)?;
            retries += 1;
        }
    }

    /// Waits for something that a provider is the cause of, and lets the meter know if that takes any time.
    async fn wait<T>(
        &self,
        provider: &str,
        since: Instant,
        event: impl Future<Output = T>,
    ) -> Result<T, Suspension> {
        let mut event = std::pin::pin!(event);
        if let Some(value) = event.as_mut().now_or_never() {
            return Ok(value);
        }
        let waiting = Arc::new(Waiting { provider: provider.into(), since });
        self.meter.note(Arc::downgrade(&waiting));
        self.interrupt.run_until_cancelled(event).await.ok_or(Suspension::Drained)
    }

    async fn try_once(
        &self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'_>,
        time: Duration,
        since: Instant,
        tally: &mut Tally,
    ) -> Result<(Answer, Verbatim), Setback> {
        let (heading, request_bytes) = (outgoing.heading, outgoing.body.len() as u64);
        let greatest = greatest_cost(outgoing);
        self.meter.reserve(greatest).await?;

        let provider = &heading.model.provider;
        let slot = self.wait(provider, since, endpoint.window.enter()).await?;
        let permit = match endpoint.provider.limits.are_set() {
            true => {
                self.wait(provider, since, self.meter.permit(provider, request_bytes / BYTES_PER_TOKEN))
                    .await??
            }
            false => None,
        };

        let started = Instant::now();
        let mut exchange = Exchange::new(heading.model.api, started + time);
        let span = span::of_call(heading);
        let ended = self
            .interrupt
            .run_until_cancelled(exchange.run(endpoint, outgoing).instrument(span.clone()))
            .await;
        let elapsed = started.elapsed();
        span::end(span, &exchange, ended.as_ref());

        let usage = exchange.assembler.usage();
        if let Some((permit, usage)) = permit.zip(usage) {
            permit(usage.prompt().saturating_add(usage.output));
        }
        match &ended {
            Some(Ok(())) => slot.was_answered(),
            Some(Err(Failure { kind: Kind::Throttled, .. })) => slot.was_refused(),
            _ => drop(slot),
        }

        if exchange.is_chargeable {
            self.meter.record(account(&exchange, heading, greatest)).await;
        }
        if exchange.is_whole && (usage.is_some() || matches!(ended, Some(Ok(())))) {
            count(&exchange, heading, request_bytes, tally);
        }

        match ended {
            None => Err(Setback::Over(ModelError::Suspended(Suspension::Drained))),
            Some(Ok(())) if elapsed > time => Err(Setback::Over(ModelError::OutOfTime)),
            Some(read) => {
                let reply =
                    read.and_then(|()| exchange.assembler.reply(outgoing.place)).map_err(Setback::Failed)?;
                Ok((Answer { reply, elapsed }, exchange.verbatim))
            }
        }
    }
}
