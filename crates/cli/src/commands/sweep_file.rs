//! The flags that name and adjust a sweep file, which `plan` and `run` share.

use std::{num::NonZeroU32, path::PathBuf};

use clap::Args;
use loopyard_core::{Money, SandboxKind, Setting};
use loopyard_plan::{Overrides, Sweep};
use loopyard_store::Blobs;

use super::providers::Providers;
use crate::args::Place;

#[derive(Args)]
pub(crate) struct SweepFile {
    /// The sweep file
    file: PathBuf,
    /// Add a solo arm with this model
    #[arg(long = "model", value_name = "PROVIDER/ID")]
    models: Vec<String>,
    /// Add an arm that applies this file of SWE-bench predictions, and calls no model
    #[arg(long, value_name = "FILE")]
    predictions: Vec<PathBuf>,
    /// Keep only the tasks and questions whose ids match, or with '!GLOB', those that do not
    #[arg(long = "task", value_name = "GLOB")]
    tasks: Vec<String>,
    /// Keep only this one of the file's settings
    #[arg(long = "setting", value_name = "SETTING")]
    settings: Vec<Setting>,
    /// Keep only those of the file's arms whose names match, or with '!GLOB', those that do not
    #[arg(long = "arm", value_name = "GLOB")]
    arms: Vec<String>,
    /// How often each arm meets each task
    #[arg(long, value_name = "N")]
    repeats: Option<NonZeroU32>,
    /// Trials at once
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// auto, local, docker or kubernetes
    #[arg(long, value_name = "KIND")]
    sandbox: Option<SandboxKind>,
    /// The most that the sweep may be billed
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<Money>,
    /// Tag the sweep's results
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// A sweep with a higher one gets workers and providers first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Take the finished trials that are the same from the earlier sweeps of this name
    #[arg(long)]
    reuse: bool,
    /// Take them from this sweep, or from all of that name
    #[arg(long, value_name = "SWEEP")]
    reuse_from: Vec<String>,
    /// Run every trial, whatever the file's `reuse` says
    #[arg(long, conflicts_with_all = ["reuse", "reuse_from"])]
    no_reuse: bool,
    #[command(flatten)]
    providers: Providers,
}

impl SweepFile {
    /// Reads the file and its tasks.
    pub(crate) async fn read(self, place: &Place, blobs: &Blobs) -> anyhow::Result<Sweep> {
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
            reuse: Some(named).filter(|named| self.no_reuse || !named.is_empty()),
        };
        self.providers.read(&self.file, &overrides, place, blobs).await
    }
}

pub(crate) fn dollars(text: &str) -> Result<Money, String> {
    let amount =
        text.trim_start_matches('$').parse().map_err(|_| "write a number of dollars, such as 25 or 0.5")?;
    Money::from_usd(amount).map_err(|error| error.0)
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
