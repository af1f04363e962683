//! Models, the providers that serve them, and the catalog that names both.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Invalid, JsonMap, Price, text};

words! {
    /// A provider's wire format.
    Api {
        /// OpenAI Chat Completions, which most servers speak.
        Chat = "openai",
        /// OpenAI Responses.
        Responses = "openai-responses",
        /// Anthropic Messages.
        Messages = "anthropic",
    }
}

words! {
    /// A cloud that serves Claude under its own credentials.
    Cloud {
        /// Amazon Bedrock.
        Bedrock = "bedrock",
        /// Google's Vertex AI.
        Vertex = "vertex",
    }
}

/// How to reach a provider. It is never stored, and is not `Debug`, since a header may hold a secret.
#[derive(Clone, PartialEq)]
pub struct Provider {
    /// Its wire format.
    pub api: Api,
    /// The address that the API's paths are added to.
    pub base_url: String,
    /// The cloud that it is, whose credentials are used if it has no key.
    pub cloud: Option<Cloud>,
    /// The worker's environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// A file on the worker that holds the key, read anew for each call.
    pub api_key_file: Option<String>,
    /// The header that carries the key, in place of the API's usual one.
    pub api_key_header: Option<String>,
    /// Headers added to each request.
    pub headers: BTreeMap<String, String>,
    /// Query parameters added to each request.
    pub query: BTreeMap<String, String>,
    /// A file on the worker with further certificates to trust.
    pub ca_file: Option<String>,
    /// A proxy, in place of the one that the worker's environment names.
    pub proxy: Option<String>,
    /// The request field that caps a reply, in place of the API's usual one.
    pub max_tokens_field: Option<String>,
    /// How long a reply may be silent before the call is tried again.
    pub idle_timeout: Duration,
    /// How often a call that failed for a transient reason is tried again.
    pub retries: u32,
    /// What the whole fleet may ask of it.
    pub limits: RateLimits,
}

/// What all workers and sweeps together may ask of a provider, or of one model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RateLimits {
    /// Requests a minute.
    pub requests_per_minute: Option<u32>,
    /// Tokens a minute, of prompts and replies alike.
    pub tokens_per_minute: Option<u64>,
    /// Calls under way at once.
    pub concurrent_calls: Option<u32>,
}

impl RateLimits {
    /// Whether any is set.
    pub fn are_set(self) -> bool {
        self != Self::default()
    }
}

impl fmt::Display for RateLimits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.requests_per_minute.map(|most| format!("{} a minute", text::count(most, "request"))),
            self.tokens_per_minute.map(|most| format!("{} a minute", text::count(most, "token"))),
            self.concurrent_calls.map(|most| format!("{} at once", text::count(most, "call"))),
        ];
        formatter.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" and "))
    }
}

impl Provider {
    /// Reasoning models can think for minutes before their first byte.
    const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

    /// With the waits doubling, this rides out an outage of about two minutes.
    const RETRIES: u32 = 8;

    /// A provider that needs no key and no other setting.
    pub fn new(api: Api, base_url: impl Into<String>) -> Self {
        Self {
            api,
            base_url: base_url.into(),
            cloud: None,
            api_key_env: None,
            api_key_file: None,
            api_key_header: None,
            headers: BTreeMap::new(),
            query: BTreeMap::new(),
            ca_file: None,
            proxy: None,
            max_tokens_field: None,
            idle_timeout: Self::IDLE_TIMEOUT,
            retries: Self::RETRIES,
            limits: RateLimits::default(),
        }
    }
}

/// A model as an arm uses it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The provider's name.
    pub provider: String,
    /// The provider's own id for the model.
    pub id: String,
    /// The provider's wire format.
    pub api: Api,
    /// Fields added to each request as they are.
    pub params: JsonMap,
    /// The cap on a reply's length.
    pub max_output_tokens: Option<u32>,
    /// Its price, if that is known.
    pub price: Option<Price>,
    /// Its own sizes.
    #[serde(default, skip_serializing_if = "ModelSpec::is_empty")]
    pub spec: ModelSpec,
}

/// A model's own sizes in tokens, as far as they are known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelSpec {
    /// The longest prompt that it takes.
    pub context_window: Option<u32>,
    /// The longest reply that it gives.
    pub output_limit: Option<u32>,
}

