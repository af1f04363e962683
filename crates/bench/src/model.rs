//! A scripted model on Chat Completions, for any harness. It reads as little of a request as it can, since it
//! shares its cores with what is measured.

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use loopyard_testkit::HttpServer;
use serde_json::{Value, json};

/// How each call's id begins. Its turn follows.
const CALL_ID: &str = "turn_";

/// The prompt's count grows with the request, as a real model's does.
const BYTES_PER_TOKEN: usize = 3;
const REPLY_TOKENS: usize = 20;

pub(crate) struct Model(HttpServer);

pub(crate) struct Request {
    /// How many commands the conversation has had.
    pub(crate) turn: usize,
    body: Bytes,
}

pub(crate) enum Reply {
    Run(String),
    /// Ends the work, in the words that the `fixed` loop waits for.
    Done,
    Error(StatusCode),
    /// A stream that ends before its answer does.
    Cut,
}

/// How the one harness that calls a model asks.
struct Dialect {
    is_streamed: bool,
    /// The name of its `bash` tool's argument.
    argument: String,
}

impl Model {
    pub(crate) fn start<F: Future<Output = Reply> + Send + 'static>(
        script: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let (script, dialect) = (Arc::new(script), Arc::new(OnceLock::new()));
        let answer = async move |body: Bytes| {
            let request = Request::new(body);
            let (turn, dialect) = (request.turn, dialect.get_or_init(|| Dialect::of(&request.json())));
            let prompt_tokens = request.body.len() / BYTES_PER_TOKEN;
            dialect.answer(turn, prompt_tokens, script(request).await)
        };
        Self(HttpServer::start(
            "127.0.0.1",
            Router::new().fallback(post(answer)).layer(DefaultBodyLimit::disable()),
        ))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.0.address)
    }
}

impl Request {
    fn new(body: Bytes) -> Self {
        let last_call = memchr::memmem::rfind(&body, CALL_ID.as_bytes()).map(|start| {
            let digits = body[start + CALL_ID.len()..].iter().take_while(|byte| byte.is_ascii_digit());
            digits.fold(0, |number, digit| 10 * number + usize::from(digit - b'0'))
        });
        Self { turn: last_call.map_or(0, |turn| turn + 1), body }
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// What its last command printed.
    pub(crate) fn last_output(&self) -> String {
        self.json()["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().into()
    }
}

impl Dialect {
    fn of(request: &Value) -> Self {
        let mut tools = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
        let bash = tools.find(|tool| tool["name"] == "bash").unwrap();
        let argument = bash["parameters"]["required"][0].as_str().unwrap().into();
        Self { is_streamed: request["stream"] == true, argument }
    }

    fn answer(&self, turn: usize, prompt_tokens: usize, reply: Reply) -> Response {
        let (message, finish) = match reply {
            Reply::Run(command) => {
                let function =
                    json!({"name": "bash", "arguments": json!({&self.argument: command}).to_string()});
                let call = json!({"index": 0, "id": format!("{CALL_ID}{turn}"), "type": "function", "function": function});
                (json!({"role": "assistant", "content": "", "tool_calls": [call]}), "tool_calls")
            }
            Reply::Done => (json!({"role": "assistant", "content": "Goal complete."}), "stop"),
            Reply::Error(status) => return status.into_response(),
            Reply::Cut => return events("data: {\"choices\": []}\n\n".into()),
        };

        let (part, kind) = if self.is_streamed {
            ("delta", "chat.completion.chunk")
        } else {
            ("message", "chat.completion")
        };
        let answer = json!({
            "id": "1",
            "object": kind,
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, part: message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": REPLY_TOKENS,
                "total_tokens": prompt_tokens + REPLY_TOKENS,
            },
        });
        match self.is_streamed {
            true => events(format!("data: {answer}\n\ndata: [DONE]\n\n")),
            false => axum::Json(answer).into_response(),
        }
    }
}

fn events(body: String) -> Response {
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

/// A command that prints about so many bytes, in short lines.
pub(crate) fn printing(bytes: usize) -> String {
    if bytes == 0 { "true".into() } else { format!("seq 1000000 {}", 1_000_000 + bytes / 8 - 1) }
}
