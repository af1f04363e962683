//! The `[providers]` and `[models]` tables, of a sweep file or of an operator's own.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::Path,
};

use loopyard_core::{
    Api, Catalog, Cloud, InputError, JsonMap, Listing, Model, ModelSpec, Provider, RateLimits, Source, text,
    units::Time,
};

use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;

use crate::{litellm, prices::PriceTable};

/// The keys of a file that describe providers and models. It passes over any others.
#[derive(Deserialize)]
pub(crate) struct CatalogFile {
    prices: Option<Spanned<String>>,
    #[serde(default)]
    providers: BTreeMap<Spanned<String>, ProviderTable>,
    #[serde(default)]
    models: BTreeMap<Spanned<String>, ModelTable>,
}

/// An operator's file has no other keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it is parsed only to refuse other keys")]
struct OperatorFile {
    prices: Option<IgnoredAny>,
    providers: Option<IgnoredAny>,
    models: Option<IgnoredAny>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProviderTable {
    /// Its wire format.
    api: Option<Api>,
    /// Its address, such as "http://127.0.0.1:8000/v1".
    #[schemars(with = "Option<String>")]
    base_url: Option<Spanned<String>>,
    /// The cloud that it is, for Claude under that cloud's own credentials.
    cloud: Option<Cloud>,
    /// The environment variable that holds its key.
    #[schemars(with = "Option<String>")]
    api_key_env: Option<Spanned<String>>,
    /// A file that holds it, which is read anew for each call.
    api_key_file: Option<String>,
    /// The header that carries it.
    api_key_header: Option<String>,
    /// Further headers.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Query parameters.
    #[serde(default)]
    query: BTreeMap<String, String>,
    /// Further certificates to trust.
    ca_file: Option<String>,
    /// A proxy for this provider alone.
    proxy: Option<String>,
    /// The request field that caps a reply.
    max_tokens_field: Option<String>,
    /// How long it may be silent.
    idle_timeout: Option<Time>,
    /// How often a failed call is tried again.
    retries: Option<u32>,
    /// For the whole fleet.
    requests_per_minute: Option<NonZeroU32>,
    /// For the whole fleet.
    tokens_per_minute: Option<NonZeroU64>,
    /// For the whole fleet.
    concurrent_calls: Option<NonZeroU32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelTable {
    /// For an alias: the `PROVIDER/ID` that it stands for.
    #[schemars(with = "Option<String>")]
    model: Option<Spanned<String>>,
    /// Fields that are added to each request, as given.
    #[serde(default)]
    params: JsonMap,
    /// The cap on a reply.
    max_output_tokens: Option<NonZeroU32>,
    price: Option<PriceTable>,
    /// The longest prompt that it takes, in tokens.
    context_window: Option<NonZeroU32>,
    /// The longest reply that it can give, in tokens.
    output_limit: Option<NonZeroU32>,
    /// For the whole fleet.
    requests_per_minute: Option<NonZeroU32>,
    /// For the whole fleet.
    tokens_per_minute: Option<NonZeroU64>,
    /// For the whole fleet.
    concurrent_calls: Option<NonZeroU32>,
    /// Whether it reasons when a request does not say.
    reasons_by_default: Option<bool>,
    /// The day on which its provider retires it, such as "2026-09-10".
    retired: Option<String>,
    /// The model that takes its place.
    successor: Option<String>,
}

/// The providers and prices that need no setting up.
pub fn builtin_catalog() -> Catalog {
    let mut catalog = Catalog::default();
    let text = concat!(include_str!("builtin.toml"), include_str!("models.toml"));
    Source::new(Path::new("builtin.toml"), Ok(text.into()))
        .and_then(|source| amend(&mut catalog, &source))
        .expect("the embedded file is valid");
    catalog
}

/// The built-in catalog, with an operator's file laid over it.
pub fn read_catalog(path: &Path) -> Result<Catalog, InputError> {
    let source = Source::read(path)?;
    source.parse::<OperatorFile>()?;

    let mut catalog = builtin_catalog();
    amend(&mut catalog, &source)?;
    Ok(catalog)
}

/// A catalog with a sweep file's own tables laid over it. The file's tasks and arms are not read.
pub fn catalog_of_sweep(path: &Path, mut catalog: Catalog) -> Result<Catalog, InputError> {
    amend(&mut catalog, &Source::read(path)?)?;
    Ok(catalog)
}

/// Refuses what only an operator may set.
pub(crate) fn refuse_operators_keys(source: &Source) -> Result<(), InputError> {
    let file: CatalogFile = source.parse()?;
    let priced = file.models.iter().filter(|(_, table)| table.price.is_some()).map(|(name, _)| name);
    if let Some((name, _)) =
        file.models.iter().find(|(_, table)| table.has_limits() || table.output_limit.is_some())
    {
        let refusal = source.refuse(name.span(), "on a server, a model's limits belong to its operator");
        return Err(refusal.help("Move them to the file that `loopyard serve --providers` reads."));
    }

    match file.providers.keys().chain(&file.prices).chain(priced).next() {
        Some(key) => Err(source
            .refuse(key.span(), "on a server, providers and prices belong to its operator")
            .help("Move this to the file that `loopyard serve --providers` reads.")),
        None => Ok(()),
    }
}

/// Lays a file's tables over a catalog.
pub(crate) fn amend(catalog: &mut Catalog, source: &Source) -> Result<(), InputError> {
    let file: CatalogFile = source.parse()?;

    for (name, table) in &file.providers {
        let provider = table.over(catalog.providers.get(name.get_ref()), name, source)?;
        catalog.providers.insert(name.get_ref().clone(), provider);
    }
    if let Some(path) = &file.prices {
        litellm::fill(catalog, &source.folder().join(path.get_ref())).map_err(|error| {
            let refusal = source.refuse(path.span(), format!("cannot read these prices: {error}"));
            refusal.help("Name a copy of LiteLLM's model_prices_and_context_window.json.")
        })?;
    }

    for (name, table) in &file.models {
        table.check(name, source)?;
        table.amend(catalog.models.entry(name.get_ref().clone()).or_default());
    }
    for (name, table) in &file.models {
        let span = table.model.as_ref().unwrap_or(name).span();
        catalog.resolve(name.get_ref()).map_err(|error| source.refuse(span, error).help(MODEL_HELP))?;
    }
    Ok(())
}

pub(crate) const MODEL_HELP: &str = "A model is PROVIDER/ID, or an alias: a table in [models] with \
    `model = \"PROVIDER/ID\"`. [providers] defines a provider.";

impl ProviderTable {
    fn over(
        &self,
        known: Option<&Provider>,
        name: &Spanned<String>,
        source: &Source,
    ) -> Result<Provider, InputError> {
        self.check(name, source)?;
        let address = self.base_url.as_ref().map(|url| url.get_ref().clone());

        // A key that is meant for one address is never sent to another unasked.
        let mut provider = match (known, address) {
            (Some(known), None) => known.clone(),
            (_, Some(address)) => Provider::new(known.map_or(Api::Chat, |known| known.api), address),
            (None, None) => {
                let refusal =
                    source.refuse(name.span(), format!("the provider `{}` has no address", name.get_ref()));
                return Err(refusal.help("Add `base_url = \"http://127.0.0.1:8000/v1\"`, or wherever it is."));
            }
        };
        let beside_file = |path: &String| {
            let joined = source.folder().join(path);
            std::path::absolute(&joined).unwrap_or(joined).display().to_string()
        };

        provider.cloud = self.cloud.or(provider.cloud);
        provider.api = self.api.or(provider.cloud.map(|_| Api::Messages)).unwrap_or(provider.api);
        provider.api_key_env = self.api_key_env.clone().map(Spanned::into_inner).or(provider.api_key_env);
        provider.api_key_file = self.api_key_file.as_ref().map(beside_file).or(provider.api_key_file);
        provider.api_key_header = self.api_key_header.clone().or(provider.api_key_header);
        provider.headers.extend(self.headers.clone());
        provider.query.extend(self.query.clone());
        provider.ca_file = self.ca_file.as_ref().map(beside_file).or(provider.ca_file);
        provider.proxy = self.proxy.clone().or(provider.proxy);
        provider.max_tokens_field = self.max_tokens_field.clone().or(provider.max_tokens_field);
        provider.idle_timeout = self.idle_timeout.map_or(provider.idle_timeout, |time| time.0);
        provider.retries = self.retries.unwrap_or(provider.retries);

        amend_limits(
            &mut provider.limits,
            self.requests_per_minute,
            self.tokens_per_minute,
            self.concurrent_calls,
        );
        Ok(provider)
    }

    fn check(&self, name: &Spanned<String>, source: &Source) -> Result<(), InputError> {
        if name.get_ref().contains('/') {
            return Err(source.refuse(name.span(), "a provider's name cannot hold a `/`").help("Rename it."));
        }

        if self.cloud.is_some() && self.api.is_some_and(|api| api != Api::Messages) {
            let refusal =
                source.refuse(name.span(), "`cloud` is only for Claude, whose `api` is \"anthropic\"");
            return Err(refusal.help("Take out one of the two."));
        }

        let is_web = |address: &str| {
            url::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        };
        if let Some(address) = self.base_url.as_ref().filter(|address| !is_web(address.get_ref())) {
            let refusal = source.refuse(address.span(), "`base_url` is not a web address");
            return Err(refusal.help("Write it whole, such as \"http://127.0.0.1:8000/v1\"."));
        }

        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if let Some(variable) = self.api_key_env.as_ref().filter(|variable| !is_name(variable.get_ref())) {
            let refusal =
                source.refuse(variable.span(), "`api_key_env` is not the name of an environment variable");
            return Err(refusal.help("Write a name, such as \"LAB_KEY\", and put the key in it."));
        }
        Ok(())
    }
}

impl ModelTable {
    fn has_limits(&self) -> bool {
        self.requests_per_minute.is_some()
            || self.tokens_per_minute.is_some()
            || self.concurrent_calls.is_some()
    }

    fn check(&self, name: &Spanned<String>, source: &Source) -> Result<(), InputError> {
        if let Some(model) = self.model.as_ref().filter(|_| self.has_limits()) {
            let refusal = source.refuse(name.span(), "an alias has its model's rate limits");
            return Err(refusal.help(format!("Move them to [models.\"{}\"].", model.get_ref())));
        }
        Model::check_params(&self.params)
            .map_err(|error| source.refuse(name.span(), error).help("Take it out."))
    }

    fn amend(&self, listing: &mut Listing) {
        listing.model = self.model.clone().map(Spanned::into_inner).or(listing.model.take());
        listing.params.extend(self.params.clone());
        listing.max_output_tokens = self.max_output_tokens.map(NonZeroU32::get).or(listing.max_output_tokens);
        listing.price = self.price.as_ref().map(PriceTable::price).or(listing.price.take());

        let [context_window, output_limit] =
            [self.context_window, self.output_limit].map(|it| it.map(NonZeroU32::get));
        listing.spec = ModelSpec { context_window, output_limit }.or(listing.spec);
        amend_limits(
            &mut listing.limits,
            self.requests_per_minute,
            self.tokens_per_minute,
            self.concurrent_calls,
        );
        listing.reasons_by_default = self.reasons_by_default.or(listing.reasons_by_default);
        listing.retired = self.retired.clone().or(listing.retired.take());
        listing.successor = self.successor.clone().or(listing.successor.take());
    }
}

/// Lays the limits that a table sets over earlier ones.
fn amend_limits(
    limits: &mut RateLimits,
    requests: Option<NonZeroU32>,
    tokens: Option<NonZeroU64>,
    calls: Option<NonZeroU32>,
) {
    limits.requests_per_minute = requests.map(NonZeroU32::get).or(limits.requests_per_minute);
    limits.tokens_per_minute = tokens.map(NonZeroU64::get).or(limits.tokens_per_minute);
    limits.concurrent_calls = calls.map(NonZeroU32::get).or(limits.concurrent_calls);
}

/// The known model whose name is nearest to one that has no price, as a hint.
pub(crate) fn nearest_priced(catalog: &Catalog, name: &str) -> Option<String> {
    let priced = catalog.models.iter().filter(|(_, listing)| listing.price.is_some()).map(|(name, _)| name);
    text::suggestion(name, priced)
}
