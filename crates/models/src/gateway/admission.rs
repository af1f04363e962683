//! Which fields an outside agent's request may have: only those that are known to use no network, stored state or other price.

use loopyard_core::{Api, ConversationConfig, JsonMap, Model};
use serde_json::{Value, json};

use super::GatewayError;
use crate::wire::{self, CAP_FIELDS};

/// Fields that stand for state kept by the provider. Taking one out would change what the request means, so it is refused.
const STATEFUL: [&str; 7] =
    ["background", "container", "conversation", "previous_response_id", "prompt", "resumption", "thread"];

/// The fields that are passed on, beside the cap on the reply. Any other is taken out.
const ALLOWED: [&str; 40] = [
    // The conversation and its tools.
    "input",
    "instructions",
    "messages",
    "system",
    "function_call",
    "functions",
    "parallel_tool_calls",
    "tool_choice",
    "tools",
    // Sampling.
    "frequency_penalty",
    "logit_bias",
    "min_p",
    "presence_penalty",
    "repetition_penalty",
    "seed",
    "stop",
    "stop_sequences",
    "temperature",
    "top_k",
    "top_p",
    // Thinking.
    "chat_template_kwargs",
    "enable_thinking",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "thinking_budget",
    // The form of the answer.
    "include",
    "logprobs",
    "output_config",
    "output_format",
    "response_format",
    "stream",
    "stream_options",
    "text",
    "top_logprobs",
    "verbosity",
    // Caching, and the clearing of old thinking.
    "cache_control",
    "context_management",
    "prompt_cache_key",
    "store",
];

pub(super) fn check_path(model: &Model, path: &str) -> Result<(), GatewayError> {
    let path = path.trim_start_matches("/v1").trim_matches('/');
    match [Api::Chat, Api::Responses, Api::Messages].into_iter().find(|api| wire::path(*api) == path) {
        Some(api) if api == model.api => Ok(()),
        Some(api) => Err(GatewayError::Forbidden(format!(
            "the agent speaks the API `{api}`, and the provider of `{}` speaks `{}`",
            model.name(),
            model.api
        ))),
        None => Err(GatewayError::NoSuchPath),
    }
}

/// Leaves only the fields that the trial may send, and gives the cap on the reply.
pub(super) fn conform(
    fields: &mut JsonMap,
    config: &ConversationConfig,
) -> Result<Option<u64>, GatewayError> {
    let is_set = |name: &&&str| fields.get(**name).is_some_and(|it| !it.is_null() && it != false);
    if let Some(name) = STATEFUL.iter().find(is_set) {
        return Err(GatewayError::Forbidden(format!(
            "`{name}` is not allowed: send the whole conversation each time"
        )));
    }
    if fields.get("n").is_some_and(|replies| !replies.is_null() && replies != 1) {
        return Err(GatewayError::Forbidden("a request may ask for only one reply".into()));
    }

    fields.retain(|name, _| ALLOWED.iter().chain(&CAP_FIELDS).any(|allowed| allowed == name));
    let cap = cap_reply(fields, config);
    let params = &config.model.params;
    Ok(CAP_FIELDS.iter().filter_map(|field| params.get(*field)?.as_u64()).chain(cap).max())
}

/// Adds the trial's model with its parameters, and what it takes to count and cache the call.
pub(super) fn add_own_fields(fields: &mut JsonMap, config: &ConversationConfig) {
    let model = &config.model;
    fields.insert("model".into(), model.id.as_str().into());
    if model.api == Api::Chat && fields.get("stream").is_some_and(|stream| stream == true) {
        fields.insert("stream_options".into(), json!({"include_usage": true}));
    }
    if wire::needs_cache_marks(model) {
        mark_cached(fields);
    }
    lay_over(fields, &model.params);
}

fn mark_cached(fields: &mut JsonMap) {
    let Some(Value::Array(messages)) = fields.get_mut("messages") else { return };
    let has_mark = |message: &Value| {
        let parts = message["content"].as_array().into_iter().flatten();
        parts.chain([message]).any(|part| part.get("cache_control").is_some())
    };
    if !messages.iter().any(has_mark)
        && let Some(content) = messages.last_mut().and_then(|last| last.get_mut("content"))
        && let Some(text) = content.as_str().filter(|text| !text.is_empty())
    {
        *content = wire::cached_content(text);
    }
}

/// An object's other fields are kept, unless the two are of different types.
fn lay_over(fields: &mut JsonMap, params: &JsonMap) {
    for (name, value) in params {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(own)), Value::Object(over))
                if over.get("type").is_none_or(|kind| own.get("type") == Some(kind)) =>
            {
                lay_over(own, over)
            }
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

/// Holds the reply to the lower of the agent's cap and the model's, unless the model's `params` have one.
fn cap_reply(fields: &mut JsonMap, config: &ConversationConfig) -> Option<u64> {
    let own = config.model.max_output_tokens.map(u64::from);
    // A server would pass over the field of another API, and the reply would have no cap at all.
    let known = if config.model.api == Api::Responses { &CAP_FIELDS[2..] } else { &CAP_FIELDS[..2] };
    let asked =
        known.iter().find_map(|field| Some((*field, fields.get(*field)?.as_u64().filter(|cap| *cap > 0)?)));
    fields.retain(|name, _| !CAP_FIELDS.contains(&name.as_str()));

    let params = &config.model.params;
    if CAP_FIELDS.iter().any(|field| params.contains_key(*field)) {
        return None;
    }

    // A cap counts thinking too, and the agent did not allow for any that the sweep asks for.
    let thinking = wire::thinking_budget(params);
    let cap = asked.map(|(_, cap)| if cap <= thinking { cap.saturating_add(thinking) } else { cap });
    let limit = config.model.spec.output_limit.map(u64::from);
    let cap = cap.into_iter().chain(own).min()?;
    let cap = limit.map_or(cap, |limit| cap.min(limit));
    let field = config.max_tokens_field.as_deref().or(asked.map(|(field, _)| field)).unwrap_or(known[0]);
    fields.insert(field.into(), cap.into());
    Some(cap)
}
