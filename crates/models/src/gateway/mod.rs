//! The gateway: an outside agent's own requests, passed to its trial's model and accounted for like any other.

mod admission;
mod history;

use loopyard_core::{Heading, Model};

pub use self::history::Said;
use crate::models::Outgoing;

/// The headers by which an agent asks for an API's newer features. No other is passed on.
const FEATURE_HEADERS: [&str; 2] = ["anthropic-beta", "openai-beta"];

/// A request that the gateway has admitted.
#[derive(Debug, Clone)]
pub struct Relay {
    /// Its role, model, system prompt and tools.
    pub heading: Heading,
    /// Its conversation so far.
    pub history: Vec<Said>,
    body: Vec<u8>,
    reply_cap: Option<u64>,
    is_streamed: bool,
    headers: Vec<(String, String)>,
}

/// A request that it has not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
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
        mut heading: Heading,
        path: &str,
        headers: &[(String, String)],
        body: &[u8],
    ) -> Result<Self, Denial> {
        admission::check_path(&heading.model, path)?;
        let mut fields = serde_json::from_slice(body)
            .map_err(|error| Denial::Forbidden(format!("the body is not a JSON object: {error}")))?;
        let reply_cap = admission::conform(&mut fields, &heading)?;

        let Model { api, .. } = heading.model;
        let history;
        (heading.system, heading.tools, history) = history::read(api, &fields);
        Ok(Self {
            heading,
            history,
            is_streamed: fields.get("stream").is_some_and(|stream| stream == true),
            body: serde_json::Value::Object(fields).to_string().into(),
            reply_cap,
            headers: headers
                .iter()
                .filter(|(name, _)| FEATURE_HEADERS.contains(&name.as_str()))
                .cloned()
                .collect(),
        })
    }

    pub(crate) fn outgoing(&self) -> Outgoing<'_> {
        Outgoing {
            heading: &self.heading,
            body: self.body.clone().into(),
            reply_cap: self.reply_cap,
            place: self.history.len(),
            headers: &self.headers,
            is_relayed: true,
            is_streamed: self.is_streamed,
        }
    }
}
