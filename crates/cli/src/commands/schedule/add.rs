//! `loopyard schedule add`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use jiff::{Timestamp, tz::TimeZone};
use loopyard_coordinator::check_schedule;
use loopyard_core::{Catalog, GitSource, InputError, Money, Schedule, SweepSource, units::Retention};
use loopyard_formats::Loader;
use loopyard_plan::{Overrides, Sweep, repository_address};
use loopyard_report::Trend;

use crate::{
    args::Place,
    commands::providers::Providers,
    connection::Connection,
    exit::Exit,
    home::Home,
    terminal::{Form, say},
    values,
};

#[derive(Args)]
pub(crate) struct Add {
    /// The sweep file, which is uploaded as it is now. With --git, its path in the repository
    file: PathBuf,
    /// When to run, as a cron expression: minute, hour, day, month and weekday, such as "0 2 * * *"
    #[arg(long, value_name = "EXPRESSION")]
    cron: String,
    /// The time zone for --cron, such as Europe/Berlin [default: this machine's]
    #[arg(long, visible_alias = "tz", alias = "timezone", value_name = "ZONE")]
    time_zone: Option<String>,
    /// The name of the schedule and of each run's sweep [default: the sweep's name, or with --git, "nightly"]
    #[arg(long)]
    name: Option<String>,
    /// Fetch the sweep file from this repository for each run, and check the tasks that have changed
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// The branch for --git [default: the repository's default branch]
    #[arg(long, requires = "git")]
    branch: Option<String>,
    /// The spending limit for one run [default: the sweep's own budget]
    #[arg(long, value_name = "USD", value_parser = values::dollars, allow_negative_numbers = true)]
    budget_usd: Option<Money>,
    /// The spending limit for all runs in a calendar month
    #[arg(long, value_name = "USD", value_parser = values::dollars, allow_negative_numbers = true)]
    monthly_budget_usd: Option<Money>,
    /// Compare each run with this sweep, instead of with recent runs
    #[arg(long, value_name = "SWEEP")]
    baseline: Option<String>,
    /// Compare each run with the pooled results of this many previous runs [default: 7]
    #[arg(long, value_name = "N")]
    recent: Option<u32>,
    /// The name of the server's webhook to send alerts to [default: the server's --webhook]
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,
    /// Remove a run's transcripts and workspaces after this time, such as 30d. Its results are kept [default: never]
    #[arg(long, value_name = "TIME", value_parser = retention)]
    keep_transcripts: Option<Duration>,
    /// Reuse identical trials from earlier runs, so that only changed trials are run
    #[arg(long)]
    reuse: bool,
    #[command(flatten)]
    providers: Providers,
    #[command(flatten)]
    form: Form,
}

impl Add {
    pub(super) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let loader = Home::open(place)?.loader()?;
        let (own_name, source, catalog) = self.source(place, &loader).await?;
        let schedule = Schedule {
            name: self.name.unwrap_or(own_name),
            cron: self.cron,
            time_zone: self
                .time_zone
                .unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").into()),
            source,
            budget: self.budget_usd,
            monthly_budget: self.monthly_budget_usd,
            baseline: self.baseline,
            recent: self.recent,
            webhook: self.webhook,
            keep_transcripts: self.keep_transcripts,
            reuse: self.reuse,
        };
        check_schedule(&schedule, Timestamp::now()).map_err(InputError::new)?;

        let connection = Connection::to_steer(place, catalog).await?;
        let is_unserved = connection.leadership.is_some();
        let put = async {
            let replaces =
                connection.client.schedules().await?.iter().any(|it| it.schedule.name == schedule.name);
            if let SweepSource::Uploaded { plan, .. } = &schedule.source {
                connection.client.require_storing().await?;
                loader.blobs.copy_to(&connection.blobs, &plan.blobs().collect::<Vec<_>>()).await?;
            }
            anyhow::Ok((connection.client.put_schedule(schedule).await?, replaces))
        };
        let put = put.await;
        connection.close().await;

        let ((status, notes), replaces) = put?;
        if replaces {
            say(format!("This replaces the schedule {}, and keeps its runs.", status.schedule.name));
        }
        self.form.print(&status, || Trend(&status).document())?;
        notes.iter().for_each(say);
        if is_unserved {
            say(
                "It fires only while `loopyard serve` and a `loopyard worker` run on this home, with the sweep's providers.",
            );
        }
        Ok(Exit::Done)
    }

    /// The sweep's own name, where it comes from, and the providers that it was read with.
    async fn source(&self, place: &Place, loader: &Loader) -> anyhow::Result<(String, SweepSource, Catalog)> {
        if let Some(address) = &self.git {
            let repository = if place.server.is_some() {
                address.clone()
            } else {
                repository_address(address, Path::new("."))
            };
            let source =
                GitSource { repository, branch: self.branch.clone(), file: self.file.display().to_string() };
            return Ok(("nightly".into(), SweepSource::Git(source), self.providers.catalog(place)?));
        }

        let Sweep { plan, controls, catalog, .. } =
            self.providers.read(&self.file, &Overrides::default(), place, loader).await?;
        if !plan.reuse.is_empty() && !self.reuse {
            say(
                "The file's `reuse` is left out, since each run is to test the models anew. --reuse allows it.",
            );
        }
        Ok((plan.name.clone(), SweepSource::Uploaded { plan: plan.into(), controls }, catalog))
    }
}

fn retention(text: &str) -> Result<Duration, String> {
    Retention::parse(text).map(|time| time.0).ok_or_else(|| format!("write {}", Retention::EXPECTED))
}
