//! A trial's calls to its models, each tried until it gives a reply or cannot.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use loopyard_core::{Conversation, Fault, Halt, Model, Reply, Suspension, Tally, text};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Endpoint, Relay, Verbatim,
    attempt::{Attempt, AttemptError},
    failure::Kind,
    meter::{Meter, Waiting},
    outgoing::Outgoing,
    overflow,
    retry::{Retries, give_up},
};

/// How often an empty reply is asked for again, where nobody can tell the model that it was empty.
const EMPTY_RETRIES: u32 = 2;

/// How much of a refusal's own words go with its stop reason, in bytes.
const REFUSAL_BYTES: usize = 200;

/// A call that gave no reply to act on.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ModelError {
    /// The conversation does not fit in the context window.
    #[error("{0}")]
    Overflow(String),
    /// The model refused, or a filter stopped the request or the reply.
    #[error("{}", .0.reason)]
    Filtered(Box<Filtered>),
    /// The caller's time ran out.
    #[error("the time ran out")]
    OutOfTime,
    /// The trial must wait, or the provider failed.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<Suspension> for ModelError {
    fn from(reason: Suspension) -> Self {
        Self::Halt(reason.into())
    }
}

impl From<Fault> for ModelError {
    fn from(fault: Fault) -> Self {
        Self::Halt(fault.into())
    }
}

/// What a model or a filter refused with.
#[derive(Debug, Clone)]
pub struct Filtered {
    /// The provider's own words.
    pub reason: String,
    /// The reply, unless the request itself was refused.
    pub answer: Option<Answer>,
}

/// A reply.
#[derive(Debug, Clone)]
pub struct Answer {
    /// The reply.
    pub reply: Reply,
    /// The time that the model took, leaving out failed tries and any wait for the provider.
    pub elapsed: Duration,
    /// The answer as it came, if it is for an outside agent and may be passed on.
    pub verbatim: Verbatim,
}

/// The models that one trial can call.
#[derive(Clone)]
pub struct Models {
    /// Endpoints by their provider's name.
    pub endpoints: BTreeMap<String, Arc<Endpoint>>,
    /// Where calls are accounted for.
    pub meter: Arc<dyn Meter>,
    /// Abandons a call, and suspends the trial, once it is cancelled.
    pub interrupt: CancellationToken,
}

impl Models {
    /// The request field that caps a reply, if this provider has one of its own.
    pub fn max_tokens_field(&self, provider: &str) -> Option<String> {
        self.endpoints.get(provider)?.provider.max_tokens_field.clone()
    }

    /// The longest prompt that a model takes, if its settings or its server say.
    pub async fn context_window(&self, model: &Model) -> Option<u32> {
        match model.spec.context_window {
            Some(known) => Some(known),
            None => self.endpoints.get(&model.provider)?.context_window(&model.id).await,
        }
    }

    /// Asks a conversation's model for its next reply, within `time`, and counts it in `tally`.
    pub async fn call(
        &self,
        conversation: &Conversation,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let outgoing = Outgoing::next_in(conversation);
        let answer = self.send(&outgoing, time, tally).await?;
        match answer.reply.usage.map(|usage| usage.prompt()) {
            Some(counted) if overflow::was_truncated(&conversation.messages, counted) => {
                Err(truncation(&outgoing, counted))
            }
            _ => Ok(answer),
        }
    }

    /// The same for an outside agent's request.
    pub async fn relay(
        &self,
        relay: &Relay,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let outgoing = relay.outgoing();
        let answer = self.send(&outgoing, time, tally).await?;
        match answer.reply.usage.map(|usage| usage.prompt()) {
            Some(counted) if relay.was_truncated(counted) => Err(truncation(&outgoing, counted)),
            _ => Ok(answer),
        }
    }

