//! One call to a model, tried until it gives a reply or cannot.

use std::time::Duration;

use loopyard_core::{Conversation, Fault, Halt, Reply, Suspension, Tally, text};
use tokio::time::{Instant, sleep};

use crate::{
    Models, Relay, RequestCache, Verbatim,
    answer::{Answer, Filtered, ModelError},
    attempt::{Attempt, AttemptError},
    failure::Kind,
    outgoing::Outgoing,
    overflow,
    retry::{Retries, give_up},
};

/// How often an empty reply is asked for again, where nobody can tell the model that it was empty.
const EMPTY_RETRIES: u32 = 2;

/// How much of a refusal's own words go with its stop reason, in bytes.
const REFUSAL_BYTES: usize = 200;

impl Models {
    /// Asks a conversation's model for its next reply, within `time`, and counts it in `tally`.
    pub async fn call(
        &self,
        conversation: &Conversation,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        self.call_cached(conversation, &mut RequestCache::default(), time, tally).await
    }

    /// The same for a conversation of many turns, whose earlier messages are then not encoded again.
    pub async fn call_cached(
        &self,
        conversation: &Conversation,
        cache: &mut RequestCache,
        time: Duration,
        tally: &mut Tally,
    ) -> Result<Answer, ModelError> {
        let outgoing = Outgoing::next_in(conversation, cache);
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
