//! The pages' addresses, and the parameters in them.

use std::{collections::BTreeMap, convert::Infallible, fmt::Display, str::FromStr};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use loopyard_core::{Row, SweepId, TrialId, TrialResult};
use loopyard_report::{Lead, Subset};
use url::form_urlencoded::{Serializer, parse};

use crate::failure::Failure;

/// The start of the path of each form that changes something.
pub(crate) const ACTIONS: &str = "/actions/";

/// The value of the parameter `flag` that stands for every flag.
pub(crate) const ANY_FLAG: &str = "any flag";

/// The parameters of an address or a form, without those that are blank.
pub(crate) struct Asked(BTreeMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(parts.uri.query().unwrap_or_default().as_bytes()))
    }
}

impl Asked {
    pub(crate) fn of(encoded: &[u8]) -> Self {
        Self(parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// It is empty if it was not given.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub(crate) fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Failure> {
        let parsed = self.get(name).map(str::parse).transpose();
        parsed.map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{name}: {error}")))
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Failure> {
        self.parsed(name)?.ok_or_else(|| Failure(StatusCode::BAD_REQUEST, format!("`{name}` is missing")))
    }

    /// The same page, with some parameters set or taken out.
    pub(crate) fn changed(&self, changes: &[(&str, Option<&str>)]) -> String {
        let kept = self.0.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let all =
            kept.map(|(name, value)| (name.as_str(), Some(value.as_str()))).chain(changes.iter().copied());
        format!("?{}", query(all))
    }
}

fn query<'a>(parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Serializer::new(String::new()).extend_pairs(given).finish()
}

/// A path, with those of some parameters that have a value.
pub(crate) fn with<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> String {
    match query(parameters) {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// The list of some of a sweep's trials.
pub(crate) fn trials(sweep: SweepId, Lead { arm, setting, task, subset }: &Lead) -> String {
    let named = [("arm", arm), ("setting", setting), ("task", task)].map(|(name, it)| (name, it.as_deref()));
    let result = |result: TrialResult| ("result", Some(result.as_str()));
    let narrowed = match subset {
        None => Vec::new(),
        Some(Subset::Failures(stop, detail)) => {
            vec![result(TrialResult::Failure), ("stop", Some(stop.as_str())), ("detail", detail.as_deref())]
        }
        Some(Subset::Ungraded) => vec![result(TrialResult::Ungraded)],
        Some(Subset::Cause(cause)) => vec![("cause", Some(cause.as_str()))],
        Some(Subset::Flag(flag)) => vec![("flag", Some(flag.as_str()))],
        Some(Subset::FlaggedSuccesses) => vec![result(TrialResult::Success), ("flag", Some(ANY_FLAG))],
    };
    with(&format!("/sweeps/{sweep}/trials"), named.into_iter().chain(narrowed))
}

/// The trial whose pages a row of a sweep has. A row that was imported has none, whatever its id.
pub(crate) fn own_trial(sweep: SweepId, row: &Row) -> Option<TrialId> {
    row.trial.as_ref()?.parse().ok().filter(|trial: &TrialId| trial.sweep == sweep)
}

/// One turn of a transcript, unfolded.
pub(crate) fn turn(trial: impl Display, number: u32) -> String {
    format!("/trials/{trial}/transcript?turn={number}#turn-{number}")
}

/// Two trials, side by side.
pub(crate) fn side_by_side(a: TrialId, b: TrialId) -> String {
    format!("/compare/trials?a={a}&b={b}")
}
