//! What a provider's error means for the trial that met it.

use std::time::Duration;

use loopyard_core::text;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{overflow, quota};

/// How much of a provider's message is kept, in bytes. Only so much is searched too, since the rest may quote the request.
const MESSAGE_BYTES: usize = 400;

/// Wordings of an account that has run dry, in lower case.
const EXHAUSTED: [&str; 13] = [
    "insufficient_quota",
    "exceeded your current quota",
    "quota exceeded",
    "credit balance",
    "insufficient balance",
    "insufficient credit",
    "out of credit",
    "billing_hard_limit",
    "billing_error",
    "spend limit",
    "spending limit",
    "usage limit",
    "arrearage",
];

/// Some providers word a rate limit in the same way, and then say one of these. They are looked for among the letters alone.
const RATE_LIMIT: [&str; 5] = ["permin", "ratelimit", "tokenlimit", "allocatedquota", "throttl"];

const OVERLOAD: [&str; 5] = ["overload", "capacity", "high demand", "high load", "too busy"];

/// Some providers refuse a key with a 400.
const BAD_KEY: [&str; 4] =
    ["api key not valid", "api_key_invalid", "invalid_api_key", "authentication_error"];

/// Wordings of a request, or a reply, that a filter stopped.
const FILTERED: [&str; 10] = [
    "content filter",
    "content_filter",
    "content policy",
    "content_policy",
    "content exists risk",
    "inappropriate content",
    "sensitive content",
    "usage polic",
    "was flagged",
    "requires moderation",
];

/// What to do about a call that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Try again. If it never works, the attempt has failed.
    Transient,
    /// The provider broke the reply off. It is like `Transient`, and is none of the model's work.
    Aborted,
    /// A rate limit was reached. Wait, for as long as it takes.
    Throttled,
    /// The provider has no room for anyone. Wait, for as long as it takes.
    Overloaded,
    /// No connection was made, so nothing was charged. Try again, and then pause the provider.
    Unreachable,
    /// The account is empty, unless this is a rate limit in the same words. Wait for a minute, and then pause the provider.
    Exhausted,
    /// Every call will fail until someone acts: pause the provider.
    Blocked,
    /// The same, for this model alone.
    ModelBlocked,
    /// The conversation does not fit in the model's context window.
    Overflow,
    /// A filter stopped it.
    Filtered,
    /// This request is refused, and would be again.
    Rejected,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    /// Whether the provider itself said that the call failed.
    pub(crate) is_stated: bool,
    /// How long the provider asked to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_stated: false, retry_after: None }
    }

    /// Reads an HTTP error.
    pub(crate) fn of_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let retry_after = quota::retry_after(headers);
        let kind = match kind_of(Some(status), body) {
            Kind::Exhausted if retry_after.is_some() => Kind::Throttled,
            kind => kind,
        };
        let remedy = match status {
            300..=399 => " (a redirect is not followed: set `base_url` to where it leads)",
            401 | 403 if kind != Kind::Filtered => " (check the key)",
            404 => " (check the model's id, `base_url` and `api`)",
            _ => "",
        };
        Self { kind, message: format!("HTTP {status}{remedy}: {}", gist(body)), is_stated: true, retry_after }
    }

    /// Reads an error that came inside a 200. Some name the status that they stand for.
    pub(crate) fn of_event(error: &Value) -> Self {
        let code = [&error["error"]["code"], &error["code"]].into_iter().find_map(Value::as_u64);
        let status = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let body = error.to_string();
        Self { is_stated: true, ..Self::new(kind_of(status, &body), gist(&body)) }
    }

    /// The message as it may be stored and shown. It is cut only once its secrets are out.
    pub(crate) fn describe(&self, redact: impl Fn(&str) -> String) -> String {
        text::shorten(&redact(&self.message), MESSAGE_BYTES)
    }
}

