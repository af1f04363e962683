//! A request to the scripted model.

use axum::http::{HeaderMap, Uri};
use loopyard_core::Api;
use serde_json::Value;

/// A request that the server got.
#[derive(Debug, Clone)]
pub struct Asked {
    /// The API that its path names.
    pub api: Api,
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Value,
    /// How many requests came before it.
    pub number: usize,
}

impl Asked {
    /// The model's id.
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The conversation so far, in the API's own form.
    pub fn history(&self) -> &[Value] {
        self.body.get("messages").unwrap_or(&self.body["input"]).as_array().unwrap()
    }

    /// How many replies the conversation has had.
    pub fn turn(&self) -> usize {
        self.history().iter().filter(|item| item["role"] == "assistant").count()
    }

    /// The text of the conversation's last message, or of the last tool's result.
    pub fn last(&self) -> &str {
        let item = self.history().last().unwrap();
        let part = item["content"].as_array().and_then(|parts| parts.last()).unwrap_or(item);
        ["content", "text", "output"].iter().find_map(|key| part[key].as_str()).unwrap()
    }

    /// The names of the tools that are offered.
    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
    }

    /// Whether some text is anywhere in the request.
    pub fn mentions(&self, text: &str) -> bool {
        let escaped = Value::from(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }
}
