//! OpenAI Chat Completions, as OpenAI and the many servers that imitate it speak it.

use loopyard_core::{ConversationConfig, JsonMap, Message, Reply, ToolCall};
use serde_json::{Value, json};

use super::{
    Assembler, Item, Reported, cached_content, ensure_id, needs_cache_marks, no_message, object, raw,
    take_arguments, text_bytes, text_of,
};
use crate::{ending, failure::Failure};

/// Fields that some servers repeat whole in every chunk. All other text arrives in pieces.
const REPEATED: [&str; 5] = ["role", "id", "type", "format", "name"];

pub(super) fn fields(config: &ConversationConfig) -> JsonMap {
    let tools: Vec<_> =
        config.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    object(json!({"tools": tools, "stream_options": {"include_usage": true}}))
}

pub(super) fn items<'a>(
    config: &'a ConversationConfig,
    messages: &'a [Message],
    is_start: bool,
) -> Vec<Item<'a>> {
    let system = Item::Said { role: "system", content: &config.system };
    let mut items = Vec::from_iter((is_start && !config.system.is_empty()).then_some(system));
    for message in messages {
        match message {
            Message::User(text) => items.push(Item::Said { role: "user", content: text }),
            Message::Assistant(reply) => items.extend(reply.native.iter().map(|native| Item::Native(native))),
            Message::Image(image) => {
                let content = json!([{"type": "image_url", "image_url": {"url": image.url()}}]);
                items.push(Item::Owned(json!({"role": "user", "content": content})));
            }
            Message::Tool { call, output } => {
                items.push(Item::Tool { role: "tool", tool_call_id: call, content: output });
            }
        }
    }
    if needs_cache_marks(&config.model) {
        if is_start {
            items.first_mut().into_iter().for_each(mark_cached);
        }
        items.last_mut().into_iter().for_each(mark_cached);
    }
    items
}

fn mark_cached(item: &mut Item<'_>) {
    if let Item::Said { content, .. } | Item::Tool { content, .. } = *item
        && !content.is_empty()
    {
        let mut marked = json!(item);
        marked["content"] = cached_content(content);
        *item = Item::Owned(marked);
    }
}

#[derive(Default)]
pub(super) struct Completion {
    message: Option<JsonMap>,
    calls: Vec<JsonMap>,
    finish: Option<String>,
    is_done: bool,
    reported: Reported,
    generated: u64,
    model: Option<String>,
}

impl Completion {
    /// Takes in what a chunk or a whole answer says beside its message, and returns its first choice.
    fn envelope(&mut self, mut body: Value) -> Result<JsonMap, Failure> {
        // Moonshot and Groq have places of their own for it.
        for usage in [&body["choices"][0]["usage"], &body["x_groq"]["usage"], &body["usage"]] {
            self.reported.read_inclusive(usage);
        }
        self.reported.read_tier(&body["service_tier"]);
        if let Some(model) = body["model"].as_str().filter(|model| !model.is_empty()) {
            self.model = Some(model.to_owned());
        }
        if !body["error"].is_null() {
            return Err(Failure::of_event(&body));
        }

        let choice = object(body.pointer_mut("/choices/0").map(Value::take).unwrap_or_default());
        if let Some(finish) =
            choice.get("finish_reason").and_then(Value::as_str).filter(|finish| !finish.is_empty())
        {
            // A router may call any ending `stop`, and give its host's own word beside that.
            let native = choice.get("native_finish_reason").and_then(Value::as_str);
            let native = native.filter(|native| *native != finish && !ending::is_ordinary(native));
            self.finish = Some(native.map_or(finish.to_owned(), |native| format!("{finish}: {native}")));
        }
        if let Some(error) = choice.get("error").filter(|error| !error.is_null()) {
            return Err(Failure::of_event(error));
        }
        Ok(choice)
    }

    /// Takes in a message or a piece of one, and returns its tool calls.
    fn absorb(&mut self, piece: Option<Value>) -> Vec<Value> {
        self.generated += piece.as_ref().map_or(0, text_bytes);
        let Some(Value::Object(mut piece)) = piece else { return Vec::new() };
        let calls = piece.shift_remove("tool_calls");
        merge(self.message.get_or_insert_default(), piece);
        if let Some(Value::Array(calls)) = calls { calls } else { Vec::new() }
    }

    fn refusal(&self) -> Option<&str> {
        self.message.as_ref()?.get("refusal")?.as_str().filter(|refusal| !refusal.is_empty())
    }

