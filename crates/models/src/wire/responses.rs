//! OpenAI Responses. Nothing is stored with the provider, so reasoning comes and goes encrypted.

use loopyard_core::{Heading, JsonMap, Message, Reply, ToolCall, ToolSpec, Usage};
use serde_json::{Value, json};

use super::{
    Assembler, History, Item, ensure_id, inclusive_usage, no_message, object, raw, take_arguments, text_of,
};
use crate::failure::Failure;

pub(super) fn request<'a>(heading: &Heading, messages: &'a [Message]) -> (JsonMap, History<'a>) {
    let tool = |tool: &ToolSpec| {
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": false,
        })
    };
    let fields = json!({
        "instructions": heading.system,
        "tools": heading.tools.iter().map(tool).collect::<Vec<_>>(),
        "store": false,
        "include": ["reasoning.encrypted_content"],
    });

    let mut items = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => items.push(Item::Said { role: "user", content: text }),
            Message::Assistant(reply) => items.extend(reply.native.iter().map(|native| Item::Native(native))),
            Message::Tool { call, output } => {
                items.push(Item::CallOutput { r#type: "function_call_output", call_id: call, output });
            }
        }
    }
    (object(fields), History::Input(items))
}

#[derive(Default)]
pub(super) struct Response {
    /// The items as they were streamed, for servers whose last event leaves them out.
    streamed: Vec<Value>,
    last: Value,
}

impl Assembler for Response {
    fn event(&mut self, mut event: Value) -> Result<(), Failure> {
        match text_of(&event["type"]) {
            "response.output_item.done" => self.streamed.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.whole(event["response"].take())?
            }
            kind if kind == "error" || !event["error"].is_null() => return Err(Failure::of_event(&event)),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: Value) -> Result<(), Failure> {
        self.last = body;
        if self.last["status"] == "failed" || !self.last["error"].is_null() {
            return Err(Failure::of_event(&self.last["error"]));
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        !self.last.is_null()
    }

    fn usage(&self) -> Option<Usage> {
        let usage = &self.last["usage"];
        Some(inclusive_usage(
            usage["input_tokens"].as_u64()?,
            &usage["input_tokens_details"],
            usage["output_tokens"].as_u64()?,
        ))
    }

    fn model(&self) -> Option<String> {
        self.last["model"].as_str().map(String::from)
    }

    fn reply(mut self: Box<Self>, place: usize) -> Result<Reply, Failure> {
        let usage = self.usage();
        let cut = self.last["incomplete_details"]["reason"] == "max_output_tokens";
        let mut items = match self.last.get_mut("output").map(Value::take) {
            Some(Value::Array(items)) if !items.is_empty() => items,
            Some(Value::Array(_)) => self.streamed,
            _ if self.streamed.is_empty() => return Err(no_message()),
            _ => self.streamed,
        };

        // The API refuses reasoning that led to nothing, which is what a cut reply can end with.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}

        let (mut text, mut calls) = (String::new(), Vec::new());
        for item in &mut items {
            if item["type"] == "function_call" {
                let id = ensure_id(&mut item["call_id"], place, calls.len());
                let arguments = take_arguments(&mut item["arguments"]);
                calls.push(ToolCall { id, name: text_of(&item["name"]).to_owned(), arguments });
            } else if item["type"] == "custom_tool_call" {
                // Only an outside agent offers such a tool, whose input is free text.
                let (id, name) = (text_of(&item["call_id"]).to_owned(), text_of(&item["name"]).to_owned());
                calls.push(ToolCall { id, name, arguments: json!({"input": item["input"]}).to_string() });
            } else if item["type"] == "message" {
                text.extend(
                    item["content"].as_array().into_iter().flatten().map(|part| text_of(&part["text"])),
                );
            }
        }
        Ok(Reply { text, calls, cut, usage, native: items.iter().map(raw).collect() })
    }
}
