//! What a provider's error means for the trial that met it.

use std::time::{Duration, SystemTime};

use loopyard_core::text;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// How much of a provider's message is kept, in bytes.
const MESSAGE_BYTES: usize = 400;

/// Each provider's wording of a prompt that does not fit, in lower case.
const OVERFLOW: [&str; 14] = [
    "context_length_exceeded",                      // OpenAI, Azure
    "exceeds the context window",                   // OpenAI Responses
    "maximum context length",                       // OpenAI, DeepSeek, OpenRouter, vLLM
    "prompt is too long",                           // Anthropic
    "exceed context limit",                         // Anthropic, when the reply has no room
    "model_context_window_exceeded",                // Anthropic and GLM, as a stop reason
    "input is too long",                            // Bedrock
    "exceeds the maximum number of tokens allowed", // Gemini
    "range of input length should be",              // Qwen
    "prompt exceeds max length",                    // GLM
    "exceed_context_size_error",                    // llama.cpp
    "longer than the maximum model length",         // vLLM
    "maximum prompt length",                        // xAI
    "exceeded model token limit",                   // Moonshot
];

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

/// Gemini and Qwen call their rate limits quotas too, and then say one of these.
const BY_THE_MINUTE: [&str; 4] = ["perminute", "per minute", "per_minute", "allocated quota exceeded"];

/// Some providers refuse a key with a 400.
const BAD_KEY: [&str; 4] =
    ["api key not valid", "api_key_invalid", "invalid_api_key", "authentication_error"];

/// A 403 or 429 with one of these would come again for this request, and for no other. Pausing the
/// provider for it would hold the sweep up for ever.
const ONLY_THIS_REQUEST: [&str; 3] = ["request too large", "was flagged", "requires moderation"];

/// What to do about a call that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Try again. If it never works, the attempt has failed.
    Passing,
    /// Try again. If it never works, the provider is paused.
    Throttled,
    /// No connection was made, so nothing was charged. Otherwise it is like `Throttled`.
    Unreachable,
    /// Every call will fail until someone acts: pause the provider.
    Blocked,
    /// The conversation does not fit in the model's context window.
    Overflow,
    /// This request is refused, and would be again.
    Rejected,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    /// How long the provider asked to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// Reads an HTTP error.
    pub(crate) fn of_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let kind = match (status, kind_by_wording(body)) {
            (403 | 429, Some(Kind::Rejected)) => Kind::Rejected,
            (300..=399 | 401..=404 | 407, _) => Kind::Blocked,
            (400 | 429, Some(Kind::Blocked)) => Kind::Blocked,
            (400 | 413 | 422 | 500, Some(Kind::Overflow)) => Kind::Overflow,
            (429, _) => Kind::Throttled,
            (408 | 409 | 500.., _) => Kind::Passing,
            _ => Kind::Rejected,
        };
        let remedy = match status {
            300..=399 => " (a redirect is not followed: set `base_url` to where it leads)",
            401 | 403 => " (check the key)",
            404 => " (check the model's id, `base_url` and `api`)",
            _ => "",
        };
        Self {
            kind,
            message: format!("HTTP {status}{remedy}: {}", gist(body)),
            retry_after: retry_after(headers),
        }
    }

    /// Reads an error that came inside a 200.
    pub(crate) fn of_event(error: &Value) -> Self {
        let body = error.to_string();
        Self::new(kind_by_wording(&body).unwrap_or(Kind::Passing), gist(&body))
    }

    /// The message as it may be stored and shown. It is cut only once its secrets are out.
    pub(crate) fn describe(&self, redact: impl Fn(&str) -> String) -> String {
        text::shorten(&redact(&self.message), MESSAGE_BYTES)
    }
}

fn kind_by_wording(body: &str) -> Option<Kind> {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));

    if says(&OVERFLOW) {
        Some(Kind::Overflow)
    } else if says(&ONLY_THIS_REQUEST) {
        Some(Kind::Rejected)
    } else if says(&BAD_KEY) || (says(&EXHAUSTED) && !says(&BY_THE_MINUTE)) {
        Some(Kind::Blocked)
    } else {
        None
    }
}

/// The message in an error's body, which may be a JSON object, a JSON array or a proxy's HTML.
fn gist(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/0/error/message", "/message", "/detail", "/error"];
    let message = places.iter().find_map(|place| json.pointer(place)?.as_str());
    let title = || body.split_once("<title>")?.1.split("</title>").next();
    text::single_spaced(message.or_else(title).unwrap_or(body))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number =
        |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let date =
        || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, message: &str) -> Kind {
        Failure::of_status(
            status,
            &HeaderMap::new(),
            &serde_json::json!({"error": {"message": message}}).to_string(),
        )
        .kind
    }

    #[test]
    fn an_overflow_is_known_in_each_providers_wording_and_other_400s_are_not() {
        for message in [
            "This model's maximum context length is 128000 tokens.",
            "Your input exceeds the context window of this model.",
            "prompt is too long: 210000 tokens > 200000 maximum",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            "Range of input length should be [1, 129024]",
            "Prompt exceeds max length",
        ] {
            assert_eq!(kind(400, message), Kind::Overflow, "{message}");
        }
        for message in
            ["Unsupported parameter: 'temperature'", "max_tokens is too large: 99999", "string too long"]
        {
            assert_eq!(kind(400, message), Kind::Rejected, "{message}");
        }
    }

    #[test]
    fn an_empty_account_blocks_and_a_rate_limit_does_not() {
        assert_eq!(kind(429, "You exceeded your current quota, please check your plan"), Kind::Blocked);
        assert_eq!(kind(400, "Your credit balance is too low"), Kind::Blocked);
        assert_eq!(kind(400, "You have reached your specified API usage limits"), Kind::Blocked);
        assert_eq!(
            kind(429, "You exceeded your current quota: GenerateRequestsPerMinutePerProject"),
            Kind::Throttled
        );
        assert_eq!(kind(429, "Rate limit reached"), Kind::Throttled);
        assert_eq!(kind(429, "Request too large for gpt-5.5 on tokens per min"), Kind::Rejected);
    }

    #[test]
    fn error_bodies_may_be_arrays_or_html() {
        assert_eq!(gist(r#"[{"error": {"code": 400, "message": "No."}}]"#), "No.");
        assert_eq!(gist("<html><head><title>502 Bad\n Gateway</title></head></html>"), "502 Bad Gateway");
    }

    #[test]
    fn a_wait_is_read_as_milliseconds_seconds_or_a_date() {
        let wait = |headers: &[(&'static str, &str)]| {
            retry_after(
                &headers
                    .iter()
                    .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                    .collect(),
            )
        };
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));

        assert_eq!(
            wait(&[("retry-after", "9"), ("retry-after-ms", "250")]),
            Some(Duration::from_millis(250))
        );
        assert_eq!(wait(&[("retry-after", "9")]), Some(Duration::from_secs(9)));
        assert!((3500..=3600).contains(&wait(&[("retry-after", &in_an_hour)]).unwrap().as_secs()));
        assert_eq!(wait(&[("retry-after", "-1")]), None);
    }
}
