//! The commands, and the flags that they share.

use std::{env, path::PathBuf};

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use loopyard_telemetry::Monitor;

use crate::{commands::*, exit::Exit, service::Service};

const AFTER_HELP: &str = "\
To begin:  loopyard init demo && loopyard run demo/sweep.toml

SWEEP is an id, a unique prefix of one, or a name, which means the latest sweep under it.

Exit status:
  0  Done, whatever the scores
  1  An unexpected failure
  2  Bad input: nothing was run
  3  Some trials have no verdict
  4  A regression";

/// The commands that touch no sweep, whose help leaves out where the sweeps are.
const PLACELESS: [&str; 4] = ["init", "prompts", "schema", "completions"];

/// Runs coding-agent benchmarks, and tells which model is better, how sure that is, and what it cost.
#[derive(Parser)]
#[command(name = "loopyard", version, after_help = AFTER_HELP, max_term_width = 110)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) place: Place,
    #[command(subcommand)]
    pub(crate) command: Command,
}

/// Where the sweeps are.
#[derive(Args, Clone)]
#[command(next_help_heading = "Where things are")]
pub(crate) struct Place {
    /// The folder for Loopyard's data [default: loopyard, in your data folder]
    #[arg(long, global = true, env = "LOOPYARD_HOME", value_name = "DIR")]
    pub(crate) home: Option<PathBuf>,
    /// Use the coordinator at this address, in place of an embedded one. Its token is in LOOPYARD_TOKEN
    #[arg(long, global = true, env = "LOOPYARD_SERVER", value_name = "URL")]
    pub(crate) server: Option<String>,
    /// Trust the authorities in this PEM file to have signed the coordinator's certificate
    #[arg(long, global = true, env = "LOOPYARD_CA_FILE", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// Keep the journal in this Redis, in place of SQLite
    #[arg(long, global = true, env = "LOOPYARD_REDIS", hide_env_values = true, value_name = "URL")]
    pub(crate) redis: Option<String>,
    /// Trust the authorities in this PEM file to have signed Redis's certificate
    #[arg(long, global = true, env = "LOOPYARD_REDIS_CA_FILE", value_name = "FILE")]
    pub(crate) redis_ca_file: Option<PathBuf>,
    /// Keep the blobs in this folder, or at s3://, gs:// or az://BUCKET/PREFIX [default: blobs, in the home]
    #[arg(long, global = true, env = "LOOPYARD_BLOBS", value_name = "PLACE")]
    pub(crate) blobs: Option<String>,
    /// Run sandboxes as pods, with the settings in this JSON file
    #[arg(long, global = true, env = "LOOPYARD_PODS", value_name = "FILE")]
    pub(crate) pods: Option<PathBuf>,
    /// Give the credentials of your package mirrors and proxy to `setup`, and the proxy's to any task with a network
    #[arg(long, global = true, env = "LOOPYARD_SHARE_CREDENTIALS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) share_credentials: bool,
    /// The election of the coordinators that share all this.
    #[arg(skip)]
    pub(crate) election: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a working sweep and task to start from
    Init(init::Init),
    /// Check a sweep, and print its trials and likely cost. Calls no model
    Plan(plan::Plan),
    /// Run a sweep to its end and print its report, or resume it if it is unfinished
    Run(run::Run),
    /// List the sweeps
    List(list::List),
    /// Follow a sweep's rounds and results until it ends
    Watch(watch::Watch),
    /// Report on sweeps or results files
    Report(Box<report::Report>),
    /// Tell how each arm has changed from one sweep or results file to another
    Compare(Box<compare::Compare>),
    /// Tell whether two settings, metrics, agents or sweeps put the arms in the same order
    Correlate(Box<correlate::Correlate>),
    /// Replay adaptive stopping over complete results, to see what it would have found and saved
    Rehearse(rehearse::Rehearse),
    /// Serve the dashboard, for a browser
    View(view::View),
    /// Find a sweep's trials
    Trials(trials::Trials),
    /// Show a trial's rounds, tests, diff and transcript
    Show(show::Show),
    /// Write a sweep's results: a row, a trajectory or a prediction for each trial
    Export(export::Export),
    /// Store a results file, or Harbor's, SWE-bench's or SWE-CI's results, as a sweep
    Import(import::Import),
    /// List the edits that wait for a person, show one, and approve it, reject it or send guidance
    Review(review::Review),
    /// Have a sweep's trials store their work and stop
    Pause(steer::Pause),
    /// Go on with a sweep that was paused or interrupted, or whose budget ran out
    Resume(steer::Resume),
    /// End a sweep's unfinished trials, with no verdict
    Cancel(steer::Cancel),
    /// Run again the trials that ended with no verdict
    Retry(steer::Retry),
    /// Grade a sweep's stored work by its tasks' tests as they are now. Calls no model
    Regrade(steer::Regrade),
    /// Run a sweep every night, within a budget, and be told when something has really changed
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    /// Start new trials from a trial's control point, under another contract, controller or seed
    Fork(fork::Fork),
    /// Build, check and review questions for the setting `choice`
    #[command(subcommand)]
    Questions(questions::Questions),
    /// List what some code decided that its plan never asked for, with proof
    Audit(Box<audit::Audit>),
    /// Prove tasks sound, build their images, make them from a project's history, or import them
    #[command(subcommand)]
    Task(task::Task),
    /// Write out the built-in prompts, to start your own from
    Prompts(prompts::Prompts),
    /// Run a coordinator, for workers to join
    Serve(Box<serve::Serve>),
    /// Run trials for a coordinator
    Worker(worker::Work),
    /// Remove the blobs that no sweep names
    Gc(gc::Gc),
    /// Check the sandboxes, Redis, the server and providers, and say how to fix each
    Doctor(doctor::Doctor),
    /// Print the JSON Schema of a sweep file or a task's, for an editor
    Schema(schema::Schema),
    /// Print a script with which a shell completes commands and flags
    Completions(completions::Completions),
}

