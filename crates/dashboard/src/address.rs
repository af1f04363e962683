//! The pages' addresses, and the parameters in them.

use std::{collections::BTreeMap, convert::Infallible};

use axum::{extract::FromRequestParts, http::request::Parts};
use loopyard_core::SweepId;
use loopyard_report::Lead;
use url::form_urlencoded::{Serializer, parse};

/// A form's or an address's parameters, without those that are blank.
pub(crate) fn parameters(encoded: &[u8]) -> BTreeMap<String, String> {
    parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect()
}

/// The parameters of the address that was asked for.
pub(crate) struct Asked(pub(crate) BTreeMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parameters(parts.uri.query().unwrap_or_default().as_bytes())))
    }
}

/// A path, with those of some parameters that have a value.
pub(crate) fn with<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    match Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// The list of some of a sweep's trials.
pub(crate) fn trials(sweep: SweepId, Lead { arm, setting, task }: &Lead) -> String {
    let parameters = [("arm", arm), ("setting", setting), ("task", task)];
    with(&format!("/sweeps/{sweep}/trials"), parameters.map(|(name, value)| (name, value.as_deref())))
}
