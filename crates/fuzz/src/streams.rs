//! A provider's answer, streamed or whole, and an outside agent's request, in each API.

use loopyard_core::{Api, ConversationConfig, Message, Model};
use loopyard_models::{Relay, reply_in, request_body};
use serde_json::value::RawValue;

use crate::piece_bytes;

const APIS: [(Api, &str); 3] =
    [(Api::Chat, "/v1/chat/completions"), (Api::Responses, "/v1/responses"), (Api::Messages, "/v1/messages")];

pub(crate) fn read(input: &[u8]) {
    for (api, path) in APIS {
        let [whole, in_pieces] = [usize::MAX, piece_bytes(input)].map(|bytes| reply_in(api, input, bytes));
        assert_eq!(format!("{whole:?}"), format!("{in_pieces:?}"));

        if let Ok(reply) = whole {
            let next = request_body(&config(api), &[Message::User("Go.".into()), Message::Assistant(reply)]);
            serde_json::from_slice::<&RawValue>(&next).unwrap();
        }
        drop(Relay::admit(config(api), path, &[], input));
    }
}

fn config(api: Api) -> ConversationConfig {
    let (provider, id) = ("lab".into(), "model".into());
    ConversationConfig {
        role: "agent".into(),
        model: Model {
            provider,
            id,
            api,
            params: Default::default(),
            max_output_tokens: Some(100),
            price: None,
            spec: Default::default(),
        },
        max_tokens_field: None,
        system: String::new(),
        tools: Vec::new(),
        program: None,
        one_tool_call: false,
    }
}
