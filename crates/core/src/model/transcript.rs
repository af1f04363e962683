//! Conversations with models, which only ever grow.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{Model, Usage};

/// Every conversation of a trial, in the order that they were opened.
#[derive(Debug, Clone, Default)]
pub struct Transcript(pub Vec<Conversation>);

impl Transcript {
    /// Opens a conversation, and returns its index.
    pub fn open(&mut self, config: ConversationConfig) -> usize {
        self.0.push(Conversation { config, messages: Vec::new() });
        self.0.len() - 1
    }

    /// Each message, with its turn and its conversation's role.
    ///
    /// Replies count from 1 through all the conversations. A tool's result is in the turn that called the tool, and
    /// what the loop says is in the turn that answers it.
    pub fn turns(&self) -> impl Iterator<Item = (u32, &str, &Message)> {
        let all =
            self.0.iter().flat_map(|it| it.messages.iter().map(|message| (it.config.role.as_str(), message)));
        all.scan(0, |replies, (role, message)| {
            *replies += u32::from(matches!(message, Message::Assistant(_)));
            Some((*replies + u32::from(matches!(message, Message::User(_))), role, message))
        })
    }

    /// The index of a role's latest conversation.
    pub fn latest(&self, role: &str) -> Option<usize> {
        self.0.iter().rposition(|conversation| conversation.config.role == role)
    }
}

/// One conversation with one model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conversation {
    /// What every request in it has in common.
    #[serde(rename = "heading")]
    pub config: ConversationConfig,
    /// Its messages. One that has been added is never changed.
    pub messages: Vec<Message>,
}

/// What every request of a conversation has in common.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConversationConfig {
    /// The model's role in the loop.
    pub role: String,
    /// The model.
    pub model: Model,
    /// The request field that caps a reply, where it is not the API's usual one.
    pub max_tokens_field: Option<String>,
    /// The system prompt.
    pub system: String,
    /// The tools that are offered.
    pub tools: Vec<ToolSpec>,
    /// The outside agent that wrote the requests. Of those, the conversation keeps the text and not the form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// Whether the provider is asked for at most one tool call in each reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_tool_call: bool,
}

/// A tool as a model is told of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// One message of a conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What the loop says to the model.
    User(String),
    /// What the model answered. Each is one turn.
    Assistant(Reply),
    /// What came of a tool call.
    Tool {
        /// The id of the call.
        call: String,
        /// The result, already shortened.
        output: String,
    },
    /// An image that one of the tool calls before it gave.
    Image(Image),
}

impl Message {
    /// All that a person would read in it.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::User(text) | Self::Tool { output: text, .. } | Self::Image(Image { caption: text, .. }) => {
                text.into()
            }
            Self::Assistant(Reply { text, calls, .. }) => calls
                .iter()
                .fold(text.clone(), |text, call| {
                    format!("{text}\nTool call: {}\n{}", call.name, call.input())
                })
                .into(),
        }
    }
}

/// An image that a model is shown.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Image {
    /// What stands for it where only text is shown.
    pub caption: String,
    /// Its type, such as `image/png`.
    pub media_type: String,
    /// Its bytes, in Base64.
    pub data: String,
}

impl Image {
    /// An address that holds all of it.
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// A model's answer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    /// Its visible text.
    pub text: String,
    /// The tools that it asks for.
    pub calls: Vec<ToolCall>,
    /// Whether it was cut at the cap on its length.
    pub cut: bool,
    /// Whether the model refused, or a filter stopped it. Such a reply asks for no tool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
    /// Why it ended, in the provider's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    /// Its tokens, if the provider told them.
    pub usage: Option<Usage>,
    /// The provider's own items, unknown fields and signatures included, to be sent back as they are.
    pub native: Vec<Box<RawValue>>,
}

impl Reply {
    /// Whether it says nothing and asks for no tool.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }
}

/// Its text and then its calls, as another model is shown them.
impl fmt::Display for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)?;
        self.calls
            .iter()
            .try_for_each(|call| write!(formatter, "\nTool call: {} {}", call.name, call.arguments))
    }
}

/// A model's request for a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The id that the result must name.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The values of its arguments, each on a line of its own and without JSON's escapes.
    pub fn input(&self) -> String {
        fn flatten(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Array(items) => Vec::from_iter(items.iter().map(flatten)).join(" "),
                Value::Object(fields) => Vec::from_iter(fields.values().map(flatten)).join("\n"),
                other => other.to_string(),
            }
        }
        serde_json::from_str(&self.arguments).map_or_else(|_| self.arguments.clone(), |value| flatten(&value))
    }
}
