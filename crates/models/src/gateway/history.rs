//! Reads the conversation out of an outside agent's request, in any of the three wire formats.

use loopyard_core::{Api, JsonMap, Reply, ToolSpec};
use serde_json::Value;

/// One part of a request's conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Said {
    /// Something that the model is told.
    User(String),
    /// What came of a tool call.
    Tool {
        /// The id of the call.
        call: String,
        /// The result.
        output: String,
    },
    /// An earlier reply.
    Assistant {
        /// Its visible text.
        text: String,
        /// The ids of its tool calls.
        calls: Vec<String>,
    },
}

impl Said {
    pub(super) fn text(&self) -> &str {
        match self {
            Self::User(text) | Self::Tool { output: text, .. } | Self::Assistant { text, .. } => text,
        }
    }

    /// Whether it is this reply, sent back.
    pub fn echoes(&self, reply: &Reply) -> bool {
        match self {
            Self::Assistant { text, calls } if calls.is_empty() => {
                reply.calls.is_empty() && text.trim() == reply.text.trim()
            }
            Self::Assistant { calls, .. } => reply.calls.iter().any(|call| calls.contains(&call.id)),
            _ => false,
        }
    }
}

/// A request's system prompt, tools and conversation.
pub(super) fn read(api: Api, fields: &JsonMap) -> (String, Vec<ToolSpec>, Vec<Said>) {
    let field = |name: &str| fields.get(name).unwrap_or(&Value::Null);
    let mut system = vec![text(field(if api == Api::Responses { "instructions" } else { "system" }))];
    let mut history = Vec::new();

    let input = field(if api == Api::Responses { "input" } else { "messages" });
    history.extend(input.as_str().map(|words| Said::User(words.into())));
    let mut tools: Vec<_> = list(field("tools")).flat_map(tools_in).collect();
    for item in list(input) {
        if item["type"] == "additional_tools" {
            tools.extend(list(&item["tools"]).flat_map(tools_in));
            continue;
        }
        if history.is_empty() && matches!(word(item, "role"), "system" | "developer") {
            system.push(text(&item["content"]));
            continue;
        }
        for said in parts(item) {
            // One reply may be several items.
            match (history.last_mut(), said) {
                (Some(Said::Assistant { text, calls }), Said::Assistant { text: more, calls: further }) => {
                    text.push_str(&more);
                    calls.extend(further);
                }
                (_, said) => history.push(said),
            }
        }
    }
    system.retain(|part| !part.is_empty());
    (system.join("\n\n"), tools, history)
}

fn parts(item: &Value) -> Vec<Said> {
    let (kind, content) = (word(item, "type"), &item["content"]);
    let result = |call: &str, output: &Value| Said::Tool { call: call.into(), output: text(output) };

    match word(item, "role") {
        "assistant" => {
            let calls =
                list(&item["tool_calls"]).chain(list(content).filter(|block| block["type"] == "tool_use"));
            vec![Said::Assistant {
                text: text(content),
                calls: calls.map(|call| word(call, "id").into()).collect(),
            }]
        }
        "tool" => vec![result(word(item, "tool_call_id"), content)],
        "" if kind.ends_with("_output") => vec![result(word(item, "call_id"), &item["output"])],
        "" if kind.ends_with("_call") => {
            vec![Said::Assistant { text: String::new(), calls: vec![word(item, "call_id").into()] }]
        }
        "" => Vec::new(),
        _ => {
            let results = list(content).filter(|block| block["type"] == "tool_result");
            let words = Some(text(content)).filter(|words| !words.is_empty()).map(Said::User);
            results.map(|block| result(word(block, "tool_use_id"), &block["content"])).chain(words).collect()
        }
    }
}

/// A namespace stands for the tools in it.
fn tools_in(entry: &Value) -> Vec<ToolSpec> {
    match entry["tools"].as_array() {
        Some(inner) => inner.iter().flat_map(tools_in).collect(),
        None => vec![tool(entry)],
    }
}

fn tool(tool: &Value) -> ToolSpec {
    let tool = tool.get("function").unwrap_or(tool);
    ToolSpec {
        name: tool.get("name").unwrap_or(&tool["type"]).as_str().unwrap_or_default().into(),
        description: word(tool, "description").into(),
        parameters: tool.get("input_schema").unwrap_or(&tool["parameters"]).clone(),
    }
}

/// The text of some content, which may be a list of blocks.
fn text(content: &Value) -> String {
    let shown = |block: &Value| match block["text"].as_str() {
        Some(words) => Some(words.to_owned()),
        None => word(block, "type").contains("image").then(|| "[an image]".into()),
    };
    content
        .as_str()
        .map_or_else(|| list(content).filter_map(shown).collect::<Vec<_>>().join("\n"), String::from)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn word<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}
