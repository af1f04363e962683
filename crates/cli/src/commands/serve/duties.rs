//! The flags that give a server its schedules, and its webhooks.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use loopyard_coordinator::{ScheduleOptions, Webhooks, check_schedule};
use loopyard_core::{InputError, Schedule};
use url::Url;

#[derive(Args)]
#[command(next_help_heading = "Schedules")]
pub(super) struct ScheduleFlags {
    /// A file of [[schedules]], in addition to those made by `loopyard schedule add`
    #[arg(long, value_name = "FILE")]
    schedules: Option<PathBuf>,
    /// Post alerts from schedules to this URL, as JSON that Slack accepts
    #[arg(long, env = "LOOPYARD_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Option<String>,
    /// A folder of named webhooks for schedules to use. Each file is named after a webhook and contains its URL
    #[arg(long, value_name = "DIR")]
    webhooks: Option<PathBuf>,
    /// The address at which people open the dashboard, for the links in alerts [default: --listen, unless that is 0.0.0.0]
    #[arg(long, value_name = "URL", value_parser = web_address)]
    public_url: Option<Url>,
}

impl ScheduleFlags {
    pub(super) fn read(&self) -> Result<ScheduleOptions, InputError> {
        if let Some(folder) = self.webhooks.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(InputError::of(folder, "this is no folder of webhooks")
                .help("For one address, give --webhook."));
        }
        let webhooks = Webhooks {
            default: self.webhook.clone().filter(|it| !it.trim().is_empty()),
            folder: self.webhooks.clone(),
            dashboard: self.public_url.clone(),
        };
        webhooks.check(None).map_err(InputError::new)?;

        let check = |schedule: &Schedule| {
            check_schedule(schedule, Timestamp::now()).and(webhooks.check(schedule.webhook.as_deref()))
        };
        let declared =
            self.schedules.as_ref().map(|file| loopyard_plan::read_schedules(file, check)).transpose()?;
        Ok(ScheduleOptions::All { declared: declared.unwrap_or_default(), webhooks })
    }
}

/// The pages link to each other from the root, so they cannot be served below a path.
fn web_address(text: &str) -> Result<Url, &'static str> {
    let is_fit =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.password().is_none();
    Url::parse(text)
        .ok()
        .filter(is_fit)
        .ok_or("write an address with no path, such as https://loopyard.example.com")
}
