//! What the gateway itself says to an outside agent, in the forms that each API's clients know.

use loopyard_core::Api;
use loopyard_sandbox::HttpAnswer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Why a call got no reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallRejection {
    Overflow(String),
    Filtered(String),
    Other(String),
}

impl CallRejection {
    /// An agent shortens its conversation only if it knows the error, so each provider's overflow is told in the
    /// words and with the code that the APIs' makers use.
    fn error(&self) -> Value {
        let (code, opening, reason) = match self {
            Self::Overflow(reason) => {
                ("context_length_exceeded", "prompt is too long, and exceeds the context window", reason)
            }
            Self::Filtered(reason) => ("invalid_prompt", "a filter stopped it", reason),
            Self::Other(reason) => ("invalid_prompt", "Loopyard's gateway", reason),
        };
        json!({"type": "invalid_request_error", "code": code, "message": format!("{opening}: {reason}")})
    }

    /// It as an answer. `is_in_stream` tells that the answer has already begun as a stream.
    pub(super) fn answer(&self, api: Api, is_streamed: bool, is_in_stream: bool) -> HttpAnswer {
        let error = self.error();
        // OpenAI tells of an overflow inside the stream, and Codex looks for it nowhere else.
        let is_expected_there = is_streamed && api == Api::Responses && matches!(self, Self::Overflow(_));
        if !is_in_stream && !is_expected_there {
            let body = json!({"type": "error", "error": error}).to_string().into();
            return HttpAnswer { status: 400, is_stream: false, body };
        }

        let first = json!({"type": "error", "sequence_number": 0, "error": error});
        let events = match api {
            Api::Chat => format!("data: {}\n\n", json!({ "error": error })),
            Api::Messages => event(&first),
            Api::Responses => {
                let response = json!({"status": "failed", "error": error});
                event(&first)
                    + &event(&json!({"type": "response.failed", "sequence_number": 1, "response": response}))
            }
        };
        HttpAnswer { status: 200, is_stream: true, body: events.into() }
    }
}

/// What keeps a stream open while its reply is awaited.
pub(super) fn keep_alive(api: Api) -> Vec<u8> {
    match api {
        Api::Messages => event(&json!({"type": "ping"})).into(),
        Api::Chat | Api::Responses => ": keep-alive\n\n".into(),
    }
}

fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default())
}
