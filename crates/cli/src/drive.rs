//! Sees a sweep to its end, with an embedded worker if no server runs it, and prints its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use loopyard_api::{Client, TrialFilter};
use loopyard_coordinator::EMBEDDED_WORKER;
use loopyard_core::{
    Arm, Catalog, Filter, InputError, Phase, Plan, Prepared, SandboxKind, Stop, SweepStatus, text,
};
use loopyard_models::Endpoint;
use loopyard_studies::RUNNERS;
use loopyard_tasks::TaskRuntime;
use loopyard_worker::{CHECKPOINT_INTERVAL, Options, Worker};

use crate::{
    args::Place,
    commands::{report, worker},
    connection::{Connection, Leadership},
    exit::Exit,
    progress, signals,
    terminal::{Form, say},
};

/// Refuses a plan whose providers lack a key or cannot be reached.
pub(crate) async fn check_providers(plan: &Plan, catalog: &Catalog) -> Result<(), InputError> {
    let names: BTreeSet<_> = plan.called_models().map(|model| &model.provider).collect();
    let checks = names.into_iter().map(async |name| {
        let Some(provider) = catalog.providers.get(name) else {
            return Err(InputError::new(format!("the provider `{name}` is not defined"))
                .help("Define it in a file, and give --providers."));
        };
        let checked = async { Endpoint::new(provider)?.check().await };
        checked
            .await
            .map_err(|error| InputError::new(format!("the provider `{name}` cannot be used: {error}.")))
    });
    futures::future::try_join_all(checks).await.map(drop)
}

/// Going on from a sweep without its runtime class or namespace would weaken its sandboxes unasked.
pub(crate) fn require_pod_settings(place: &Place, plan: &Plan) -> Result<(), InputError> {
    let has_pods = plan.sandbox == SandboxKind::Kubernetes && !plan.tasks.is_empty();
    if has_pods && place.server.is_none() && place.pods.is_none() {
        let refusal = InputError::new("this sweep runs in pods, whose settings are not stored");
        return Err(refusal.help("Give --pods their file. For the usual settings, it holds `{}`."));
    }
    Ok(())
}

/// Only a worker with the very same loops may go on with a sweep, or its trials would not be comparable.
fn refuse_other_versions(plan: &Plan) -> Result<(), InputError> {
    match plan.arms.iter().find(|arm| RUNNERS.loop_of(arm).is_none()) {
        Some(Arm { loop_name, loop_version, .. }) => {
            let refusal =
                InputError::new(format!("the sweep needs version {loop_version} of the loop `{loop_name}`"));
            Err(refusal.help("Go on with the Loopyard that began it, or run a new sweep."))
        }
        None => Ok(()),
    }
}

/// A connection, with the means to run trials in this process if it leads the journal.
pub(crate) struct Driver {
    pub(crate) connection: Connection,
    runtime: Option<Arc<TaskRuntime>>,
    slots: u32,
}

impl Driver {
    /// Finds a sandbox before anything is submitted. `private` are folders that it must never show.
    pub(crate) async fn new(
        connection: Connection,
        plan: &Plan,
        concurrency: Option<u32>,
        private: &[PathBuf],
    ) -> Result<Self, InputError> {
        let mut runtime = None;
        if let Some(Leadership { home, .. }) = &connection.leadership {
            refuse_other_versions(plan)?;
            let blobs = connection.blobs.clone();
            runtime = Some(match plan.tasks.is_empty() {
                true => home.runtime_for_questions(blobs)?,
                false => home.runtime(&home.sandbox_options(plan.sandbox, private)?, blobs).await?,
            });
        }

        let calls_models = plan.models().next().is_some();
        Ok(Self {
            connection,
            runtime,
            slots: concurrency.unwrap_or_else(|| worker::usual_slots(calls_models)),
        })
    }

    /// Follows the sweep that a request started, or cleans up if that request failed.
    pub(crate) async fn finish(
        self,
        started: anyhow::Result<SweepStatus>,
        form: Form,
    ) -> anyhow::Result<Exit> {
        let is_embedded = self.runtime.is_some();
        self.see_through(started, async |client, status| conclude(client, &status, is_embedded, form).await)
            .await
    }

    /// The same, with something else to do once the sweep has ended or can go no further.
    pub(crate) async fn see_through<T>(
        mut self,
        started: anyhow::Result<SweepStatus>,
        then: impl AsyncFnOnce(&Client, SweepStatus) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let done = async {
            let status = self.follow(started?).await?;
            then(&self.connection.client, status).await
        };
        let done = done.await;

        if let Some(runtime) = &self.runtime {
            runtime.close().await;
        }
        self.connection.close().await;
        done
    }

    async fn follow(&mut self, status: SweepStatus) -> anyhow::Result<SweepStatus> {
        let (client, id, stop) = (self.connection.client.clone(), status.id, signals::stop_token()?);
        if status.phase.is_over() {
            return Ok(status);
        }
        let worker = self.worker(&status)?;

        let is_stuck =
            |status: &SweepStatus| status.phase != Phase::Running && status.running + status.preparing == 0;
        let following = async {
            let followed =
                stop.run_until_cancelled(progress::follow(&client, id, None, |_| Ok(()), is_stuck)).await;
            stop.cancel();
            followed.transpose()
        };
        let working = async {
            match worker {
                Some(worker) => Ok(worker.run(stop.clone()).await?),
                None => Ok(()),
            }
        };

        tokio::select! {
            both = async { tokio::try_join!(following, working) } => both?,
            error = self.connection.failure() => return Err(error),
        };
        Ok(client.sweep(&id.to_string()).await?)
    }

