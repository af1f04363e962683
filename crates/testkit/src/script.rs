//! What a scripted model says, and how each API streams it.

use std::{convert::Infallible, time::Duration};

use axum::{body::Body, response::Response};
use futures::StreamExt;
use loopyard_core::{Api, Usage};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Asked;

/// A reply. Unless told otherwise, it uses 1,000 prompt tokens and 100 of output.
#[derive(Debug, Clone)]
pub struct Say {
    text: String,
    calls: Vec<(String, String)>,
    usage: Usage,
    is_cut: bool,
    stop_reason: Option<String>,
    gate: Option<CancellationToken>,
}

/// An answer to a request.
#[derive(Debug, Clone)]
pub enum Answer {
    /// A reply, in the form of whichever API was asked.
    Say(Say),
    /// Exactly this status, these headers and this body.
    Raw(u16, Vec<(&'static str, String)>, String),
    /// The start of an event stream, which then stays silent.
    Stall(String),
    /// An event stream that sends this again and again, and nothing else.
    Repeat(String),
}

impl From<Say> for Answer {
    fn from(say: Say) -> Self {
        Self::Say(say)
    }
}

impl Answer {
    /// An HTTP error.
    pub fn error(status: u16, body: impl ToString) -> Self {
        Self::Raw(status, Vec::new(), body.to_string())
    }

    /// A 200 with exactly these events. A string is sent as it is.
    pub fn events(events: &[Value]) -> Self {
        let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
            (Some(raw), _) => format!("data: {raw}\n\n"),
            (None, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
            (None, None) => format!("data: {event}\n\n"),
        };
        Self::Raw(200, vec![("content-type", "text/event-stream".into())], events.iter().map(event).collect())
    }

    pub(crate) async fn respond(mut self, asked: &Asked) -> Response {
        if let Self::Say(say) = &self {
            if let Some(gate) = &say.gate {
                gate.cancelled().await;
            }
            self = Self::events(&say.events(asked));
        }

        match self {
            Self::Raw(status, headers, body) => {
                let head = headers
                    .into_iter()
                    .fold(Response::builder().status(status), |head, (name, value)| head.header(name, value));
                head.body(body.into()).unwrap()
            }
            Self::Stall(start) => Response::new(Body::from_stream(
                futures::stream::iter([Ok::<_, Infallible>(start)]).chain(futures::stream::pending()),
            )),
            Self::Repeat(piece) => {
                Response::new(Body::from_stream(futures::stream::repeat(piece).then(|piece| async {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    Ok::<_, Infallible>(piece)
                })))
            }
            Self::Say(_) => unreachable!("it has just been rendered"),
        }
    }
}

impl Say {
    /// A reply with no tool call.
    pub fn text(text: impl ToString) -> Self {
        let usage = Usage { input: 1000, output: 100, ..Usage::default() };
        Self {
            text: text.to_string(),
            calls: Vec::new(),
            usage,
            is_cut: false,
            stop_reason: None,
            gate: None,
        }
    }

    /// A reply that calls a tool. The arguments need not be valid JSON.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// A reply that runs a command.
    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({"command": command}))
    }

    /// A reply that writes a file.
    pub fn write(path: &str, content: &str) -> Self {
        Self::call("write_file", json!({"path": path, "content": content}))
    }

    /// A reporter's report, with this as its evidence.
    pub fn report(evidence: &str) -> Self {
        Self::text(json!({
            "task_context_and_constraints": "The task.",
            "work_history_and_current_state": "Some work.",
            "verification_and_evidence": evidence,
            "open_issues_and_uncertainty": "None.",
        }))
    }

    /// A controller's contract, with this action and goal.
    pub fn contract(action: &str, goal: &str) -> Self {
        let instruction = json!({
            "goal": goal, "context": "", "required_outcomes": [], "prohibited_actions": [], "completion_condition": "It is done.",
        });
        Self::text(json!({
            "action": action,
            "rationale": "As scripted.",
            "worker_instruction": if action == "stop" { Value::Null } else { instruction },
            "protected_invariants": [],
            "verification_acceptance_condition": "",
        }))
    }

