//! Anthropic Messages.

use std::collections::BTreeMap;

use loopyard_core::{Heading, JsonMap, Message, Reply, ToolCall, ToolSpec, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Assembler, History, Item, ensure_id, no_message, object, raw, take_arguments, text_of};
use crate::failure::Failure;

/// This API demands a cap on a reply. Every current Claude model accepts this one.
pub(super) const DEFAULT_MAX_TOKENS: u64 = 32_000;

/// One part of a user message.
#[derive(Serialize)]
pub(super) struct Block<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: &'a str },
    ToolResult { tool_use_id: &'a str, content: &'a str },
}

pub(super) fn request<'a>(heading: &Heading, messages: &'a [Message]) -> (JsonMap, History<'a>) {
    // Nothing is cached unless it is asked for: here, the system prompt and the whole history.
    let cached = json!({"type": "ephemeral"});
    let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    let fields = json!({
        "system": [{"type": "text", "text": heading.system, "cache_control": cached}],
        "tools": heading.tools.iter().map(tool).collect::<Vec<_>>(),
    });

    // All that stands between two replies is one user message.
    let (mut items, mut blocks) = (Vec::new(), Vec::new());
    let user = |content| Item::UserBlocks { role: "user", content };
    let block = |content| Block { content, cache_control: None };
    for message in messages {
        match message {
            Message::User(text) => blocks.push(block(Content::Text { text })),
            Message::Tool { call, output } => {
                blocks.push(block(Content::ToolResult { tool_use_id: call, content: output }))
            }
            // The API gives empty replies, and refuses to be sent one.
            Message::Assistant(reply) if reply.native.is_empty() => {}
            Message::Assistant(reply) => {
                items.push(user(std::mem::take(&mut blocks)));
                items.push(Item::Blocks { role: "assistant", content: &reply.native });
            }
        }
    }
    if let Some(last) = blocks.last_mut() {
        last.cache_control = Some(cached);
        items.push(user(blocks));
    }
    (object(fields), History::Messages(items))
}

#[derive(Default)]
pub(super) struct Draft {
    has_started: bool,
    has_ended: bool,
    blocks: BTreeMap<u64, JsonMap>,
    stop_reason: String,
    /// The counts so far. Each event's are totals, and replace those before them.
    usage: JsonMap,
    model: Option<String>,
}

impl Draft {
    fn start(&mut self, message: Value) {
        let mut message = object(message);
        self.model = message.get("model").and_then(Value::as_str).map(String::from);
        self.note(message.get("stop_reason"), message.get("usage"));

        if let Some(Value::Array(content)) = message.shift_remove("content") {
            self.has_started = true;
            self.blocks.extend((0..).zip(content.into_iter().map(object)));
        }
    }

    fn note(&mut self, stop_reason: Option<&Value>, usage: Option<&Value>) {
        if let Some(Value::String(reason)) = stop_reason {
            self.stop_reason.clone_from(reason);
        }
        let counts =
            usage.and_then(Value::as_object).into_iter().flatten().filter(|(_, count)| count.is_u64());
        self.usage.extend(counts.map(|(name, count)| (name.clone(), count.clone())));
    }

    /// Each delta's text belongs to the block's field of the same name: `text`, `thinking`, `signature`.
    fn extend_block(&mut self, index: u64, delta: JsonMap) {
        let block = self.blocks.entry(index).or_default();
        for (key, piece) in delta.into_iter().filter(|(key, _)| key != "type") {
            match (block.get_mut(&key), piece) {
                (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
                (_, piece @ Value::String(_)) => {
                    block.insert(key, piece);
                }
                _ => {}
            }
        }
    }
}

impl Assembler for Draft {
    fn event(&mut self, mut event: Value) -> Result<(), Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text_of(&event["type"]) {
            "message_start" => {
                self.has_started = true;
                self.start(event["message"].take());
            }
            "content_block_start" => {
                self.blocks.insert(index, object(event["content_block"].take()));
            }
            "content_block_delta" => self.extend_block(index, object(event["delta"].take())),
            "message_delta" => self.note(event["delta"].get("stop_reason"), event.get("usage")),
            "message_stop" => self.has_ended = true,
            _ if !event["error"].is_null() => return Err(Failure::of_event(&event)),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: Value) -> Result<(), Failure> {
        if !body["error"].is_null() {
            return Err(Failure::of_event(&body));
        }
        self.start(body);
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn usage(&self) -> Option<Usage> {
        let count = |name: &str| self.usage.get(name).and_then(Value::as_u64);
        Some(Usage {
            input: count("input_tokens")?,
            cache_read: count("cache_read_input_tokens").unwrap_or(0),
            cache_write: count("cache_creation_input_tokens").unwrap_or(0),
            output: count("output_tokens")?,
        })
    }

    fn model(&self) -> Option<String> {
        self.model.clone()
    }

    fn reply(self: Box<Self>, place: usize) -> Result<Reply, Failure> {
        if !self.has_started {
            return Err(no_message());
        }
        if self.stop_reason == "model_context_window_exceeded" {
            return Err(Failure::of_event(&json!({"message": self.stop_reason})));
        }

        let (cut, usage) = (self.stop_reason == "max_tokens", self.usage());
        let mut reply = Reply { text: String::new(), calls: Vec::new(), cut, usage, native: Vec::new() };
        for mut block in self.blocks.into_values() {
            let streamed = block.shift_remove("partial_json").filter(|json| !text_of(json).is_empty());
            let mut block = Value::Object(block);

            match text_of(&block["type"]) {
                "text" if text_of(&block["text"]).trim().is_empty() => continue,
                "text" => reply.text.push_str(text_of(&block["text"])),
                // Thinking that was cut off has no signature, and would be refused.
                "thinking" if cut && text_of(&block["signature"]).is_empty() => continue,
                "tool_use" => reply.calls.push(settle(&mut block, streamed, place, reply.calls.len())),
                _ => {}
            }
            reply.native.push(raw(&block));
        }
        Ok(reply)
    }
}

/// Makes an assembled call fit to be sent back.
fn settle(block: &mut Value, streamed: Option<Value>, place: usize, number: usize) -> ToolCall {
    let mut input = streamed.unwrap_or_else(|| block["input"].take());
    let arguments = take_arguments(&mut input);
    block["input"] = serde_json::from_str(text_of(&input)).unwrap_or_default();

    let id = ensure_id(&mut block["id"], place, number);
    ToolCall { id, name: text_of(&block["name"]).to_owned(), arguments }
}
