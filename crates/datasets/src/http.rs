//! Requests to a registry or to Hugging Face.

use std::time::Duration;

use loopyard_core::text;
use reqwest::{Client, Response};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A download may be long, so only silence is timed.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// The token is not sent on after a redirect to another host.
pub(crate) async fn get(address: &str, token: Option<&str>) -> reqwest::Result<Response> {
    let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build()?;
    let request = client.get(address);
    match token {
        Some(token) => request.bearer_auth(token).send().await,
        None => request.send().await,
    }
}

/// An error with its causes. Its address is left out, since that may be signed.
pub(crate) fn reason(error: reqwest::Error) -> String {
    text::causes(&error.without_url())
}

/// A variable's value, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
