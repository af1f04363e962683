//! One provider's address, key and HTTP connections.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use loopyard_core::{Api, Cloud, Invalid, Provider, text};
use parking_lot::Mutex;
use reqwest::{
    Certificate, Method, Proxy, RequestBuilder, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cloud::{self, Credentials},
    outgoing::Outgoing,
    wire,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a provider gets to show that it is there.
const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// A header's or parameter's value of this many bytes may be a secret, and is kept out of messages.
const SECRET_BYTES: usize = 16;

/// Where a list of models has each one's context window: vLLM and SGLang, OpenRouter, Groq, Mistral and Anthropic.
const CONTEXT_FIELDS: [&str; 5] =
    ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens"];

/// A provider that can be called.
pub struct Endpoint {
    pub(crate) provider: Provider,
    base: Url,
    http: reqwest::Client,
    credentials: Option<Credentials>,
    has_answered: AtomicBool,
    has_served: AtomicBool,
    /// The context window of each model that the server lists with one.
    context_windows: OnceCell<BTreeMap<String, u32>>,
    /// For each model that has been charged above its price list, the highest factor.
    markups: Mutex<BTreeMap<String, f64>>,
}

/// A process's endpoints, which its trials share so that they share connections.
#[derive(Default)]
pub struct Endpoints(Mutex<BTreeMap<String, Arc<Endpoint>>>);

impl Endpoints {
    /// The endpoint for a provider, made anew if its settings have changed.
    pub fn get(&self, name: &str, provider: &Provider) -> Result<Arc<Endpoint>, Invalid> {
        let mut known = self.0.lock();
        if let Some(endpoint) = known.get(name).filter(|endpoint| endpoint.provider == *provider) {
            return Ok(Arc::clone(endpoint));
        }

        let endpoint = Arc::new(Endpoint::new(provider)?);
        known.insert(name.to_owned(), Arc::clone(&endpoint));
        Ok(endpoint)
    }
}

impl Endpoint {
    /// Checks a provider's settings, and sends nothing.
    pub fn new(provider: &Provider) -> Result<Self, Invalid> {
        let base = Url::parse(&provider.base_url).map_err(|error| invalid("`base_url`", &error))?;

        // A redirect would carry the key to an address that nobody chose.
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(Policy::none())
            .user_agent(concat!("loopyard/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers(provider)?);

        if let Some(proxy) = &provider.proxy {
            http = http.proxy(Proxy::all(proxy).map_err(|error| invalid("`proxy`", &error.without_url()))?);
        } else if base.host_str().is_some_and(text::is_loopback) {
            http = http.no_proxy();
        }
        if let Some(file) = &provider.ca_file {
            http = http.tls_certs_merge(certificates(file)?);
        }

        let http = http.build().map_err(|error| invalid("the HTTP settings", &error))?;
        let has_key = provider.api_key_env.is_some() || provider.api_key_file.is_some();
        Ok(Self {
            provider: provider.clone(),
            base,
            http,
            credentials: provider.cloud.filter(|_| !has_key).map(Credentials::find).transpose()?,
            has_answered: AtomicBool::new(false),
            has_served: AtomicBool::new(false),
            context_windows: OnceCell::new(),
            markups: Mutex::default(),
        })
    }

    /// Checks that the key is at hand, and that the provider answers. No model is called.
    pub async fn check(&self) -> Result<(), Invalid> {
        // Any answer will do: not every gateway lists its models, nor may every key.
        let answer = self.list_models().await?.send().await;
        answer.map(drop).map_err(|error| Invalid(self.unreachable(error)))
    }

    async fn list_models(&self) -> Result<RequestBuilder, Invalid> {
        Ok(self.request(Method::GET, "models", Bytes::new()).await?.timeout(CHECK_TIMEOUT))
    }

    /// A model's context window, if the server lists it.
    pub(crate) async fn context_window(&self, id: &str) -> Option<u32> {
        let fetch = async || {
            let answer = self.list_models().await.map_err(drop)?.send().await.map_err(drop)?;
            let list: Value =
                serde_json::from_slice(&answer.bytes().await.map_err(drop)?).unwrap_or_default();
            let models = list["data"].as_array().or(list.as_array()).into_iter().flatten();
            Ok::<_, ()>(models.filter_map(listed_context_window).collect())
        };
        self.context_windows.get_or_try_init(fetch).await.ok()?.get(id).copied()
    }

    /// The request that calls a model.
    pub(crate) async fn call_request(
        &self,
        outgoing: &Outgoing<'_>,
        body: Bytes,
    ) -> Result<RequestBuilder, Invalid> {
        let (path, body) = match self.provider.cloud {
            Some(Cloud::Vertex) => {
                cloud::vertex_request(&outgoing.config.model.id, outgoing.is_streamed, &body)
            }
            _ => (wire::path(self.provider.api).into(), body),
        };
        let request = self.request(Method::POST, &path, body.clone()).await?;
        let request =
            outgoing.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.header(CONTENT_TYPE, "application/json").body(body))
    }

    /// A request for one of the API's paths, with the key as it is now. The body is only signed.
    async fn request(&self, method: Method, path: &str, body: Bytes) -> Result<RequestBuilder, Invalid> {
        let Provider { api, cloud, query, .. } = &self.provider;
        let mut url = self.base.clone();
        let base = self.base.path().trim_end_matches('/');
        // Anthropic's own clients take an address without the version.
        let lacks_version = *api == Api::Messages && *cloud != Some(Cloud::Vertex) && !base.ends_with("/v1");
        url.set_path(&format!("{base}{}/{path}", if lacks_version { "/v1" } else { "" }));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }

        let request = self.http.request(method.clone(), url.clone());
        if let Some(credentials) = &self.credentials {
            return Ok(request.headers(credentials.headers(&method, &url, &body).await?));
        }
        let Some(key) = self.key()? else { return Ok(request) };

        let usual = if *api == Api::Messages && cloud.is_none() { "x-api-key" } else { "authorization" };
        let name = self.provider.api_key_header.as_deref().unwrap_or(usual);
        let value = if name.eq_ignore_ascii_case("authorization") { format!("Bearer {key}") } else { key };
        let (name, value) = header(name, &value)?;
        Ok(request.header(name, value))
    }

    fn key(&self) -> Result<Option<String>, Invalid> {
        let (key, missing) = match (&self.provider.api_key_file, &self.provider.api_key_env) {
            (Some(file), _) => {
                let key = std::fs::read_to_string(file)
                    .map_err(|error| invalid(&format!("the key file {file}"), &error))?;
                (key, format!("the key file {file} is empty"))
            }
            (None, Some(variable)) => {
                let missing =
                    format!("its key is missing. Set the environment variable {variable} where trials run");
                (std::env::var(variable).unwrap_or_default(), missing)
            }
            (None, None) => return Ok(None),
        };
        if key.trim().is_empty() { Err(Invalid(missing)) } else { Ok(Some(key.trim().to_owned())) }
    }

    /// Takes secrets out of a provider's words, since some quote the key that they refuse.
    pub(crate) fn redact(&self, message: &str) -> String {
        let values = self.provider.headers.values().chain(self.provider.query.values());
        let secrets =
            values.filter(|value| value.len() >= SECRET_BYTES).cloned().chain(self.key().ok().flatten());
        secrets.fold(message.to_owned(), |message, secret| message.replace(&secret, "[secret]"))
    }

    pub(crate) fn unreachable(&self, error: reqwest::Error) -> String {
        let origin = self.base.origin().ascii_serialization();
        format!(
            "cannot reach {origin} ({}). Check `base_url`, the network and any proxy",
            text::causes(&error.without_url())
        )
    }

    pub(crate) fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// Whether it has ever answered this process, which tells an outage from a wrong address.
    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// Notes a call that the provider took, and how many times its price list it charged.
    pub(crate) fn note_call(&self, id: &str, markup: Option<f64>) {
        self.has_served.store(true, Ordering::Relaxed);
        if let Some(markup) = markup.filter(|markup| *markup > self.markup(id)) {
            self.markups.lock().insert(id.into(), markup);
        }
    }

    pub(crate) fn markup(&self, id: &str) -> f64 {
        self.markups.lock().get(id).copied().unwrap_or(1.0)
    }

    pub(crate) fn note_empty_account(&self) {
        self.has_served.store(false, Ordering::Relaxed);
    }

    /// Whether it has taken a call since its account was last found empty.
    pub(crate) fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Relaxed)
    }
}

