//! `loopyard pause`, `resume`, `cancel`, `retry` and `regrade`.

use std::path::{Path, PathBuf};

use clap::Args;
use loopyard_core::{Catalog, Money, Phase, Plan, Resumption, SweepStatus, Task};

use super::{list, providers::Providers};
use crate::{
    args::Place,
    connection::Connection,
    drive::{self, Driver},
    exit::Exit,
    home::Home,
    terminal::{Form, say},
    values,
};

#[derive(Args)]
pub(crate) struct Pause {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    #[command(flatten)]
    form: Form,
}

#[derive(Args)]
pub(crate) struct Cancel {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// Cancel only this arm's trials
    #[arg(long = "arm", value_name = "NAME")]
    arms: Vec<String>,
    #[command(flatten)]
    form: Form,
}

#[derive(Args)]
pub(crate) struct Resume {
    #[command(flatten)]
    again: RestartFlags,
    /// A new budget, which includes what has been spent
    #[arg(long, value_name = "USD", value_parser = values::dollars)]
    budget_usd: Option<Money>,
    /// Increase the number of repeats to N. This adds trials, even to a finished sweep
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// A new priority
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    #[command(flatten)]
    providers: Providers,
}

#[derive(Args)]
pub(crate) struct Retry {
    #[command(flatten)]
    again: RestartFlags,
    #[command(flatten)]
    providers: Providers,
}

#[derive(Args)]
pub(crate) struct Regrade {
    #[command(flatten)]
    again: RestartFlags,
}

/// What the commands that set a sweep going again share.
#[derive(Args)]
struct RestartFlags {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// The sweep file, if it has moved since the sweep began
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Queue the trials, and do not wait for them
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    form: Form,
}

impl Pause {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let status = connection.client.pause(&self.sweep).await;
        show(connection, status.map_err(Into::into), self.form).await
    }
}

impl Cancel {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let status = connection.client.cancel(&self.sweep, self.arms).await;
        if status.as_ref().is_ok_and(|status| status.phase == Phase::Finished) {
            say("Every trial had already ended, so nothing was cancelled.");
        }
        show(connection, status.map_err(Into::into), self.form).await
    }
}

impl Resume {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let found = self.again.find(place).await?;
        let has_work = !found.status.phase.is_over() || self.repeats.is_some();
        if !has_work {
            say(
                "Every trial has ended. `--repeats N` adds more, and `retry` runs those with no verdict again.",
            );
        }
        let catalog = self.again.catalog(place, &found, &self.providers, has_work).await?;
        self.again
            .go(place, &found, catalog, async |connection, id| {
                let Self { budget_usd: budget, repeats, priority, .. } = self;
                Ok(connection.client.resume_with(id, Resumption { budget, repeats, priority }).await?)
            })
            .await
    }
}

impl Retry {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let found = self.again.find(place).await?;
        if found.status.ungraded == 0 {
            say("No trial has ended without a verdict, so none is run again.");
        }
        let has_work = found.status.lacking() > 0;
        let catalog = self.again.catalog(place, &found, &self.providers, has_work).await?;
        self.again
            .go(place, &found, catalog, async |connection, id| Ok(connection.client.retry(id).await?))
            .await
    }
}

impl Regrade {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let found = self.again.find(place).await?;
        let loader = Home::open(place)?.loader()?;
        let tasks = loopyard_plan::reread_tasks(self.again.file(&found.plan), &found.plan, &loader).await?;

        if let SweepStatus { successes, graded: graded @ 1.., .. } = found.status {
            say(format!("Before regrading, {successes} of {graded} graded trials are successes."));
        }
        let regrade = async |connection: &Connection, id: &str| {
            loader
                .blobs
                .copy_to(&connection.blobs, &tasks.iter().flat_map(Task::blobs).collect::<Vec<_>>())
                .await?;
            Ok(connection.client.regrade(id, tasks).await?)
        };
        self.again.go(place, &found, Catalog::default(), regrade).await
    }
}

struct Found {
    status: SweepStatus,
    plan: Plan,
}

impl RestartFlags {
    async fn find(&self, place: &Place) -> anyhow::Result<Found> {
        let reader = Connection::to_read(place).await?;
        let status = reader.client.sweep(&self.sweep).await?;
        Ok(Found { plan: reader.client.plan(&status.id.to_string()).await?, status })
    }

    fn file<'a>(&'a self, plan: &'a Plan) -> &'a Path {
        self.file.as_deref().unwrap_or(Path::new(&plan.file))
    }

    /// Addresses and keys are never stored, so an embedded coordinator reads them from the sweep file again.
    async fn catalog(
        &self,
        place: &Place,
        Found { status, plan }: &Found,
        providers: &Providers,
        has_work: bool,
    ) -> anyhow::Result<Catalog> {
        let calls_models = has_work && plan.models().next().is_some();
        if place.server.is_some() || self.detach || !calls_models || Home::open(place)?.is_running(status.id)
        {
            return Ok(providers.catalog(place)?);
        }

        let catalog = providers.with_those_of(self.file(plan), place)?;
        drive::check_providers(plan, &catalog).await?;
        Ok(catalog)
    }

    async fn go(
        &self,
        place: &Place,
        Found { status, plan }: &Found,
        catalog: Catalog,
        request: impl AsyncFnOnce(&Connection, &str) -> anyhow::Result<SweepStatus>,
    ) -> anyhow::Result<Exit> {
        let id = status.id.to_string();
        let connection = Connection::to_steer(place, catalog).await?;

        let is_anothers = place.server.is_none() && connection.leadership.is_none();
        if is_anothers && !self.detach && !Home::open(place)?.is_running(status.id) {
            return Err(Home::open(place)?.in_use().into());
        }
        if self.detach || is_anothers {
            let status = request(&connection, &id).await;
            return show(connection, status, self.form).await;
        }

        drive::require_pod_settings(place, plan)?;
        let folder = self.file(plan).parent().map(Path::to_owned);
        let driver = Driver::new(connection, plan, status.concurrency, folder.as_slice()).await?;
        let started = request(&driver.connection, &id).await;
        driver.finish(started, self.form).await
    }
}

async fn show(
    connection: Connection,
    status: anyhow::Result<SweepStatus>,
    form: Form,
) -> anyhow::Result<Exit> {
    connection.close().await;
    let status = status?;
    form.print(&status, || list::document(std::slice::from_ref(&status)))?;
    Ok(Exit::Done)
}
