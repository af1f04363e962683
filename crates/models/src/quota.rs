//! Reads what a provider's headers say of its rate limits.

use std::time::{Duration, SystemTime};

use loopyard_core::Quota;
use reqwest::header::HeaderMap;

const MINUTE_SECONDS: f64 = 60.0;

/// The limits by the minute, under OpenAI's and Anthropic's names, which most other servers copy.
pub(crate) fn stated_in(headers: &HeaderMap) -> Quota {
    let limit = |kind: &str| {
        let names = [
            format!("anthropic-ratelimit-{kind}-limit"),
            format!("x-ratelimit-limit-{kind}-minute"),
            format!("x-ratelimit-limit-{kind}"),
        ];
        let stated = names.iter().find_map(|name| number(headers, name))?;
        // Azure's limits may be for a shorter time.
        let seconds = number(headers, &format!("x-ratelimit-renewalperiod-{kind}")).unwrap_or(MINUTE_SECONDS);
        Some((stated * MINUTE_SECONDS / seconds) as u64).filter(|limit| *limit > 0)
    };

    let input_tokens = limit("input-tokens");
    let output_tokens = limit("output-tokens");
    // Beside those two, Anthropic's `tokens` only repeats whichever is nearer to being reached.
    let tokens = if input_tokens.is_some() { None } else { limit("tokens") };
    Quota { requests: limit("requests"), tokens, input_tokens, output_tokens }
}

/// How long the provider asks to be left alone.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = |name, unit: f64| Duration::try_from_secs_f64(number(headers, name)? * unit).ok();
    let date = || {
        let date = httpdate::parse_http_date(headers.get("retry-after")?.to_str().ok()?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    seconds("retry-after-ms", 1e-3).or_else(|| seconds("retry-after", 1.0)).or_else(date)
}

fn number(headers: &HeaderMap, name: &str) -> Option<f64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn each_providers_limits_are_read_by_the_minute() {
        let openai = [("x-ratelimit-limit-requests", "500"), ("x-ratelimit-limit-tokens", "30000")];
        let azure = [
            ("x-ratelimit-limit-requests", "50"),
            ("x-ratelimit-renewalperiod-requests", "10"),
            ("x-ratelimit-limit-tokens", "-1"),
        ];
        let anthropic = [
            ("anthropic-ratelimit-input-tokens-limit", "2000000"),
            ("anthropic-ratelimit-output-tokens-limit", "400000"),
            ("anthropic-ratelimit-tokens-limit", "400000"),
        ];

        let found = [&openai[..], &azure, &anthropic].map(|pairs| stated_in(&headers(pairs)));

        let none = Quota::default();
        assert_eq!(found[0], Quota { requests: Some(500), tokens: Some(30_000), ..none });
        assert_eq!(found[1], Quota { requests: Some(300), ..none });
        assert_eq!(found[2], Quota { input_tokens: Some(2_000_000), output_tokens: Some(400_000), ..none });
    }

    #[test]
    fn a_wait_is_read_as_milliseconds_seconds_or_a_date() {
        let wait = |pairs: &[(&str, &str)]| retry_after(&headers(pairs));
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