/// An error inside a stream may have no status.
fn kind_of(status: Option<u16>, body: &str) -> Kind {
    let message = text::shorten(&gist(body), MESSAGE_BYTES).to_lowercase();
    let codes = codes(body).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|it| message.contains(it) || codes.contains(it));

    let letters: String = body.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let is_rate_limit = RATE_LIMIT.iter().any(|it| letters.contains(it));
    let is_overflow = overflow::is_described_in(&message) || overflow::is_described_in(&codes);

    match status {
        Some(400 | 403 | 422 | 451) | None if says(&FILTERED) => Kind::Filtered,
        Some(300..=399 | 401 | 402 | 407) => Kind::Blocked,
        Some(403 | 404) => Kind::ModelBlocked,
        // It is larger than a whole minute's limit, so waiting would hold the sweep up for ever.
        Some(413 | 429) | None if says(&["request too large"]) && is_rate_limit => Kind::Rejected,
        Some(429) if says(&EXHAUSTED) && !is_rate_limit => Kind::Exhausted,
        Some(429) => Kind::Throttled,
        Some(400 | 413 | 422 | 500) | None if is_overflow && !letters.contains("permin") => Kind::Overflow,
        Some(400) | None if says(&BAD_KEY) || (says(&EXHAUSTED) && !is_rate_limit) => Kind::Blocked,
        None if is_rate_limit => Kind::Throttled,
        Some(529) => Kind::Overloaded,
        Some(500..) | None if says(&OVERLOAD) => Kind::Overloaded,
        Some(408 | 409 | 499..) | None => Kind::Transient,
        Some(_) => Kind::Rejected,
    }
}

/// The message in an error's body, which may be a JSON object, a JSON array or a proxy's HTML.
fn gist(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    // OpenRouter puts the words of the host that it chose beside a message of its own.
    let places =
        ["/error/metadata/raw", "/error/message", "/0/error/message", "/message", "/detail", "/error"];
    let message = places.iter().find_map(|place| json.pointer(place)?.as_str());
    let title = || body.split_once("<title>")?.1.split("</title>").next();
    text::single_spaced(message.or_else(title).unwrap_or(body))
}

/// The names that an error's body gives its kind.
fn codes(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/code", "/error/type", "/code", "/type"];
    places.iter().filter_map(|place| json.pointer(place)?.as_str()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, message: &str) -> Kind {
        kind_of(Some(status), &serde_json::json!({"error": {"message": message}}).to_string())
    }

    #[test]
    fn an_empty_account_is_told_from_a_rate_limit_and_an_overload() {
        let quota = "You exceeded your current quota, please check your plan";
        for (status, message, expected) in [
            (429, quota.to_owned(), Kind::Exhausted),
            (429, format!("{quota}: GenerateRequestsPerMinutePerProject"), Kind::Throttled),
            (429, format!("{quota}. See /model-studio/error-code#token-limit"), Kind::Throttled),
            (429, "Slow down".into(), Kind::Throttled),
            (429, "Request too large for gpt-5.5 on tokens per min".into(), Kind::Rejected),
            (400, "Your credit balance is too low".into(), Kind::Blocked),
            (400, "You have reached your specified API usage limits".into(), Kind::Blocked),
            (529, String::new(), Kind::Overloaded),
            (503, "The model is overloaded. Please try again later.".into(), Kind::Overloaded),
            (503, "Down.".into(), Kind::Transient),
        ] {
            assert_eq!(kind(status, &message), expected, "{message}");
        }
    }

    #[test]
    fn a_filter_is_the_same_whichever_status_it_comes_with() {
        assert_eq!(kind(400, "Output blocked by content filtering policy"), Kind::Filtered);
        assert_eq!(kind(400, "Input data may contain inappropriate content."), Kind::Filtered);
        assert_eq!(kind(403, "This model requires moderation. Your input was flagged"), Kind::Filtered);
    }

    #[test]
    fn error_bodies_may_be_arrays_or_html() {
        assert_eq!(gist(r#"[{"error": {"code": 400, "message": "No."}}]"#), "No.");
        assert_eq!(gist("<html><head><title>502 Bad\n Gateway</title></head></html>"), "502 Bad Gateway");
    }
}
