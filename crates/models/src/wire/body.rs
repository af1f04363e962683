//! Writes a request's body, encoding only the messages that the conversation's previous request did not have.

use std::{fmt, mem};

use bytes::Bytes;
use loopyard_core::{Api, ConversationConfig, JsonMap, Message};

use super::{Item, ask_for_one_tool_call, cap_field, chat, messages, own_cap, responses};

/// The latest request of one conversation. That conversation may only grow while this is kept.
///
/// It is only a cache, so any two are equal.
#[derive(Clone, Default)]
pub struct RequestCache {
    body: Bytes,
    /// How much of that every later request starts with, in bytes and in messages.
    shared_bytes: usize,
    shared_messages: usize,
}

impl RequestCache {
    /// The body of the request that follows these messages.
    pub(crate) fn next_body(&mut self, config: &ConversationConfig, messages: &[Message]) -> Bytes {
        // This copies nothing, once the previous request has been sent.
        let mut body = Vec::from(mem::take(&mut self.body));
        body.truncate(self.shared_bytes);
        if self.shared_messages == 0 {
            body = head(config, messages);
        }

        // What follows the last reply is written otherwise once it is no longer the end: it loses its cache mark.
        let is_sent_back =
            |message: &Message| matches!(message, Message::Assistant(it) if !it.native.is_empty());
        let shared = messages.iter().rposition(is_sent_back).map_or(0, |last| last + 1);
        if shared > self.shared_messages {
            append(
                &mut body,
                items(config, &messages[self.shared_messages..shared], self.shared_messages == 0),
            );
        }
        (self.shared_bytes, self.shared_messages) = (body.len(), shared);

        append(&mut body, items(config, &messages[shared..], shared == 0));
        body.extend_from_slice(b"]}");
        self.body = body.into();
        self.body.clone()
    }
}

impl PartialEq for RequestCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for RequestCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "RequestCache({} messages)", self.shared_messages)
    }
}

/// The exact body of the request that follows these messages.
pub fn request_body(config: &ConversationConfig, messages: &[Message]) -> Vec<u8> {
    let body = RequestCache::default().next_body(config, messages);
    body.into()
}

/// All of a body up to the first item of its history.
fn head(config: &ConversationConfig, messages: &[Message]) -> Vec<u8> {
    let mut head = serde_json::to_vec(&fields(config, messages)).expect("JSON values always serialise");
    head.pop();
    head.extend_from_slice(match config.model.api {
        Api::Chat | Api::Messages => br#","messages":["#,
        Api::Responses => br#","input":["#,
    });
    head
}

fn fields(config: &ConversationConfig, messages: &[Message]) -> JsonMap {
    let mut fields = match config.model.api {
        Api::Chat => chat::fields(config),
        Api::Responses => responses::fields(config, messages),
        Api::Messages => messages::fields(config),
    };
    fields.insert("model".into(), config.model.id.as_str().into());
    fields.insert("stream".into(), true.into());
    if config.tools.is_empty() {
        fields.shift_remove("tools");
    }
    if config.system.is_empty() {
        fields.retain(|name, _| name != "system" && name != "instructions");
    }
    if let Some(cap) = own_cap(&config.model) {
        fields.insert(cap_field(config).into(), cap.into());
    }
    if config.one_tool_call && !config.tools.is_empty() {
        ask_for_one_tool_call(config.model.api, &mut fields);
    }
    fields.extend(config.model.params.clone());
    fields
}

/// The items of some messages, which either end with a reply or end the conversation.
fn items<'a>(config: &'a ConversationConfig, messages: &'a [Message], is_start: bool) -> Vec<Item<'a>> {
    match config.model.api {
        Api::Chat => chat::items(config, messages, is_start),
        Api::Responses => responses::items(messages),
        Api::Messages => messages::items(messages),
    }
}

fn append(body: &mut Vec<u8>, items: Vec<Item<'_>>) {
    for item in items {
        if !body.ends_with(b"[") {
            body.push(b',');
        }
        serde_json::to_writer(&mut *body, &item).expect("an item always serialises");
    }
}