fn listed_context_window(model: &Value) -> Option<(String, u32)> {
    let tokens =
        CONTEXT_FIELDS.iter().find_map(|field| model[field].as_u64()).filter(|tokens| *tokens > 0)?;
    Some((model["id"].as_str()?.into(), tokens.try_into().ok()?))
}

fn headers(provider: &Provider) -> Result<HeaderMap, Invalid> {
    let version = (provider.api == Api::Messages).then_some(("anthropic-version", ANTHROPIC_VERSION));
    let own = provider.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));

    let mut headers = HeaderMap::new();
    for (name, value) in version.into_iter().chain(own) {
        let (name, value) = header(name, value)?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Invalid> {
    let what = format!("the header `{name}`");
    let mut value = HeaderValue::from_str(value).map_err(|error| invalid(&what, &error))?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|error| invalid(&what, &error))?, value))
}

fn certificates(file: &str) -> Result<Vec<Certificate>, Invalid> {
    let what = format!("the `ca_file` {file}");
    let pem = std::fs::read(file).map_err(|error| invalid(&what, &error))?;
    let found = Certificate::from_pem_bundle(&pem).map_err(|error| invalid(&what, &error))?;
    if found.is_empty() { Err(Invalid(format!("{what} holds no PEM certificate"))) } else { Ok(found) }
}

fn invalid(what: &str, error: &dyn std::error::Error) -> Invalid {
    Invalid(format!("cannot use {what}: {}", text::causes(error)))
}