    fn worker(&self, status: &SweepStatus) -> anyhow::Result<Option<Worker>> {
        let Some((runtime, leadership)) = self.runtime.as_ref().zip(self.connection.leadership.as_ref())
        else {
            return Ok(None);
        };
        leadership.lock.announce(&status.id.to_string())?;

        let place = match runtime.sandboxes.kind() {
            SandboxKind::Auto => String::new(),
            SandboxKind::Local => " in the local sandbox, with this machine's programs".into(),
            kind => format!(" in the {kind} sandbox"),
        };
        say(format!("Running up to {} at a time{place}.", self.slots));

        let options = Options {
            label: EMBEDDED_WORKER.into(),
            slots: self.slots,
            sweep: Some(status.id),
            least_free_bytes: worker::LEAST_FREE_BYTES,
            checkpoint_interval: CHECKPOINT_INTERVAL,
        };
        Ok(Some(Worker::new(&self.connection.client, Arc::clone(runtime), &RUNNERS, options)))
    }
}

/// Prints the report, and says what to do about anything that is missing from it.
async fn conclude(
    client: &Client,
    status: &SweepStatus,
    is_embedded: bool,
    form: Form,
) -> anyhow::Result<Exit> {
    let report = report::of_sweep(client, status).await?;
    if form.json || status.graded > 0 {
        form.print(&report, || {
            report::summary(&report, &format!("Run `loopyard report {} --full`", status.id))
        })?;
    }
    if report.is_complete() {
        return Ok(Exit::Done);
    }
    let unsound_trials = name_unsound_tasks(client, status).await?;
    Ok(if unsound_trials == status.lacking() { Exit::Incomplete } else { explain_gap(status, is_embedded) })
}

/// Names each task that failed its controls, with the cause. Returns how many trials those tasks would have had.
async fn name_unsound_tasks(client: &Client, status: &SweepStatus) -> anyhow::Result<u64> {
    let (mut causes, mut trials, mut token) = (BTreeMap::new(), 0, None);
    loop {
        let errors = TrialFilter { stop: Some(Stop::Error), ..TrialFilter::default() };
        let page = client.page(&status.id.to_string(), (errors, Filter::default()), 0, token).await?;
        for row in page.rows {
            if let Some((_, cause)) = row.stop_detail.as_ref().and_then(|it| it.split_once(Prepared::UNSOUND))
            {
                causes.insert(row.task, cause.replace('\n', "\n    "));
                trials += 1;
            }
        }
        let Some(next) = page.next else { break };
        token = Some(next);
    }

    if !causes.is_empty() {
        let lines: String = causes.iter().map(|(task, cause)| format!("\n  {task}: {cause}")).collect();
        say(format!(
            "No trial was run on {}:{lines}\nFix or remove each, and `run` again with --reuse. --keep-unsound runs them as they are.",
            text::count(causes.len(), "unsound task")
        ));
    }
    Ok(trials)
}

/// Says what to do about the trials that have no verdict.
pub(crate) fn explain_gap(status: &SweepStatus, is_embedded: bool) -> Exit {
    let id = status.id;
    let separator = if status.phase == Phase::Finished { "\n  " } else { " " };
    let next = match status.phase {
        Phase::Finished => format!(
            "`loopyard trials {id} --stop error` lists them.\n  \
             `loopyard retry {id}` runs them again, on the tasks as they were.\n  \
             If a task, a loop's file or a model's `params` is at fault, fix it and `run` again. For fixed tests, `regrade` is enough."
        ),
        Phase::Cancelled => format!("The sweep was cancelled. `loopyard retry {id}` runs them after all."),
        Phase::Paused if status.budget.is_some() => {
            format!("The sweep is paused. `loopyard resume {id} --budget-usd N` goes on.")
        }
        Phase::Paused => format!("The sweep is paused. `loopyard resume {id}` goes on."),
        Phase::Review => format!("Their edits wait for a person. `loopyard review {id}` lists them."),
        Phase::Blocked if is_embedded => "Fix the provider, and run the same command again to go on. \
             A model's id is part of the sweep: if that is wrong, fix it and `run` the file."
            .into(),
        Phase::Blocked => {
            format!("The server tries the provider again each minute. `loopyard watch {id}` follows it.")
        }
        Phase::Running | Phase::Interrupted if is_embedded => "Run the same command again to go on.".into(),
        Phase::Running | Phase::Interrupted => {
            format!("The sweep goes on. `loopyard watch {id}` follows it, and `cancel` ends it.")
        }
    };
    say(format!(
        "No verdict for {} of {}.{separator}{next}",
        status.lacking(),
        text::count(status.trials, "trial")
    ));
    Exit::Incomplete
}
