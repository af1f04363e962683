//! A trial in Harbor's Agent Trajectory Interchange Format.
//!
//! The agent's conversations are the trajectory's own steps. Every other role's is a trajectory inside it.

use loopyard_core::{Arm, Conversation, ConversationConfig, JsonMap, Message, Reply, Row, ToolCall, Usage};
use serde_json::{Value, json};

const SCHEMA_VERSION: &str = "ATIF-v1.8";

/// A trial's trajectory. `inherited` has, for each conversation, how many of its first messages a fork began with.
pub fn trajectory(row: &Row, conversations: &[Conversation], inherited: &[usize]) -> Value {
    let trial = row.trial.as_deref().unwrap_or_default();
    let is_own = |it: &Conversation| it.config.role == Arm::AGENT || conversations.len() == 1;
    let (mut steps, mut others) = (Vec::new(), Vec::new());

    for (index, conversation) in conversations.iter().enumerate() {
        let own = steps_of(conversation, inherited.get(index).copied().unwrap_or_default());
        if is_own(conversation) {
            steps.extend(own);
            continue;
        }
        let (role, id) =
            (&conversation.config.role, format!("{trial}/{}-{}", index + 1, conversation.config.role));
        let reference = json!({"subagent_trajectory_ref": [{"trajectory_id": id, "session_id": trial}]});
        let message = format!("The {role} has a conversation of its own.");
        steps.push(json!({"source": "system", "message": message, "observation": {"results": [reference]}}));
        others.push(document(trial, &id, Some(&conversation.config), own));
    }
    if steps.is_empty() {
        steps.push(json!({"source": "system", "message": format!("The arm `{}` called no model.", row.arm)}));
    }

    let mut whole =
        document(trial, trial, conversations.iter().find(|it| is_own(it)).map(|it| &it.config), steps);
    // The totals are the whole trial's, in every role.
    let tokens = row.models.values().fold(Usage::default(), |mut sum, used| {
        sum += used.tokens;
        sum
    });
    whole["final_metrics"] = without_nulls(json!({
        "total_prompt_tokens": tokens.prompt(),
        "total_completion_tokens": tokens.output,
        "total_cached_tokens": tokens.cache_read,
        "total_cost_usd": row.billed.map(|billed| billed.usd()),
        "total_steps": whole["steps"].as_array().map(Vec::len),
    }));
    whole["extra"] = json!({"loopyard": row});
    if !others.is_empty() {
        whole["subagent_trajectories"] = others.into();
    }
    whole
}

fn document(trial: &str, id: &str, config: Option<&ConversationConfig>, mut steps: Vec<Value>) -> Value {
    for (number, step) in (1..).zip(&mut steps) {
        step["step_id"] = json!(number as u32);
    }
    let tools = config.into_iter().flat_map(|config| &config.tools);
    let tools: Vec<_> = tools.map(|tool| json!({"type": "function", "function": tool})).collect();
    let program = config.and_then(|config| config.program.as_deref());
    let agent = json!({
        "name": program.unwrap_or("loopyard"),
        "version": if program.is_some() { "unknown" } else { env!("CARGO_PKG_VERSION") },
        "model_name": config.map(|config| config.model.name()),
        "tool_definitions": (!tools.is_empty()).then_some(tools),
        "extra": config.map(|config| json!({"role": config.role})),
    });
    json!({"schema_version": SCHEMA_VERSION, "session_id": trial, "trajectory_id": id, "agent": without_nulls(agent), "steps": steps})
}

fn steps_of(Conversation { config, messages }: &Conversation, inherited: usize) -> Vec<Value> {
    let mut steps = vec![json!({"source": "system", "message": config.system})];
    for (place, message) in messages.iter().enumerate() {
        let mut step = match message {
            Message::User(text) => json!({"source": "user", "message": text}),
            Message::Assistant(reply) => turn(config, reply),
            Message::Image(image) => {
                json!({"source": "user", "message": format!("[An image: {}]", image.caption)})
            }
            Message::Tool { call, output } => match add_result(&mut steps, call, output) {
                Some(()) => continue,
                // An outside agent may begin a conversation with results of calls that it made in another.
                None => {
                    json!({"source": "system", "message": "", "observation": {"results": [{"content": output}]}})
                }
            },
        };
        if place < inherited {
            step["is_copied_context"] = true.into();
        }
        steps.push(step);
    }
    steps
}

/// Adds a tool's result to the latest step that made its call, if one did.
fn add_result(steps: &mut [Value], call: &str, output: &str) -> Option<()> {
    let has_call = |step: &&mut Value| {
        step["tool_calls"].as_array().is_some_and(|all| all.iter().any(|it| it["tool_call_id"] == call))
    };
    let results = &mut steps.iter_mut().rfind(has_call)?["observation"]["results"];
    if results.is_null() {
        *results = json!([]);
    }
    results.as_array_mut().map(|results| results.push(json!({"source_call_id": call, "content": output})))
}

fn turn(config: &ConversationConfig, reply: &Reply) -> Value {
    let metrics = reply.usage.map(|usage| {
        without_nulls(json!({
            "prompt_tokens": usage.prompt(),
            "completion_tokens": usage.output,
            "cached_tokens": usage.cache_read,
            "cost_usd": config.model.price.as_ref().map(|price| price.billed(usage).usd()),
        }))
    });
    without_nulls(json!({
        "source": "agent",
        "model_name": config.model.name(),
        "message": reply.text,
        "reasoning_content": reasoning(reply),
        "tool_calls": (!reply.calls.is_empty()).then(|| reply.calls.iter().map(tool_call).collect::<Vec<_>>()),
        "metrics": metrics,
    }))
}

fn tool_call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    match serde_json::from_str::<JsonMap>(arguments) {
        Ok(parsed) => json!({"tool_call_id": id, "function_name": name, "arguments": parsed}),
        Err(_) => {
            json!({"tool_call_id": id, "function_name": name, "arguments": {}, "extra": {"raw_arguments": arguments}})
        }
    }
}

/// The thinking that a provider showed, wherever its API puts that.
fn reasoning(reply: &Reply) -> Option<String> {
    let places = ["/reasoning_content", "/reasoning", "/thinking", "/summary/0/text"];
    let items = reply.native.iter().filter_map(|item| serde_json::from_str::<Value>(item.get()).ok());
    let thoughts = items
        .filter_map(|item| places.iter().find_map(|place| Some(item.pointer(place)?.as_str()?.to_owned())));
    Some(thoughts.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
