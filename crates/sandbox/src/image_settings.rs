//! How an image starts. A container is told this in a variable, since a pod cannot ask its image.

use std::time::Duration;

use bollard::models::ImageConfig;
use loopyard_core::{Retries, Script, text::shell_join};
use serde::{Deserialize, Serialize};

/// The name of every image that holds a saved container, before its tag.
pub(crate) const SAVED_REPOSITORY: &str = "loopyard-saved";

/// How an image starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageSettings {
    /// Its `ENTRYPOINT`.
    pub entry_point: Vec<String>,
    /// Its `CMD`.
    pub command: Vec<String>,
    /// Its `WORKDIR`, or nothing.
    pub workdir: String,
    /// Its `USER`, or nothing.
    pub user: String,
    /// Its `HEALTHCHECK`.
    pub health_check: Option<Script>,
}

impl ImageSettings {
    pub(crate) fn of(config: ImageConfig) -> Self {
        let health_check = config.healthcheck.and_then(|check| {
            let times = [check.timeout, check.interval, check.start_period];
            let times = times.map(|nanos| {
                nanos.filter(|nanos| *nanos > 0).map(|nanos| Duration::from_nanos(nanos as u64))
            });
            Self::health_check(
                &check.test?,
                times,
                check.retries.filter(|count| *count > 0).map(|count| count as u32),
            )
        });
        Self {
            entry_point: config.entrypoint.unwrap_or_default(),
            command: config.cmd.unwrap_or_default(),
            workdir: config.working_dir.unwrap_or_default(),
            user: config.user.unwrap_or_default(),
            health_check,
        }
    }

    /// A health check in Docker's form, with its timeout, interval and start period. `NONE` gives none.
    ///
    /// It has as long to pass as Docker would give it, and is tried every second meanwhile.
    pub fn health_check(
        test: &[String],
        times: [Option<Duration>; 3],
        retries: Option<u32>,
    ) -> Option<Script> {
        const USUAL_TIME: Duration = Duration::from_secs(30);
        const PAUSE: Duration = Duration::from_secs(1);

        let command = match test.split_first()? {
            (kind, words) if kind == "CMD" => shell_join(words),
            (kind, words) if kind == "CMD-SHELL" => words.join(" "),
            _ => return None,
        };
        let [timeout, interval, start_period] = times;
        let tries = interval.unwrap_or(USUAL_TIME).saturating_mul(retries.unwrap_or(3));
        let grace = start_period.unwrap_or_default().saturating_add(tries);
        let retries = Some(Retries { count: 1, interval: PAUSE, grace, grace_interval: PAUSE });
        Some(Script { retries, ..Script::new(command, timeout.unwrap_or(USUAL_TIME)) })
    }

    /// In a form that no Dockerfile or shell would change.
    pub(crate) fn encode(&self) -> String {
        hex::encode(serde_json::json!(self).to_string())
    }

    pub(crate) fn decode(encoded: &[u8]) -> Option<Self> {
        serde_json::from_slice(&hex::decode(encoded).ok()?).ok()
    }
}
