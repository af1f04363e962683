//! A model call as a span, in OpenTelemetry's GenAI conventions. It holds no prompt, reply or address.

use loopyard_core::ConversationConfig;
use tracing::{Span, field::Empty};

use crate::{exchange::Exchange, failure::Failure};

pub(crate) fn of_call(ConversationConfig { role, model, .. }: &ConversationConfig) -> Span {
    tracing::info_span!(
        "chat",
        otel.name = format!("chat {}", model.id),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider,
        gen_ai.request.model = model.id,
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        error.type = Empty,
        role,
    )
}

/// `ended` is nothing for a call that was abandoned.
pub(crate) fn end(span: Span, exchange: &Exchange, ended: Option<&Result<(), Failure>>) {
    if span.is_disabled() {
        return;
    }
    span.record("gen_ai.response.model", exchange.assembler.model());
    span.record("gen_ai.response.finish_reasons", exchange.assembler.stop_reason());

    if let Some(usage) = exchange.usage() {
        // OTLP has no unsigned number, and would send one as text.
        let signed = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
        span.record("gen_ai.usage.input_tokens", signed(usage.prompt()));
        span.record("gen_ai.usage.cache_read.input_tokens", signed(usage.cache_read));
        span.record("gen_ai.usage.cache_creation.input_tokens", signed(usage.cache_write));
        span.record("gen_ai.usage.output_tokens", signed(usage.output));
    }

    let error = match ended {
        Some(Ok(())) => return,
        Some(Err(failure)) => format!("{:?}", failure.kind).to_lowercase(),
        None => "interrupted".into(),
    };
    span.record("error.type", error).record("otel.status_code", "error");
}
