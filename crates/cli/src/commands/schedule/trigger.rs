//! `loopyard schedule trigger`.

use std::{path::Path, time::Duration};

use clap::Args;
use loopyard_api::Client;
use loopyard_coordinator::ScheduleOptions;
use loopyard_core::{Catalog, Conclusion, Run, SweepSource, SweepStatus};
use loopyard_report::Trend;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    args::Place,
    commands::providers::Providers,
    connection::{Connection, request_id},
    drive::{self, Driver},
    exit::Exit,
    terminal::{Form, say},
};

/// How often a run is looked at while it is fetched or compared.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

/// A run that is stuck is assessed within this time. One that was paused or interrupted is not.
const STUCK_WAIT: Duration = Duration::from_secs(3);

/// So many later slots can be skipped while the run goes on, and it is still found.
const RUNS_READ: u32 = 10_000;

#[derive(Args)]
#[command(after_help = "Exits with 4 on a regression, and with 3 if a regression could have been missed.")]
pub(crate) struct Trigger {
    /// The schedule's name
    name: String,
    /// Start the run, and do not wait for it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    providers: Providers,
    #[command(flatten)]
    form: Form,
}

impl Trigger {
    pub(super) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let catalog = self.catalog(place).await?;
        let connection = Connection::to_steer(place, catalog).await?;
        let client = connection.client.clone();

        // With no server, this process sees the run through.
        let duties = ScheduleOptions::Only(self.name.clone());
        let _keeper = connection
            .services()
            .map(|(_, it)| AbortOnDropHandle::new(tokio::spawn(it.keep_schedules(duties))));

        let run = match self.start(&client).await {
            Ok(Run { sweep: Some(id), number, .. }) if !self.detach => {
                say(format!("Started run {number} of {} ({id}).", self.name));
                let (status, plan) =
                    (client.sweep(&id.to_string()).await?, client.plan(&id.to_string()).await?);
                drive::require_pod_settings(place, &plan)?;
                let private: Vec<_> = Path::new(&plan.file)
                    .parent()
                    .filter(|it| it.is_absolute())
                    .map(Path::to_owned)
                    .into_iter()
                    .collect();

                let driver = Driver::new(connection, &plan, status.concurrency, &private).await?;
                driver
                    .see_through(Ok(status), async |client, status| {
                        self.assessed(client, number, &status).await
                    })
                    .await?
            }
            run => {
                if connection.leadership.is_some() && run.as_ref().is_ok_and(could_not_begin) {
                    say(
                        "With no server, the providers are those of --providers and of an uploaded sweep's file.",
                    );
                }
                connection.close().await;
                run?
            }
        };

        self.form.print(&run, || Trend::of_run(&run))?;
        Ok(match run.assessment.map(|it| it.conclusion) {
            Some(Conclusion::Regression) => Exit::Regression,
            Some(Conclusion::First | Conclusion::Passed) => Exit::Done,
            None if self.detach => Exit::Done,
            _ => Exit::Incomplete,
        })
    }

    /// Addresses and keys are never stored, so an embedded coordinator reads them from an uploaded sweep's file again.
    async fn catalog(&self, place: &Place) -> anyhow::Result<Catalog> {
        let status = Connection::to_read(place).await?.client.schedule(&self.name, 0).await?;
        Ok(match &status.schedule.source {
            SweepSource::Uploaded { plan, .. } if place.server.is_none() => {
                self.providers.with_those_of(plan.file.as_ref(), place)?
            }
            _ => self.providers.catalog(place)?,
        })
    }

    async fn start(&self, client: &Client) -> anyhow::Result<Run> {
        let request = request_id();
        loop {
            let run = client.trigger_schedule(&self.name, request.clone()).await?;
            if run.sweep.is_some() || run.assessment.is_some() {
                return Ok(run);
            }
            say("The sweep is still being fetched.");
        }
    }

    /// The run, with its assessment if its sweep is over or stuck.
    async fn assessed(&self, client: &Client, number: u32, status: &SweepStatus) -> anyhow::Result<Run> {
        let deadline = Instant::now() + STUCK_WAIT;
        loop {
            let runs = client.schedule(&self.name, RUNS_READ).await?.runs;
            let run = runs
                .into_iter()
                .find(|run| run.number == number)
                .ok_or_else(|| anyhow::anyhow!("the run is gone"))?;
            match &run.assessment {
                Some(assessment) if assessment.sweep_ended_at >= status.finished_at => return Ok(run),
                None if !status.phase.is_over() && Instant::now() > deadline => {
                    say(format!("It has not ended. `loopyard resume {}` goes on, or follows it.", status.id));
                    return Ok(run);
                }
                _ => sleep(LOOK_INTERVAL).await,
            }
        }
    }
}

fn could_not_begin(run: &Run) -> bool {
    run.assessment.as_ref().is_some_and(|it| it.conclusion == Conclusion::Unfinished)
}
