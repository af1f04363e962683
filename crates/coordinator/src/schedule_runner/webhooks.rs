//! Tells the operator's webhooks of alarms, in JSON that Slack accepts.

use std::{fs, path::PathBuf, time::Duration};

use jiff::Timestamp;
use loopyard_core::{Alert, Assessment, Conclusion, Invalid, Run, Schedule, text};
use loopyard_time::Backoff;
use reqwest::{
    StatusCode, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect::Policy,
};
use serde_json::{Value, json};

/// The webhook of a schedule that names none.
const DEFAULT: &str = "default";

const TIMEOUT: Duration = Duration::from_secs(30);

/// The waits between tries double from the first to the longest, until the next night's news would be due.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// Slack folds a longer message away, in bytes. The `loopyard` object has it all.
const TEXT_BYTES: usize = 3500;

/// The addresses that the operator has set. Each is a secret, and is never stored, logged or shown.
#[derive(Clone, Default)]
pub struct Webhooks {
    /// The address of the default one.
    pub default: Option<String>,
    /// A folder with a file for each, which is named for it and holds its address. It is read anew for each alarm.
    pub folder: Option<PathBuf>,
    /// Where people reach the dashboard, which alarms link to. It is no secret.
    pub dashboard: Option<Url>,
}

enum WebhookError {
    /// With the wait that the server asked for.
    Transient(String, Option<Duration>),
    Permanent(String),
}

impl Webhooks {
    /// Checks that the webhook of this name is set, or with none, that any default one is an address.
    pub fn check(&self, name: Option<&str>) -> Result<(), Invalid> {
        self.address(name).map(drop)
    }

    pub(crate) fn address(&self, name: Option<&str>) -> Result<Option<Url>, Invalid> {
        let wanted = name.unwrap_or(DEFAULT);
        let mut files = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let written =
            files.find(|file| file.file_name() == wanted).map(|file| fs::read_to_string(file.path()));
        let written = written
            .transpose()
            .map_err(|error| Invalid(format!("cannot read the webhook `{wanted}`: {error}")))?;

        match (self.default.clone().filter(|_| wanted == DEFAULT).or(written), name) {
            (Some(address), _) => {
                let url = Url::parse(address.trim_start_matches('\u{feff}').trim())
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"));
                url.map(Some)
                    .ok_or_else(|| Invalid(format!("the webhook `{wanted}` is not an http or https address")))
            }
            (None, Some(_)) => Err(Invalid(format!(
                "the server has no webhook `{wanted}`. Give the name of a file in its --webhooks folder, and not an address"
            ))),
            (None, None) => Ok(None),
        }
    }

    /// The page of a run's sweep, or if it has none, of its schedule.
    fn page_of(&self, schedule: &Schedule, run: &Run) -> Option<Url> {
        let dashboard = self.dashboard.as_ref()?;
        if let Some(sweep) = run.sweep {
            return dashboard.join(&format!("/sweeps/{sweep}")).ok();
        }
        let mut page = dashboard.join("/schedules").ok()?;
        page.query_pairs_mut().append_pair("name", &schedule.name);
        Some(page)
    }

    /// Sends a run's alarm until it is taken or is given up, and returns which, with why.
    pub(super) async fn send(
        &self,
        schedule: &Schedule,
        run: &Run,
        assessment: &Assessment,
    ) -> (Alert, Option<String>) {
        let message = message(schedule, run, assessment, self.page_of(schedule, run));
        tracing::warn!("{}", text::one_line(&headline(schedule, run, assessment.conclusion)));

        let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_WAIT);
        loop {
            let sent = match self.address(schedule.webhook.as_deref()) {
                Ok(Some(address)) => post(address, &message).await,
                Ok(None) => return (Alert::Unaddressed, None),
                Err(error) => Err(WebhookError::Permanent(error.0)),
            };
            match sent {
                Ok(()) => return (Alert::Sent, None),
                Err(WebhookError::Transient(reason, asked))
                    if Timestamp::now() < assessment.at + PATIENCE =>
                {
                    tracing::warn!(
                        "the webhook of `{}` failed, and will be tried again: {reason}",
                        schedule.name
                    );
                    backoff.wait_at_least(asked.unwrap_or_default().min(LONGEST_WAIT)).await;
                }
                Err(WebhookError::Transient(reason, _) | WebhookError::Permanent(reason)) => {
                    tracing::error!("the webhook of `{}` was not told: {reason}", schedule.name);
                    return (Alert::Failed, Some(reason));
                }
            }
        }
    }
}

async fn post(address: Url, message: &Value) -> Result<(), WebhookError> {
    let unsent = |error: reqwest::Error| WebhookError::Transient(text::causes(&error.without_url()), None);
    let mut http = reqwest::Client::builder().timeout(TIMEOUT).redirect(Policy::none());
    if address.host_str().is_some_and(text::is_loopback) {
        http = http.no_proxy();
    }

    let request = http.build().map_err(unsent)?.post(address).header(CONTENT_TYPE, "application/json");
    let answer = request.body(message.to_string()).send().await.map_err(unsent)?;
    let asked = answer
        .headers()
        .get(RETRY_AFTER)
        .and_then(|it| it.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    match answer.status() {
        status if status.is_success() => Ok(()),
        status
            if status.is_server_error()
                || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status) =>
        {
            Err(WebhookError::Transient(format!("it answered {status}"), asked))
        }
        status => Err(WebhookError::Permanent(format!("it answered {status}"))),
    }
}

fn headline(schedule: &Schedule, run: &Run, conclusion: Conclusion) -> String {
    let what = match conclusion {
        Conclusion::Regression => "shows a regression",
        Conclusion::Incomplete => "is incomplete",
        Conclusion::Skipped => "was skipped",
        _ => "could not finish",
    };
    let commit = run.commit.as_ref().map(|commit| format!(", at the commit {commit:.12},"));
    format!("Loopyard: run {} of {}{} {what}.", run.number, schedule.name, commit.unwrap_or_default())
}

fn message(schedule: &Schedule, run: &Run, assessment: &Assessment, page: Option<Url>) -> Value {
    let findings = assessment.findings.iter().map(|it| format!("• {it}"));
    let lines = [headline(schedule, run, assessment.conclusion)].into_iter().chain(findings);
    let told =
        text::shorten(&lines.map(|line| text::one_line(&line)).collect::<Vec<_>>().join("\n"), TEXT_BYTES);
    let next = run.sweep.map(|id| format!("\nFor more: loopyard report {id}")).unwrap_or_default();
    let link = page.as_ref().map(|page| format!("\n{page}")).unwrap_or_default();

    // Left as they are, these three would let a task's name ping a channel or pose as a link.
    let escaped = (told + &link + &next).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let details = json!({"schedule": schedule.name, "run": run, "url": page.map(String::from)});
    json!({"text": escaped, "mrkdwn": false, "unfurl_links": false, "loopyard": details})
}
