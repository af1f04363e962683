//! The flags that name and adjust a sweep file, which `plan` and `run` share.

use std::{num::NonZeroU32, path::PathBuf};

use clap::Args;
use loopyard_core::{InputError, Money, SandboxKind, Setting};
use loopyard_datasets::DatasetName;
use loopyard_formats::Loader;
use loopyard_plan::{Overrides, Sweep};

use super::{datasets, providers::Providers};
use crate::{args::Place, home::Home, terminal::say, values};

#[derive(Args)]
pub(crate) struct SweepFile {
    /// The sweep file
    #[arg(required_unless_present = "datasets")]
    file: Option<PathBuf>,
    /// Run this published set, with no sweep file. `loopyard datasets` lists them. Can be repeated
    #[arg(long = "dataset", value_name = "NAME@VERSION", conflicts_with = "file", value_parser = datasets::name)]
    datasets: Vec<DatasetName>,
    /// Add an arm that runs this model in the `solo` loop. Can be repeated
    #[arg(long = "model", value_name = "PROVIDER/ID")]
    models: Vec<String>,
    /// Add an arm that applies this file of SWE-bench predictions, and calls no model
    #[arg(long, value_name = "FILE")]
    predictions: Vec<PathBuf>,
    /// Keep only the tasks and questions whose ids match. '!GLOB' excludes the matches instead
    #[arg(long = "task", value_name = "GLOB")]
    tasks: Vec<String>,
    /// Keep only this setting from the sweep file: full, slice or choice
    #[arg(long = "setting", value_name = "SETTING", value_parser = values::setting)]
    settings: Vec<Setting>,
    /// Keep only the sweep file's arms whose names match. '!GLOB' excludes the matches instead
    #[arg(long = "arm", value_name = "GLOB")]
    arms: Vec<String>,
    /// How many times each arm runs each task [default: the file's, or 1]
    #[arg(long, value_name = "N", value_parser = values::count::<NonZeroU32>)]
    repeats: Option<NonZeroU32>,
    /// How many trials to run at once [default: the file's, or four per core, up to 32]
    #[arg(long, value_name = "N", value_parser = values::count::<NonZeroU32>)]
    concurrency: Option<NonZeroU32>,
    /// auto, local, docker or kubernetes [default: the file's, or auto]
    #[arg(long, value_name = "KIND")]
    sandbox: Option<SandboxKind>,
    /// The spending limit for the sweep [default: the file's, or no limit]
    #[arg(long, value_name = "USD", value_parser = values::dollars)]
    budget_usd: Option<Money>,
    /// Tag the sweep's results
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = values::label)]
    labels: Vec<(String, String)>,
    /// A sweep with a higher priority gets workers and providers first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Reuse identical finished trials from earlier sweeps with the same name
    #[arg(long)]
    reuse: bool,
    /// Reuse identical finished trials from the sweep with this id, or from all sweeps with this name
    #[arg(long, value_name = "SWEEP")]
    reuse_from: Vec<String>,
    /// Run every trial, whatever the file's `reuse` says
    #[arg(long, conflicts_with_all = ["reuse", "reuse_from"])]
    no_reuse: bool,
    /// Also run unsound tasks, such as those whose solution fails the tests or whose unchanged code passes
    #[arg(long)]
    keep_unsound: bool,
    /// Go on without the tasks that cannot be run. The report says how many were left out
    #[arg(long)]
    skip_unsupported: bool,
    /// Give the agent only the package mirrors, and cut the history of the git repositories in each task's image
    #[arg(long)]
    sealed: bool,
    /// The model that answers when a task's verifier calls one
    #[arg(long, value_name = "PROVIDER/ID")]
    judge: Option<String>,
    #[command(flatten)]
    providers: Providers,
}

/// What a sweep file is read for.
#[derive(PartialEq)]
pub(crate) enum Purpose {
    Plan,
    Run,
}

impl SweepFile {
    /// Reads the file and its tasks.
    pub(crate) async fn read(
        self,
        purpose: Purpose,
        place: &Place,
        home: &Home,
        loader: &Loader,
    ) -> anyhow::Result<Sweep> {
        let file = match self.file {
            Some(file) if file.extension().is_none() && !file.exists() => {
                let help = "Name a sweep file, such as sweep.toml. `loopyard resume NAME` goes on with a sweep that has begun.";
                return Err(InputError::of(&file, "there is no such file").help(help).into());
            }
            Some(file) => file,
            None if self.models.is_empty() && self.predictions.is_empty() => {
                return Err(InputError::new("--dataset needs an arm to run")
                    .help("Add --model PROVIDER/ID.")
                    .into());
            }
            None => datasets::write_sweep_file(&self.datasets, home).await?,
        };

        let named: Vec<_> = self.reuse.then(String::new).into_iter().chain(self.reuse_from).collect();
        let overrides = Overrides {
            models: self.models,
            predictions: self.predictions,
            tasks: self.tasks,
            settings: self.settings,
            arms: self.arms,
            repeats: self.repeats,
            concurrency: self.concurrency,
            sandbox: self.sandbox,
            budget: self.budget_usd,
            labels: self.labels,
            priority: self.priority,
            keep_unsound: self.keep_unsound,
            skip_unsupported: self.skip_unsupported,
            sealed: self.sealed,
            judge: self.judge,
            is_only_planned: purpose == Purpose::Plan,
            reuse: Some(named).filter(|named| self.no_reuse || !named.is_empty()),
        };
        let sweep = self.providers.read(&file, &overrides, place, loader).await?;
        warn_of_a_small_budget(&sweep);
        Ok(sweep)
    }
}

/// A call waits until the budget has room for its prompt and a short reply, so such a sweep would pause at once.
fn warn_of_a_small_budget(Sweep { plan, controls, .. }: &Sweep) {
    let needs = plan.called_models().map(|model| (loopyard_models::least_reservation(model), model.name()));
    if let Some((budget, (needed, model))) = controls.budget.zip(needs.max())
        && budget < needed
    {
        say(format!(
            "The budget of {budget} has no room for a call of `{model}`, which must reserve {needed} or more. Raise it."
        ));
    }
}