    async fn send(
        &self,
        outgoing: &Outgoing<'_>,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let is_correctable = !outgoing.is_relayed && !outgoing.config.tools.is_empty();
        let mut retries_left = if is_correctable { 0 } else { EMPTY_RETRIES };
        let mut elapsed = Duration::ZERO;
        loop {
            let mut answer = self.send_until_answered(outgoing, time.saturating_sub(elapsed), tally).await?;
            elapsed += answer.elapsed;

            if answer.reply.filtered {
                // Nobody is to run a filtered reply's tool calls.
                if !std::mem::take(&mut answer.reply.calls).is_empty() {
                    answer.verbatim = Verbatim::default();
                }
                let reason = why_filtered(&answer.reply);
                return Err(ModelError::Filtered(Box::new(Filtered { reason, answer: Some(answer) })));
            }
            if !answer.reply.is_empty() || answer.reply.cut || retries_left == 0 {
                return Ok(Answer { elapsed, ..answer });
            }
            retries_left -= 1;
        }
    }

    async fn send_until_answered(
        &self,
        outgoing: &Outgoing<'_>,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let model = &outgoing.config.model;
        let reason = "the coordinator does not know it. Define it in the file that `--providers` names";
        let unknown = || Suspension::Provider { name: model.provider.clone(), reason: reason.into() };
        let endpoint = self.endpoints.get(&model.provider).ok_or_else(unknown)?;

        let mut attempt =
            Attempt { models: self, endpoint, outgoing, time, since: Instant::now(), least_reply: 0 };
        let mut retries = Retries::default();
        loop {
            let failure = match attempt.run(tally).await {
                Ok(answer) => return Ok(answer),
                Err(AttemptError::Final(error)) => return Err(error),
                Err(AttemptError::Failed(failure)) => failure,
                Err(AttemptError::NeedsCap(cap)) => {
                    attempt.least_reply = cap;
                    continue;
                }
            };
            let reason = failure.describe(|message| endpoint.redact(message));
            let Some(wait) = retries.next_wait(endpoint, &failure) else {
                if failure.kind == Kind::Exhausted {
                    endpoint.note_empty_account();
                }
                return Err(give_up(model, failure.kind, reason));
            };

            tracing::info!(
                provider = model.provider,
                ?wait,
                "a model call failed, and will be tried again: {reason}"
            );
            self.wait(model, attempt.since, sleep(wait)).await?;
        }
    }

    /// Waits for something that a provider is the cause of, and lets the meter know if that takes any time.
    pub(crate) async fn wait<T>(
        &self,
        model: &Model,
        since: Instant,
        event: impl Future<Output = T>,
    ) -> Result<T, Suspension> {
        let mut event = std::pin::pin!(event);
        if let Some(value) = event.as_mut().now_or_never() {
            return Ok(value);
        }
        let waiting = Arc::new(Waiting { model: model.name(), since });
        self.meter.note(Arc::downgrade(&waiting));
        self.interrupt.run_until_cancelled(event).await.ok_or(Suspension::Drained)
    }
}

fn why_filtered(reply: &Reply) -> String {
    let reason = reply.stop_reason.clone().unwrap_or_default();
    match text::single_spaced(&reply.text) {
        words if words.is_empty() => reason,
        words => format!("{reason} ({})", text::shorten(&words, REFUSAL_BYTES)),
    }
}

/// A server that drops messages is set up wrongly, unless the conversation has outgrown the model itself.
fn truncation(outgoing: &Outgoing<'_>, counted: u64) -> ModelError {
    let model = &outgoing.config.model;
    let what = format!("the server dropped a part of the conversation, and counted only {counted} tokens");
    if model.spec.context_window.is_some_and(|window| outgoing.size.likely >= window.into()) {
        return ModelError::Overflow(what);
    }
    ModelError::Halt(Halt::Fault(Fault::permanent(format!(
        "`{}`: {what}. Raise its context length, which for Ollama is OLLAMA_CONTEXT_LENGTH. If that is the model's \
         own limit, set `context_window` in its [models] table",
        model.name()
    ))))
}
