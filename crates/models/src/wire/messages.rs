//! Anthropic Messages.

use std::collections::BTreeMap;

use loopyard_core::{ConversationConfig, JsonMap, Message, Reply, ToolCall, ToolSpec, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Assembler, Item, Reported, ensure_id, no_message, object, raw, take_arguments, text_bytes, text_of, usage,
};
use crate::failure::Failure;

/// This API demands a cap on a reply. A model whose own limit is not known gets this one, which every Claude accepts.
pub(super) const DEFAULT_MAX_TOKENS: u32 = 32_000;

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
    Image { source: Value },
    ToolResult { tool_use_id: &'a str, content: &'a str },
}

/// Nothing is cached unless it is asked for: here, the system prompt and the whole history.
fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

pub(super) fn fields(config: &ConversationConfig) -> JsonMap {
    let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    object(json!({
        "system": [{"type": "text", "text": config.system, "cache_control": cache_mark()}],
        "tools": config.tools.iter().map(tool).collect::<Vec<_>>(),
    }))
}

pub(super) fn items(messages: &[Message]) -> Vec<Item<'_>> {
    // All that stands between two replies is one user message.
    let (mut items, mut blocks) = (Vec::new(), Vec::new());
    let user = |content| Item::UserBlocks { role: "user", content };
    let block = |content| Block { content, cache_control: None };
    for message in messages {
        match message {
            Message::User(text) => blocks.push(block(Content::Text { text })),
            Message::Image(image) => {
                let source = json!({"type": "base64", "media_type": image.media_type, "data": image.data});
                blocks.push(block(Content::Image { source }));
            }
            Message::Tool { call, output } => {
                blocks.push(block(Content::ToolResult { tool_use_id: call, content: output }))
            }
            Message::Assistant(reply) if reply.native.is_empty() => {}
            Message::Assistant(reply) => {
                items.push(user(std::mem::take(&mut blocks)));
                items.push(Item::Blocks { role: "assistant", content: &reply.native });
            }
        }
    }
    if let Some(last) = blocks.last_mut() {
        last.cache_control = Some(cache_mark());
        items.push(user(blocks));
    }
    items
}

#[derive(Default)]
pub(super) struct Draft {
    has_started: bool,
    has_ended: bool,
    blocks: BTreeMap<u64, JsonMap>,
    stop_reason: Option<String>,
    /// The counts so far. Each event's are totals, and replace those before them.
    counts: Usage,
    /// Whether some count was no count at all.
    has_bad_count: bool,
    reported: Reported,
    generated: u64,
    model: Option<String>,
}

impl Draft {
    fn start(&mut self, message: Value) {
        let mut message = object(message);
        self.model = message.get("model").and_then(Value::as_str).map(String::from);
        self.note(message.get("stop_reason"), message.get("usage").unwrap_or(&Value::Null));

        if let Some(Value::Array(content)) = message.shift_remove("content") {
            self.has_started = true;
            self.generated += content.iter().map(text_bytes).sum::<u64>();
            self.blocks.extend((0..).zip(content.into_iter().map(object)));
        }
    }

    fn note(&mut self, stop_reason: Option<&Value>, usage: &Value) {
        if let Some(Value::String(reason)) = stop_reason {
            self.stop_reason = Some(reason.clone());
        }
        let names =
            ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
        self.has_bad_count |=
            names.iter().any(|name| !usage[name].is_null() && usage::count(&usage[name]).is_none());
        let [input, cache_read, cache_write, output] = names.map(|name| usage::count(&usage[name]));

        // A zero only holds a place, unless the event's other counts make up for it.
        let stated = [input, cache_read, cache_write].into_iter().flatten().fold(0, u64::saturating_add);
        let is_whole_prompt = stated >= self.counts.prompt();
        let update = |count: &mut u64, new: Option<u64>| {
            *count = new.filter(|new| *new > 0 || is_whole_prompt).unwrap_or(*count);
        };
        update(&mut self.counts.input, input);
        update(&mut self.counts.cache_read, cache_read);
        update(&mut self.counts.cache_write, cache_write);
        self.counts.output = output.unwrap_or(self.counts.output);

        self.reported.usage = Some(self.counts).filter(|it| usage::is_possible(it) && !self.has_bad_count);
        self.reported.has_output_count |= output.is_some();
        self.reported.cost = usage::cost(usage).or(self.reported.cost);
        // Anthropic's `priority` tier is paid for in advance, and has no price a token. Its `fast` speed has.
        self.reported.read_tier(&usage["speed"]);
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
                self.reported.has_output_count = false;
            }
            "content_block_start" => {
                self.generated += u64::from(event["content_block"]["type"] != "text");
                self.blocks.insert(index, object(event["content_block"].take()));
            }
            "content_block_delta" => {
                self.generated += text_bytes(&event["delta"]);
                self.extend_block(index, object(event["delta"].take()));
            }
            "message_delta" => self.note(event["delta"].get("stop_reason"), &event["usage"]),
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

    fn reported(&self) -> &Reported {
        &self.reported
    }

    fn generated(&self) -> u64 {
        self.generated
    }

    fn is_thinking(&self) -> bool {
        self.blocks.values().next_back().is_some_and(is_thinking)
    }

    fn stop_reason(&self) -> Option<String> {
        self.stop_reason.clone()
    }

    fn model(&self) -> Option<String> {
        self.model.clone()
    }

    fn take_reply(&mut self, place: usize) -> Result<Reply, Failure> {
        if !self.has_started {
            return Err(no_message());
        }

        // The API refuses blank text, and thinking that led to nothing.
        let mut blocks: Vec<_> = std::mem::take(&mut self.blocks).into_values().collect();
        blocks.retain(|block| !is_blank_text(block));
        while blocks.pop_if(|block| is_thinking(block)).is_some() {}

        let mut reply = Reply::default();
        for mut block in blocks {
            let streamed = block.shift_remove("partial_json").filter(|json| !text_of(json).is_empty());
            let mut block = Value::Object(block);

            match text_of(&block["type"]) {
                "text" => reply.text.push_str(text_of(&block["text"])),
                "tool_use" => reply.calls.push(complete_call(&mut block, streamed, place, reply.calls.len())),
                _ => {}
            }
            reply.native.push(raw(&block));
        }
        Ok(reply)
    }
}

fn field<'a>(block: &'a JsonMap, name: &str) -> &'a str {
    block.get(name).map_or("", text_of)
}

fn is_thinking(block: &JsonMap) -> bool {
    field(block, "type").ends_with("thinking")
}

fn is_blank_text(block: &JsonMap) -> bool {
    field(block, "type") == "text" && field(block, "text").trim().is_empty()
}

/// Makes an assembled call fit to be sent back.
fn complete_call(block: &mut Value, streamed: Option<Value>, place: usize, number: usize) -> ToolCall {
    let mut input = streamed.unwrap_or_else(|| block["input"].take());
    let arguments = take_arguments(&mut input);
    block["input"] = serde_json::from_str(text_of(&input)).unwrap_or_default();

    let id = ensure_id(&mut block["id"], place, number);
    ToolCall { id, name: text_of(&block["name"]).to_owned(), arguments }
}