impl Arguments {
    /// Reads this process's arguments, or ends it with the help or an error.
    pub(crate) fn read() -> Self {
        let command = without_empty_variables(Self::command());
        let place: Vec<_> = command.get_arguments().map(|flag| flag.clone().hide(true)).collect();
        let mut command = command
            .mut_subcommands(|it| if PLACELESS.contains(&it.get_name()) { it.args(&place) } else { it });

        Self::from_arg_matches(&command.get_matches_mut())
            .unwrap_or_else(|error| error.format(&mut command).exit())
    }
}

/// CI systems set a variable to nothing when they mean that it is unset.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |flag: &Arg| flag.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    command
        .mut_args(|flag| if is_empty(&flag) { flag.env(None) } else { flag })
        .mut_subcommands(without_empty_variables)
}

impl Command {
    /// Its name in telemetry and its flags, if it runs unattended, so that its log is its only voice.
    pub(crate) fn service(&self) -> Option<(&'static str, &Service)> {
        match self {
            Self::Serve(command) => Some(("loopyard-coordinator", &command.service)),
            Self::Worker(command) => Some(("loopyard-worker", &command.service)),
            _ => None,
        }
    }

    pub(crate) async fn run(self, place: &Place, monitor: &Monitor) -> anyhow::Result<Exit> {
        match self {
            Self::Init(command) => command.run(),
            Self::Plan(command) => command.run(place).await,
            Self::Run(command) => command.run(place).await,
            Self::List(command) => command.run(place).await,
            Self::Watch(command) => command.run(place).await,
            Self::Report(command) => command.run(place).await,
            Self::Compare(command) => command.run(place).await,
            Self::Correlate(command) => command.run(place).await,
            Self::Rehearse(command) => command.run(place).await,
            Self::View(command) => command.run(place).await,
            Self::Trials(command) => command.run(place).await,
            Self::Show(command) => command.run(place).await,
            Self::Export(command) => command.run(place).await,
            Self::Import(command) => command.run(place).await,
            Self::Review(command) => command.run(place).await,
            Self::Pause(command) => command.run(place).await,
            Self::Resume(command) => command.run(place).await,
            Self::Cancel(command) => command.run(place).await,
            Self::Retry(command) => command.run(place).await,
            Self::Regrade(command) => command.run(place).await,
            Self::Schedule(command) => command.run(place).await,
            Self::Fork(command) => command.run(place).await,
            Self::Questions(command) => command.run(place).await,
            Self::Audit(command) => command.run(place).await,
            Self::Task(command) => command.run(place).await,
            Self::Prompts(command) => command.run(),
            Self::Serve(command) => command.run(place, monitor).await,
            Self::Worker(command) => command.run(place, monitor).await,
            Self::Gc(command) => command.run(place).await,
            Self::Doctor(command) => command.run(place).await,
            Self::Schema(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
