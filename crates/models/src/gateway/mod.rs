//! The gateway: an outside agent's own requests, passed to its trial's model and accounted for like any other.

mod admission;
mod content;
mod history;

use bytes::Bytes;
use loopyard_core::{Api, ConversationConfig, JsonMap};

pub use self::history::Said;
use crate::{outgoing::Outgoing, overflow, prompt_size::PromptSize, wire};

/// The headers by which an agent asks for an API's newer features. No other is passed on.
const FEATURE_HEADERS: [&str; 2] = ["anthropic-beta", "openai-beta"];

/// A request that the gateway has admitted.
#[derive(Debug, Clone)]
pub struct Relay {
    /// Its role, model, system prompt and tools.
    pub config: ConversationConfig,
    /// Its conversation so far.
    pub history: Vec<Said>,
    /// Whether it asked for another model than the trial's, which serves it all the same.
    pub names_another_model: bool,
    /// Whether its answer is to be a stream.
    pub is_streamed: bool,
    body: Bytes,
    size: PromptSize,
    reply_cap: Option<u64>,
    thinking_budget: u64,
    /// Whether it lets the provider leave out parts of the conversation.
    may_be_edited: bool,
    headers: Vec<(String, String)>,
}

/// A request that it has not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GatewayError {
    /// It is for something other than a model's reply. Agents try such paths, and do without.
    NoSuchPath,
    /// It asks for what the trial may not have, which these words name.
    Forbidden(String),
}

/// The provider's answer, as it came.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verbatim {
    /// Whether it is a stream of events. Otherwise it is JSON.
    pub is_stream: bool,
    /// Its body.
    pub body: Vec<u8>,
}

impl Relay {
    /// Checks a POST to a path, and makes it one for the model of `heading`, within that model's parameters and cap.
    pub fn admit(
        mut config: ConversationConfig,
        path: &str,
        headers: &[(String, String)],
        body: &[u8],
    ) -> Result<Self, GatewayError> {
        admission::check_path(&config.model, path)?;
        let mut fields: JsonMap = serde_json::from_slice(body)
            .map_err(|error| GatewayError::Forbidden(format!("the body is not a JSON object: {error}")))?;
        let names_another_model = fields.get("model").is_none_or(|asked| *asked != *config.model.id);
        let reply_cap = admission::conform(&mut fields, &config)?;
        let media = content::screen(&mut fields)?;
        admission::add_own_fields(&mut fields, &config);

        let history;
        (config.system, config.tools, history) = history::read(config.model.api, &fields);
        if config.one_tool_call && !config.tools.is_empty() {
            wire::ask_for_one_tool_call(config.model.api, &mut fields);
        }
        if config.model.api == Api::Responses {
            let first_message = history.first().map_or("", Said::text);
            fields.entry("prompt_cache_key").or_insert(wire::cache_key(&config.system, first_message).into());
        }

        let body = Bytes::from(serde_json::to_vec(&fields).expect("a JSON object always serialises"));
        Ok(Self {
            size: media.prompt_size(body.len() as u64, config.model.spec.context_window),
            config,
            history,
            names_another_model,
            is_streamed: fields.get("stream").is_some_and(|stream| stream == true),
            body,
            reply_cap,
            thinking_budget: wire::thinking_budget(&fields),
            may_be_edited: fields.contains_key("context_management"),
            headers: headers
                .iter()
                .filter(|(name, _)| FEATURE_HEADERS.contains(&name.as_str()))
                .cloned()
                .collect(),
        })
    }

    /// Whether a server that counted so many tokens for it has dropped some of its messages.
    pub(crate) fn was_truncated(&self, counted: u64) -> bool {
        !self.may_be_edited && overflow::is_too_few_for(self.history.iter().map(Said::text), counted)
    }

    pub(crate) fn outgoing(&self) -> Outgoing<'_> {
        Outgoing {
            config: &self.config,
            body: self.body.clone(),
            size: self.size,
            thinking_budget: self.thinking_budget,
            reply_cap: self.reply_cap,
            place: self.history.len(),
            headers: &self.headers,
            is_relayed: true,
            is_streamed: self.is_streamed,
        }
    }
}
