//! The three wire formats. Each writes a request from a conversation, and assembles a reply from events.
//!
//! Events are handled as JSON values, so that fields which Loopyard does not know go back unchanged.

mod body;
mod chat;
mod messages;
mod responses;
mod usage;

use bytes::Bytes;
use loopyard_core::{Api, ConversationConfig, JsonMap, Model, Reply};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

pub use self::body::{RequestCache, request_body};
pub(crate) use self::{
    responses::cache_key,
    usage::{Reported, special_tier},
};
use crate::failure::{Failure, Kind};

/// The fields that cap a reply, in one API or another.
pub(crate) const CAP_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// Gathers one answer.
pub(crate) trait Assembler: Send + Sync {
    /// Takes in one event of a stream.
    fn event(&mut self, event: Value) -> Result<(), Failure>;

    /// Takes in an answer that was not streamed.
    fn whole(&mut self, body: Value) -> Result<(), Failure>;

    /// Takes in the `[DONE]` that closes some streams.
    fn done(&mut self) {}

    /// Whether the provider has said that the answer is over.
    fn has_ended(&self) -> bool;

    /// What the provider has said of the charge so far.
    fn reported(&self) -> &Reported;

    /// How much output has come, in bytes. Each part that has been opened counts as one.
    fn generated(&self) -> u64;

    /// Whether the model has begun to think, and has shown nothing else since.
    fn is_thinking(&self) -> bool {
        false
    }

    /// Why the answer ended, in the provider's own words.
    fn stop_reason(&self) -> Option<String>;

    /// The model's id, as the provider gave it.
    fn model(&self) -> Option<String>;

    /// The text, calls and items of the reply, which is the message at this place in its conversation.
    fn take_reply(&mut self, place: usize) -> Result<Reply, Failure>;
}

pub(crate) fn assembler(api: Api) -> Box<dyn Assembler> {
    match api {
        Api::Chat => Box::<chat::Completion>::default(),
        Api::Responses => Box::<responses::Response>::default(),
        Api::Messages => Box::<messages::Draft>::default(),
    }
}

pub(crate) fn path(api: Api) -> &'static str {
    match api {
        Api::Chat => "chat/completions",
        Api::Responses => "responses",
        Api::Messages => "messages",
    }
}

/// A request's body with some fields changed.
pub(crate) fn edit_body(body: &[u8], edit: impl FnOnce(&mut JsonMap)) -> Bytes {
    let Ok(mut fields) = serde_json::from_slice(body) else { return Bytes::copy_from_slice(body) };
    edit(&mut fields);
    Value::Object(fields).to_string().into()
}

/// The field in which a provider takes a cap on a reply.
pub(crate) fn cap_field(config: &ConversationConfig) -> &str {
    let usual = if config.model.api == Api::Responses { "max_output_tokens" } else { "max_tokens" };
    config.max_tokens_field.as_deref().unwrap_or(usual)
}

pub(crate) fn ask_for_one_tool_call(api: Api, fields: &mut JsonMap) {
    if api != Api::Messages {
        fields.insert("parallel_tool_calls".into(), false.into());
        return;
    }
    let choice = fields.entry("tool_choice").or_insert(json!({"type": "auto"}));
    if let Some(choice) = choice.as_object_mut().filter(|choice| choice.get("type") != Some(&json!("none"))) {
        choice.insert("disable_parallel_tool_use".into(), true.into());
    }
}

/// The tokens that a request's fields set aside for thinking.
pub(crate) fn thinking_budget(fields: &JsonMap) -> u64 {
    fields.get("thinking").and_then(|it| it["budget_tokens"].as_u64()).unwrap_or_default()
}

/// Claude caches only what it is asked to, through a router that speaks Chat Completions too.
pub(crate) fn needs_cache_marks(model: &Model) -> bool {
    model.api == Api::Chat && model.id.contains("claude")
}

/// Some text as the content of a Chat Completions message, up to whose end the prompt is cached.
pub(crate) fn cached_content(text: &str) -> Value {
    json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}])
}

/// A reply of plain text that no call gave, in the form that an API takes as an earlier turn.
pub fn written_reply(api: Api, text: &str) -> Reply {
    let item = match api {
        Api::Chat | Api::Responses => json!({"role": "assistant", "content": text}),
        Api::Messages => json!({"type": "text", "text": text}),
    };
    Reply { text: text.to_owned(), native: vec![raw(&item)], ..Reply::default() }
}

/// The cap that a model's requests put on a reply, in tokens.
pub(crate) fn reply_cap(model: &Model) -> Option<u64> {
    CAP_FIELDS.iter().filter_map(|field| model.params.get(*field)?.as_u64()).chain(own_cap(model)).max()
}

fn own_cap(model: &Model) -> Option<u64> {
    let needed = model.api == Api::Messages && !model.params.contains_key("max_tokens");
    let limit = model.spec.output_limit.unwrap_or(messages::DEFAULT_MAX_TOKENS);
    model.max_output_tokens.or(needed.then_some(limit)).map(u64::from)
}

/// One element of a request's history. It borrows its text.
#[derive(Serialize)]
#[serde(untagged)]
enum Item<'a> {
    Native(&'a RawValue),
    Owned(Value),
    Said { role: &'static str, content: &'a str },
    Tool { role: &'static str, tool_call_id: &'a str, content: &'a str },
    CallOutput { r#type: &'static str, call_id: &'a str, output: &'a str },
    UserBlocks { role: &'static str, content: Vec<messages::Block<'a>> },
    Blocks { role: &'static str, content: &'a [Box<RawValue>] },
}

fn object(value: Value) -> JsonMap {
    if let Value::Object(object) = value { object } else { JsonMap::new() }
}

fn raw(value: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("a JSON value always serialises")
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The bytes of all the text in a piece of output.
fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => {
            let output = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "role" | "type"));
            output.map(|(_, value)| text_bytes(value)).sum()
        }
        _ => 0,
    }
}

/// Takes a call's arguments as the model wrote them. If they are not a JSON object, an empty one is left
/// in their place, since servers reject every later request whose history holds broken arguments.
fn take_arguments(slot: &mut Value) -> String {
    let written = match &*slot {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        Value::String(_) | Value::Null => "{}".into(),
        other => other.to_string(),
    };
    let is_sound = serde_json::from_str::<JsonMap>(&written).is_ok();
    *slot = if is_sound { written.as_str() } else { "{}" }.into();
    written
}

/// Gives a call an id if it has none, and returns it.
fn ensure_id(slot: &mut Value, place: usize, call: usize) -> String {
    if text_of(slot).is_empty() {
        *slot = format!("call_{place}_{call}").into();
    }
    text_of(slot).to_owned()
}

fn no_message() -> Failure {
    Failure::new(Kind::Transient, "the answer holds no message")
}
