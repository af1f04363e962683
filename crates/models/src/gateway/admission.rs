//! What an outside agent may ask of its model: nothing that reaches the network, or whose cost cannot be known beforehand.

use loopyard_core::{Api, Heading, JsonMap, Model};
use serde_json::{Value, json};

use super::Denial;
use crate::wire;

/// Fields that stand for state kept by the provider, which a request's length says nothing of.
const STATEFUL: [&str; 5] = ["previous_response_id", "conversation", "prompt", "container", "background"];

/// Fields that have the provider use the web, another model or another price list. They are taken out.
const DROPPED: [&str; 12] = [
    "enable_search",
    "fallbacks",
    "inference_geo",
    "mcp_servers",
    "models",
    "plugins",
    "provider",
    "route",
    "search_parameters",
    "service_tier",
    "speed",
    "web_search_options",
];

/// How the kinds of tool begin that the agent runs itself. The provider would run any other, so that is taken out.
const OWN_TOOLS: [&str; 8] =
    ["function", "custom", "namespace", "local_shell", "apply_patch", "bash_", "text_editor_", "memory_"];

const CAP_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

pub(super) fn check_path(model: &Model, path: &str) -> Result<(), Denial> {
    let path = path.trim_start_matches("/v1").trim_matches('/');
    match [Api::Chat, Api::Responses, Api::Messages].into_iter().find(|api| wire::path(*api) == path) {
        Some(api) if api == model.api => Ok(()),
        Some(api) => Err(Denial::Forbidden(format!(
            "the agent speaks the API `{api}`, and the provider of `{}` speaks `{}`",
            model.name(),
            model.api
        ))),
        None => Err(Denial::NoSuchPath),
    }
}

/// Makes a request one that the trial may send, and gives the cap on its reply.
pub(super) fn conform(fields: &mut JsonMap, heading: &Heading) -> Result<Option<u64>, Denial> {
    let model = &heading.model;
    let asked = fields.get("model").and_then(Value::as_str).unwrap_or_default();
    if asked != model.id {
        return Err(Denial::Forbidden(format!(
            "it serves only the model `{}`, and was asked for `{asked}`",
            model.id
        )));
    }
    if let Some(name) =
        STATEFUL.iter().find(|name| fields.get(**name).is_some_and(|it| !it.is_null() && it != false))
    {
        return Err(Denial::Forbidden(format!(
            "`{name}` is not allowed: send the whole conversation each time"
        )));
    }
    if fields.get("n").is_some_and(|replies| !replies.is_null() && replies != 1) {
        return Err(Denial::Forbidden("a request may ask for only one reply".into()));
    }

    fields.retain(|name, _| !DROPPED.contains(&name.as_str()));
    keep_own_tools(fields);
    keep_priced_features(fields);
    for name in ["system", "tools", "messages", "input"] {
        fields.get_mut(name).map_or(Ok(()), |value| seal(value, name == "tools"))?;
    }
    if model.api == Api::Chat && fields.get("stream").is_some_and(|stream| stream == true) {
        fields.insert("stream_options".into(), json!({"include_usage": true}));
    }

    let cap = cap_reply(fields, heading);
    fields.extend(model.params.clone());
    Ok(CAP_FIELDS.iter().filter_map(|field| model.params.get(*field)?.as_u64()).chain(cap).max())
}

fn keep_own_tools(fields: &mut JsonMap) {
    let is_own = |tool: &Value| match tool["type"].as_str() {
        Some(kind) => OWN_TOOLS.iter().any(|own| kind.starts_with(own)) || tool["execution"] == "client",
        None => tool["name"].is_string(),
    };
    let Some(Value::Array(tools)) = fields.get_mut("tools") else { return };
    let offered = tools.len();
    tools.retain(is_own);
    if tools.is_empty() && offered > 0 {
        fields.retain(|name, _| name != "tools" && name != "tool_choice");
    }
}

/// Takes out the longer cache, which has another price, and compaction by the provider, whose tokens are not in a call's usage.
fn keep_priced_features(part: &mut JsonMap) {
    if let Some(Value::Object(cache)) = part.get_mut("cache_control") {
        cache.shift_remove("ttl");
    }
    let edits = match part.get_mut("context_management") {
        Some(Value::Object(management)) => management.get_mut("edits"),
        other => other,
    };
    if let Some(Value::Array(edits)) = edits {
        edits.retain(|edit| !edit["type"].as_str().is_some_and(|kind| kind.starts_with("compact")));
    }
}

/// Refuses content that the provider would fetch.
fn seal(value: &mut Value, is_tools: bool) -> Result<(), Denial> {
    let part = match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| seal(item, is_tools)),
        Value::Object(part) => part,
        _ => return Ok(()),
    };
    keep_priced_features(part);
    if is_tools {
        return Ok(());
    }

    let is_remote = |(name, value): (&String, &Value)| match (name.as_str(), value.as_str()) {
        ("type", Some(kind)) => kind == "item_reference",
        ("file_id", Some(_)) => true,
        (name, Some(address)) => name.ends_with("url") && !address.starts_with("data:"),
        _ => false,
    };
    if part.iter().any(is_remote) {
        return Err(Denial::Forbidden(
            "content must be in the request, and not at an address or with the provider".into(),
        ));
    }
    // A tool call's arguments are the model's own text, whatever they hold.
    part.iter_mut()
        .filter(|(name, _)| !matches!(name.as_str(), "input" | "arguments" | "tools"))
        .try_for_each(|(_, it)| seal(it, false))
}

/// Holds the reply to the lower of the agent's cap and the model's, unless the model's `params` have one.
fn cap_reply(fields: &mut JsonMap, heading: &Heading) -> Option<u64> {
    let own = heading.model.max_output_tokens.map(u64::from);
    // A server would pass over the field of another API, and the reply would have no cap at all.
    let known = if heading.model.api == Api::Responses { &CAP_FIELDS[2..] } else { &CAP_FIELDS[..2] };
    let asked =
        known.iter().find_map(|field| Some((*field, fields.get(*field)?.as_u64().filter(|cap| *cap > 0)?)));
    fields.retain(|name, _| !CAP_FIELDS.contains(&name.as_str()));

    let params = &heading.model.params;
    if CAP_FIELDS.iter().any(|field| params.contains_key(*field)) {
        return None;
    }

    // A cap counts thinking too, and the agent did not reckon with any that the sweep asks for.
    let thinking = params.get("thinking").and_then(|it| it["budget_tokens"].as_u64()).unwrap_or_default();
    let cap = asked.map(|(_, cap)| if cap <= thinking { cap.saturating_add(thinking) } else { cap });
    let cap = cap.into_iter().chain(own).min()?;
    let field = heading.max_tokens_field.as_deref().or(asked.map(|(field, _)| field)).unwrap_or(known[0]);
    fields.insert(field.into(), cap.into());
    Some(cap)
}
