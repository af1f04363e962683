//! The three wire formats. Each writes a request from a conversation, and assembles a reply from events.
//!
//! Events are handled as JSON values, so that fields which Loopyard does not know go back unchanged.

mod chat;
mod messages;
mod responses;

use loopyard_core::{Api, Heading, JsonMap, Message, Model, Reply, Usage};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::failure::{Failure, Kind};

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

    /// The tokens that the provider has told of so far.
    fn usage(&self) -> Option<Usage>;

    /// The model's id, as the provider gave it.
    fn model(&self) -> Option<String>;

    /// The reply, which is the message at this place in its conversation.
    fn reply(self: Box<Self>, place: usize) -> Result<Reply, Failure>;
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

/// The exact body of the request that follows these messages.
pub fn request_body(heading: &Heading, messages: &[Message]) -> Vec<u8> {
    let (mut fields, history) = match heading.model.api {
        Api::Chat => chat::request(heading, messages),
        Api::Responses => responses::request(heading, messages),
        Api::Messages => messages::request(heading, messages),
    };
    fields.insert("model".into(), heading.model.id.as_str().into());
    fields.insert("stream".into(), true.into());
    if heading.tools.is_empty() {
        fields.shift_remove("tools");
    }
    if heading.system.is_empty() {
        fields.retain(|name, _| name != "system" && name != "instructions");
    }

    let usual = if heading.model.api == Api::Responses { "max_output_tokens" } else { "max_tokens" };
    if let Some(cap) = own_cap(&heading.model) {
        fields.insert(heading.max_tokens_field.as_deref().unwrap_or(usual).into(), cap.into());
    }
    fields.extend(heading.model.params.clone());

    serde_json::to_vec(&Body { fields, history }).expect("JSON values with string keys always serialise")
}

/// A reply of plain text that no call gave, in the form that an API takes as an earlier turn.
pub fn written_reply(api: Api, text: &str) -> Reply {
    let item = match api {
        Api::Chat | Api::Responses => json!({"role": "assistant", "content": text}),
        Api::Messages => json!({"type": "text", "text": text}),
    };
    Reply { text: text.to_owned(), calls: Vec::new(), cut: false, usage: None, native: vec![raw(&item)] }
}

/// The cap that a model's requests put on a reply, in tokens.
pub(crate) fn reply_cap(model: &Model) -> Option<u64> {
    let fields = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    fields.iter().filter_map(|field| model.params.get(*field)?.as_u64()).chain(own_cap(model)).max()
}

fn own_cap(model: &Model) -> Option<u64> {
    let needed = model.api == Api::Messages && !model.params.contains_key("max_tokens");
    model.max_output_tokens.map(u64::from).or(needed.then_some(messages::DEFAULT_MAX_TOKENS))
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: JsonMap,
    #[serde(flatten)]
    history: History<'a>,
}

/// A conversation's messages, under the field that the API has for them.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum History<'a> {
    Messages(Vec<Item<'a>>),
    Input(Vec<Item<'a>>),
}

/// One element of a request's history. Each call sends them all again, so they borrow their text.
#[derive(Serialize)]
#[serde(untagged)]
enum Item<'a> {
    Native(&'a RawValue),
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

/// Reads OpenAI's kind of usage, where cached tokens are counted among the prompt's.
fn inclusive_usage(prompt: u64, details: &Value, output: u64) -> Usage {
    let cache_read = details["cached_tokens"].as_u64().unwrap_or(0).min(prompt);
    let cache_write = details["cache_write_tokens"].as_u64().unwrap_or(0).min(prompt - cache_read);
    Usage { input: prompt - cache_read - cache_write, cache_read, cache_write, output }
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
    Failure::new(Kind::Passing, "the answer holds no message")
}
