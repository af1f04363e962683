//! OpenAI Responses. Nothing is stored with the provider, so reasoning comes and goes encrypted.

use loopyard_core::{ConversationConfig, Digest, JsonMap, Message, Reply, ToolCall, ToolSpec};
use serde_json::{Value, json};

use super::{
    Assembler, Item, Reported, ensure_id, no_message, object, raw, take_arguments, text_bytes, text_of,
};
use crate::failure::Failure;

/// The API takes a cache key of at most 64 characters.
const CACHE_KEY_BYTES: usize = 32;

/// A key that every request of a conversation shares, so that the provider sends them all to the same cache.
pub(crate) fn cache_key(system: &str, first_message: &str) -> String {
    Digest::of(format!("{system}\n{first_message}")).to_string()[..CACHE_KEY_BYTES].into()
}

pub(super) fn fields(config: &ConversationConfig, messages: &[Message]) -> JsonMap {
    let tool = |tool: &ToolSpec| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": false,
        })
    };
    let first_message = if let Some(Message::User(text)) = messages.first() { text } else { "" };
    object(json!({
        "instructions": config.system,
        "tools": config.tools.iter().map(tool).collect::<Vec<_>>(),
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": cache_key(&config.system, first_message),
    }))
}

pub(super) fn items(messages: &[Message]) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => items.push(Item::Said { role: "user", content: text }),
            Message::Assistant(reply) => items.extend(reply.native.iter().map(|native| Item::Native(native))),
            Message::Image(image) => {
                let content = json!([{"type": "input_image", "image_url": image.url()}]);
                items.push(Item::Owned(json!({"role": "user", "content": content})));
            }
            Message::Tool { call, output } => {
                items.push(Item::CallOutput { r#type: "function_call_output", call_id: call, output });
            }
        }
    }
    items
}

#[derive(Default)]
pub(super) struct Response {
    /// The items as they were streamed, for servers whose last event leaves them out.
    streamed: Vec<Value>,
    last: Value,
    /// The status that the last event's own name gives, for servers whose response has none.
    implied_status: Option<String>,
    reported: Reported,
    generated: u64,
    is_thinking: bool,
}

impl Response {
    fn items(&self) -> &[Value] {
        self.last["output"].as_array().filter(|items| !items.is_empty()).unwrap_or(&self.streamed)
    }
}

fn parts(item: &Value) -> impl Iterator<Item = &Value> {
    item["content"].as_array().into_iter().flatten()
}

impl Assembler for Response {
    fn event(&mut self, mut event: Value) -> Result<(), Failure> {
        match text_of(&event["type"]) {
            "response.output_item.added" => {
                self.is_thinking = event["item"]["type"] == "reasoning";
                self.generated += 1;
            }
            "response.output_item.done" => {
                self.generated += 1;
                self.streamed.push(event["item"].take());
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                self.implied_status = kind.strip_prefix("response.").map(String::from);
                self.whole(event["response"].take())?
            }
            kind if kind == "error" || !event["error"].is_null() => return Err(Failure::of_event(&event)),
            _ => self.generated += text_bytes(&event["delta"]),
        }
        Ok(())
    }

    fn whole(&mut self, body: Value) -> Result<(), Failure> {
        self.reported.read_inclusive(&body["usage"]);
        self.reported.read_tier(&body["service_tier"]);
        self.generated = self.generated.max(text_bytes(&body["output"]));
        self.last = body;
        if self.last["status"] == "failed" || !self.last["error"].is_null() {
            return Err(Failure::of_event(&self.last["error"]));
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        !self.last.is_null()
    }

    fn reported(&self) -> &Reported {
        &self.reported
    }

    fn generated(&self) -> u64 {
        self.generated
    }

    fn is_thinking(&self) -> bool {
        self.is_thinking
    }

    fn stop_reason(&self) -> Option<String> {
        let status = self.last["status"].as_str().or(self.implied_status.as_deref());
        let is_refusal = self.items().iter().flat_map(parts).any(|part| part["type"] == "refusal");
        let words =
            [status, self.last["incomplete_details"]["reason"].as_str(), is_refusal.then_some("refusal")];
        words.into_iter().flatten().map(String::from).reduce(|all, word| format!("{all}: {word}"))
    }

    fn model(&self) -> Option<String> {
        self.last["model"].as_str().map(String::from)
    }

    fn take_reply(&mut self, place: usize) -> Result<Reply, Failure> {
        if self.streamed.is_empty() && !self.last["output"].is_array() {
            return Err(no_message());
        }
        let mut items = self.items().to_vec();

        // The API refuses reasoning that led to nothing, which is what a cut reply can end with.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}

        let (mut text, mut calls) = (String::new(), Vec::new());
        for item in &mut items {
            if item["type"] == "function_call" {
                let id = ensure_id(&mut item["call_id"], place, calls.len());
                let arguments = take_arguments(&mut item["arguments"]);
                calls.push(ToolCall { id, name: text_of(&item["name"]).to_owned(), arguments });
            } else if text_of(&item["type"]).ends_with("_call") {
                // Only an outside agent offers a tool of another kind.
                let name = item["name"].as_str().unwrap_or(text_of(&item["type"])).to_owned();
                let input =
                    ["input", "action", "operation", "arguments"].iter().find_map(|key| item.get(key));
                let arguments = json!({"input": input}).to_string();
                calls.push(ToolCall { id: text_of(&item["call_id"]).to_owned(), name, arguments });
            } else if item["type"] == "message" {
                text.extend(parts(item).flat_map(|part| [text_of(&part["text"]), text_of(&part["refusal"])]));
            }
        }
        Ok(Reply { text, calls, native: items.iter().map(raw).collect(), ..Reply::default() })
    }
}
