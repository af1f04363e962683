//! Submits a plan, and sees it to its end or leaves it to run.

use std::path::PathBuf;

use loopyard_api::Submitted;
use loopyard_core::{Catalog, Controls, Plan, SweepStatus, text};
use loopyard_store::Blobs;

use crate::{
    args::Place,
    connection::{Connection, request_id},
    drive::{self, Driver},
    exit::Exit,
    terminal::{self, Form, say},
};

/// A plan, with all that it takes to start it.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    pub(crate) controls: Controls,
    /// The providers of an embedded coordinator.
    pub(crate) catalog: Catalog,
    /// Those of the plan's blobs that the coordinator may lack.
    pub(crate) blobs: Blobs,
    /// Folders that no sandbox may show.
    pub(crate) private: Vec<PathBuf>,
    /// Whether an unfinished sweep with the same name and trials goes on in its place.
    pub(crate) resume: bool,
}

impl Launch {
    /// Runs it and prints its report, or if `detach`, only submits it and prints its id.
    pub(crate) async fn run(self, place: &Place, detach: bool, form: Form) -> anyhow::Result<Exit> {
        if !detach {
            let (driver, started) = self.start(place).await?;
            return driver.finish(started, form).await;
        }

        let connection = Connection::to_run(place, self.catalog.clone()).await?;
        let status = self.submit(&connection, place).await?;
        if connection.leadership.is_some() {
            say(format!("Nothing is running it. `loopyard resume {}` will.", status.id));
        }
        connection.close().await;
        terminal::print(&if form.json {
            serde_json::to_string_pretty(&status)? + "\n"
        } else {
            format!("{}\n", status.id)
        })?;
        Ok(Exit::Done)
    }

    /// Submits it, with a driver that must then follow it or clean up.
    pub(crate) async fn start(self, place: &Place) -> anyhow::Result<(Driver, anyhow::Result<SweepStatus>)> {
        if place.server.is_none() {
            drive::check_providers(&self.plan, &self.catalog).await?;
        }
        let connection = Connection::to_run(place, self.catalog.clone()).await?;
        let driver = Driver::new(connection, &self.plan, self.controls.concurrency, &self.private).await?;
        let started = self.submit(&driver.connection, place).await;
        Ok((driver, started))
    }

    async fn submit(self, connection: &Connection, place: &Place) -> anyhow::Result<SweepStatus> {
        connection.client.require_storing().await?;
        self.blobs.copy_to(&connection.blobs, &self.plan.blobs().collect::<Vec<_>>()).await?;

        let request = request_id();
        // A folder is audited anew after each change, so how that differs from an earlier audit is no news.
        let is_one_off =
            self.plan.tasks.iter().any(|task| task.case.as_ref().is_some_and(|case| case.work.is_some()));
        let Submitted { sweep, resumed, notes } =
            connection.client.submit(request, user(place), self.plan, self.controls, self.resume).await?;
        notes.iter().filter(|_| resumed || !is_one_off).for_each(say);

        let (name, id, trials) = (&sweep.name, sweep.id, text::count(sweep.trials, "trial"));
        say(match resumed {
            true => {
                format!("Resuming {name} ({id}), with {} of {trials} done.", sweep.done())
            }
            false => format!("Submitted {name} ({id}), with {trials}."),
        });
        Ok(sweep)
    }
}

/// Who submits a sweep to a journal that others share. A home has one owner, under whatever name a container gives them.
fn user(place: &Place) -> String {
    let is_shared = place.server.is_some() || place.redis.is_some();
    std::env::var("USER").ok().filter(|_| is_shared).unwrap_or_default()
}