    /// Adds a piece to the call that it continues, or starts one. Some servers number no call, and some
    /// give them all the same number.
    fn add_call_piece(&mut self, piece: Value) {
        let index = piece.get("index").filter(|index| !index.is_null());
        let (id, name) = (text_of(&piece["id"]), text_of(&piece["function"]["name"]));

        let earlier = self.calls.iter_mut().rev().find(|call| index.is_none() || call.get("index") == index);
        let continued = earlier.filter(|call| match call.get("id").map(text_of) {
            Some(known) if !known.is_empty() && !id.is_empty() => known == id,
            _ => index.is_some() || name.is_empty(),
        });
        match continued {
            Some(call) => merge(call, object(piece)),
            None => self.calls.push(object(piece)),
        }
    }
}

impl Assembler for Completion {
    fn event(&mut self, event: Value) -> Result<(), Failure> {
        let delta = self.envelope(event)?.shift_remove("delta");
        for piece in self.absorb(delta) {
            self.add_call_piece(piece);
        }
        Ok(())
    }

    fn whole(&mut self, body: Value) -> Result<(), Failure> {
        let message = self.envelope(body)?.shift_remove("message");
        self.calls = self.absorb(message).into_iter().map(object).collect();
        Ok(())
    }

    fn done(&mut self) {
        self.is_done = true;
    }

    fn has_ended(&self) -> bool {
        self.is_done || self.finish.is_some()
    }

    fn reported(&self) -> &Reported {
        &self.reported
    }

    fn generated(&self) -> u64 {
        self.generated
    }

    fn stop_reason(&self) -> Option<String> {
        match (&self.finish, self.refusal()) {
            (Some(finish), Some(_)) => Some(format!("{finish}: refusal")),
            (None, Some(_)) => Some("refusal".into()),
            (finish, None) => finish.clone(),
        }
    }

    fn model(&self) -> Option<String> {
        self.model.clone()
    }

    fn take_reply(&mut self, place: usize) -> Result<Reply, Failure> {
        if let Some(refusal) = self.refusal() {
            return Ok(Reply { text: refusal.into(), ..Reply::default() });
        }
        // A filter leaves a finish reason, and no message.
        let message = self.message.take().or_else(|| self.finish.as_ref().map(|_| JsonMap::new()));
        let mut message = Value::Object(message.ok_or_else(no_message)?);
        message["role"] = "assistant".into();

        let (native_calls, calls): (Vec<_>, Vec<_>) =
            self.calls.drain(..).enumerate().map(|(number, call)| complete_call(call, place, number)).unzip();
        if !calls.is_empty() {
            message["tool_calls"] = native_calls.into();
        } else if message["content"].is_null() {
            message["content"] = "".into();
        }

        let text = match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| text_of(&part["text"])).collect(),
            content => text_of(content).to_owned(),
        };
        Ok(Reply { text, calls, native: vec![raw(&message)], ..Reply::default() })
    }
}

/// Makes an assembled call fit to be sent back.
fn complete_call(mut call: JsonMap, place: usize, number: usize) -> (Value, ToolCall) {
    call.shift_remove("index");
    let mut function = Value::Object(object(call.shift_remove("function").unwrap_or_default()));
    let name = text_of(&function["name"]).to_owned();
    let arguments = take_arguments(&mut function["arguments"]);

    let mut call = Value::Object(call);
    let id = ensure_id(&mut call["id"], place, number);
    call["type"] = "function".into();
    call["function"] = function;
    (call, ToolCall { id, name, arguments })
}

/// Adds a streamed piece to what has come before it, whatever its fields are.
fn merge(whole: &mut JsonMap, piece: JsonMap) {
    for (key, value) in piece {
        match (whole.get_mut(&key), value) {
            (Some(_), Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) => {
                if !(REPEATED.contains(&key.as_str()) && *text == more) {
                    text.push_str(&more);
                }
            }
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            (Some(Value::Array(items)), Value::Array(more)) => {
                more.into_iter().for_each(|item| append(items, item))
            }
            (_, value) => {
                whole.insert(key, value);
            }
        }
    }
}

/// Adds to a list, such as OpenRouter's `reasoning_details`, whose items may come in numbered pieces.
fn append(items: &mut Vec<Value>, item: Value) {
    let is_piece_of = |last: &Value| {
        item["index"].is_u64() && ["index", "type", "id"].iter().all(|key| last[key] == item[key])
    };
    match items.last_mut().filter(|last| is_piece_of(last)).and_then(Value::as_object_mut) {
        Some(last) => merge(last, object(item)),
        None => items.push(item),
    }
}