impl ModelSpec {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These sizes, with another's where these are not known.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            context_window: self.context_window.or(other.context_window),
            output_limit: self.output_limit.or(other.output_limit),
        }
    }
}

impl Model {
    /// The request fields that `params` may not hold: those that Loopyard fills, and those that would have
    /// a call charged for other replies or other models than it is priced for.
    const RESERVED_PARAMS: [&str; 9] =
        ["model", "messages", "input", "system", "instructions", "tools", "stream", "n", "models"];

    /// Checks fields that are to be added to each request.
    pub fn check_params(params: &JsonMap) -> Result<(), Invalid> {
        match params.keys().find(|key| Self::RESERVED_PARAMS.contains(&key.as_str())) {
            Some(key) => Err(Invalid(format!("`params` may not set the field `{key}`"))),
            None => Ok(()),
        }
    }

    /// `PROVIDER/ID`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// An entry of a `[models]` table: a model's own settings, or an alias.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    /// For an alias, the `PROVIDER/ID` that it stands for.
    pub model: Option<String>,
    /// Fields added to each request. An alias's are laid over the model's own.
    pub params: JsonMap,
    /// The cap on a reply's length.
    pub max_output_tokens: Option<u32>,
    /// The price. An alias with none has its model's.
    pub price: Option<Price>,
    /// Its own sizes.
    pub spec: ModelSpec,
    /// What the whole fleet may ask of it.
    pub limits: RateLimits,
    /// Whether it reasons when a request does not say.
    pub reasons_by_default: Option<bool>,
    /// The day on which its provider retires it, or did.
    pub retired: Option<String>,
    /// The model that takes its place.
    pub successor: Option<String>,
}

/// The providers and models that an operator offers.
#[derive(Clone, Default, PartialEq)]
pub struct Catalog {
    /// Providers by name.
    pub providers: BTreeMap<String, Provider>,
    /// Models by `PROVIDER/ID`, and aliases by their names.
    pub models: BTreeMap<String, Listing>,
}

impl Catalog {
    /// The model that an alias or a `PROVIDER/ID` stands for.
    pub fn resolve(&self, name: &str) -> Result<Model, Invalid> {
        let alias = self.models.get(name).filter(|listing| listing.model.is_some());
        let full_name = alias.and_then(|alias| alias.model.as_deref()).unwrap_or(name);

        let Some((provider, id)) = full_name.split_once('/').filter(|(_, id)| !id.is_empty()) else {
            let aliases = self.models.keys().filter(|name| !name.contains('/'));
            let hint = text::suggestion(full_name, aliases).unwrap_or_default();
            return Err(Invalid(
                format!("`{full_name}` is neither PROVIDER/ID nor an alias. {hint}").trim().into(),
            ));
        };
        let Some(server) = self.providers.get(provider) else {
            let hint = text::choices(provider, self.providers.keys());
            return Err(Invalid(format!("there is no provider `{provider}`. {hint}")));
        };

        let mut listing = self.models.get(full_name).cloned().unwrap_or_default();
        if let Some(alias) = alias {
            listing.params.extend(alias.params.clone());
            listing.max_output_tokens = alias.max_output_tokens.or(listing.max_output_tokens);
            listing.price = alias.price.clone().or(listing.price);
            listing.spec = alias.spec.or(listing.spec);
        }
        Ok(Model {
            provider: provider.to_owned(),
            id: id.to_owned(),
            api: server.api,
            params: listing.params,
            max_output_tokens: listing.max_output_tokens,
            price: listing.price,
            spec: listing.spec,
        })
    }

    /// The alias that a model has its price from, if it has not the model's own.
    pub fn pricing_alias(&self, model: &Model) -> Option<(&str, Model)> {
        let aliases = self.models.iter().filter(|(_, it)| it.model.is_some() && it.price.is_some());
        let mut resolved = aliases.filter_map(|(name, _)| Some((name.as_str(), self.resolve(name).ok()?)));
        resolved
            .find(|(_, it)| it.name() == model.name() && it.params == model.params && it.price == model.price)
    }

    /// The catalog as a submitter may see it: names, formats, limits and prices, without addresses or headers.
    pub fn public(&self) -> Self {
        let bare = |(name, provider): (&String, &Provider)| {
            (name.clone(), Provider { limits: provider.limits, ..Provider::new(provider.api, "") })
        };
        Self { providers: self.providers.iter().map(bare).collect(), models: self.models.clone() }
    }
}
