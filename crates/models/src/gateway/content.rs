//! Screens an outside agent's tools and messages: no tool that the provider would run, and nothing that it would fetch.

use loopyard_core::JsonMap;
use serde_json::Value;

use super::GatewayError;
use crate::prompt_size::{IMAGE_TOKENS, PromptSize};

/// How the types of tool begin that the agent runs itself.
const OWN_TOOLS: [&str; 8] =
    ["function", "custom", "namespace", "local_shell", "apply_patch", "bash_", "text_editor_", "memory_"];

/// How the types of context edit begin that only leave things out. A compaction's tokens are not in a call's usage.
const OWN_EDITS: &str = "clear_";

/// A compressed document can fill any context window. This is the bound where the model's own is not known.
const LARGEST_CONTEXT_TOKENS: u32 = 1_050_000;

/// The parts of a request that are not text.
#[derive(Default)]
pub(super) struct Media {
    bytes: u64,
    images: u64,
    has_document: bool,
}

impl Media {
    pub(super) fn prompt_size(&self, request_bytes: u64, context_window: Option<u32>) -> PromptSize {
        let text = PromptSize::of_text(request_bytes.saturating_sub(self.bytes));
        let mut bound = text.bound + self.images * IMAGE_TOKENS;
        if self.has_document {
            bound = bound.max(context_window.unwrap_or(LARGEST_CONTEXT_TOKENS).into());
        }
        PromptSize { bound, ..text }
    }

    fn add(&mut self, media_type: &str, data: &str) {
        self.bytes += data.len() as u64;
        if media_type.starts_with("image/") {
            self.images += 1;
        } else {
            self.has_document = true;
        }
    }
}

/// Takes out what the trial may not have, or refuses the request, and tells what media it holds.
pub(super) fn screen(fields: &mut JsonMap) -> Result<Media, GatewayError> {
    let had_tools = fields.get("tools").and_then(Value::as_array).is_some_and(|tools| !tools.is_empty());
    screen_settings(fields);
    if had_tools && fields["tools"].as_array().is_some_and(Vec::is_empty) {
        fields.retain(|name, _| name != "tools" && name != "tool_choice");
    }

    let edits = match fields.get_mut("context_management") {
        Some(Value::Object(management)) => management.get_mut("edits"),
        other => other,
    };
    if let Some(Value::Array(edits)) = edits {
        edits.retain(|edit| type_of(edit).starts_with(OWN_EDITS));
    }

    let mut media = Media::default();
    for name in ["system", "instructions", "messages", "input"] {
        if let Some(value) = fields.get_mut(name) {
            screen_content(value, &mut media)?;
        }
    }
    Ok(media)
}

/// Takes the provider's own tools out of a request, an item or a namespace, and the longer cache, which has another price.
fn screen_settings(part: &mut JsonMap) {
    if let Some(Value::Object(cache)) = part.get_mut("cache_control") {
        cache.shift_remove("ttl");
    }
    if let Some(Value::Array(tools)) = part.get_mut("tools") {
        tools.retain(is_own_tool);
        tools.iter_mut().filter_map(Value::as_object_mut).for_each(screen_settings);
    }
}

fn is_own_tool(tool: &Value) -> bool {
    match type_of(tool) {
        "" => tool["name"].is_string(),
        "tool_search" => tool["execution"] == "client",
        "shell" => tool["environment"]["type"] == "local",
        kind => OWN_TOOLS.iter().any(|own| kind.starts_with(own)),
    }
}

fn adds_a_providers_tool(block: &Value) -> bool {
    let tool = &block["tool"];
    let is_own = type_of(tool) == "tool_reference" || is_own_tool(tool.get("definition").unwrap_or(tool));
    type_of(block) == "tool_addition" && !is_own
}

fn screen_content(value: &mut Value, media: &mut Media) -> Result<(), GatewayError> {
    let part = match value {
        Value::Array(items) => {
            items.retain(|item| !adds_a_providers_tool(item));
            return items.iter_mut().try_for_each(|item| screen_content(item, media));
        }
        Value::Object(part) => part,
        _ => return Ok(()),
    };
    screen_settings(part);

    let text = |name: &str| part.get(name).and_then(Value::as_str).unwrap_or_default();
    for (name, value) in part.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))) {
        let is_address = name.ends_with("url") || name.ends_with("uri");
        if name == "file_id"
            || (name, value) == ("type", "item_reference")
            || (is_address && !value.starts_with("data:"))
        {
            return Err(GatewayError::Forbidden(
                "content must be in the request, and not at an address or with the provider".into(),
            ));
        }
        if is_address || name == "file_data" {
            media.add(value.trim_start_matches("data:"), value);
        } else if name == "data" && text("type") == "base64" {
            media.add(text("media_type"), value);
        }
    }

    // A tool call's arguments are the model's own text, and a tool's schema is the agent's, whatever they hold.
    let inner = part
        .iter_mut()
        .filter(|(name, _)| !matches!(name.as_str(), "input" | "arguments" | "tools" | "tool"));
    inner.map(|(_, value)| value).try_for_each(|value| screen_content(value, media))
}

fn type_of(value: &Value) -> &str {
    value["type"].as_str().unwrap_or_default()
}