    /// Its text.
    pub fn words(&self) -> &str {
        &self.text
    }

    /// Adds a tool call.
    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    /// Sets its tokens.
    pub fn using(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Marks it as cut at the token cap.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    /// Gives it this stop reason, in place of the usual one.
    pub fn ending(self, reason: &str) -> Self {
        Self { stop_reason: Some(reason.into()), ..self }
    }

    /// Holds it back until the gate is cancelled.
    pub fn after(self, gate: &CancellationToken) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// The events that stream it.
    pub fn events(&self, asked: &Asked) -> Vec<Value> {
        let (model, turn) = (format!("scripted-{}", asked.model()), asked.turn());
        let calls: Vec<_> = (0..)
            .zip(&self.calls)
            .map(|(index, (name, arguments)): (usize, _)| Call {
                index,
                id: format!("call-{turn}-{index}"),
                name,
                arguments,
            })
            .collect();
        match asked.api {
            Api::Chat => self.chat(&model, &calls),
            Api::Responses => self.responses(&model, &calls),
            Api::Messages => self.messages(&model, &calls),
        }
    }

    fn chat(&self, model: &str, calls: &[Call<'_>]) -> Vec<Value> {
        let chunk = |delta: Value| json!({"model": model, "choices": [{"index": 0, "delta": delta}]});
        let mut events: Vec<_> =
            halves(&self.text).map(|piece| chunk(json!({"role": "assistant", "content": piece}))).into();
        for Call { index, id, name, arguments } in calls {
            events.push(chunk(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]})));
            events.extend(halves(arguments).map(|piece| {
                chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
            }));
        }

        let finish = if self.is_cut {
            "length"
        } else if calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        };
        let usage = json!({
            "prompt_tokens": self.usage.prompt(),
            "completion_tokens": self.usage.output,
            "prompt_tokens_details": self.cached(),
        });
        events.extend([
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": self.stop_reason.as_deref().unwrap_or(finish)}]}),
            json!({"choices": [], "usage": usage}),
            json!("[DONE]"),
        ]);
        events
    }

    fn responses(&self, model: &str, calls: &[Call<'_>]) -> Vec<Value> {
        let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": self.text}]});
        let call = |call: &Call<'_>| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments});
        let reason = self.stop_reason.as_deref().or(self.is_cut.then_some("max_output_tokens"));
        let response = json!({
            "model": model,
            "output": std::iter::once(message).chain(calls.iter().map(call)).collect::<Vec<_>>(),
            "incomplete_details": reason.map(|reason| json!({"reason": reason})),
            "usage": {"input_tokens": self.usage.prompt(), "output_tokens": self.usage.output, "input_tokens_details": self.cached()},
        });
        vec![
            json!({"type": if reason.is_some() { "response.incomplete" } else { "response.completed" }, "response": response}),
        ]
    }

    fn messages(&self, model: &str, calls: &[Call<'_>]) -> Vec<Value> {
        let Usage { input, cache_read, cache_write, output } = self.usage;
        let usage = json!({
            "input_tokens": input,
            "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_write,
            "output_tokens": 1,
        });
        let start = |index, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta =
            |index, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});

        let mut events = vec![
            json!({"type": "message_start", "message": {"model": model, "content": [], "usage": usage}}),
        ];
        events.push(start(0, json!({"type": "text", "text": ""})));
        events.extend(halves(&self.text).map(|piece| delta(0, json!({"type": "text_delta", "text": piece}))));
        for Call { index, id, name, arguments } in calls {
            events.push(start(index + 1, json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
            events.extend(
                halves(arguments).map(|piece| {
                    delta(index + 1, json!({"type": "input_json_delta", "partial_json": piece}))
                }),
            );
        }

        let stop = if self.is_cut {
            "max_tokens"
        } else if calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        let delta = json!({"stop_reason": self.stop_reason.as_deref().unwrap_or(stop)});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn cached(&self) -> Value {
        json!({"cached_tokens": self.usage.cache_read, "cache_write_tokens": self.usage.cache_write})
    }
}

struct Call<'a> {
    index: usize,
    id: String,
    name: &'a str,
    arguments: &'a str,
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
