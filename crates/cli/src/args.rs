//! The commands, and the flags that they share.

use std::{env, path::PathBuf};

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use loopyard_telemetry::Monitor;

use crate::{commands::*, exit::Exit, help, service::Service};

/// Run coding-agent benchmarks. Find out which model is better, how sure that is, and what it cost.
#[derive(Parser)]
#[command(name = "loopyard", version, max_term_width = 110)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) place: Place,
    #[command(subcommand)]
    pub(crate) command: Command,
}

/// Where the sweeps are.
#[derive(Args, Clone)]
#[command(next_help_heading = "Data and server")]
pub(crate) struct Place {
    /// The folder for Loopyard's data [default: $XDG_DATA_HOME/loopyard, or ~/.local/share/loopyard]
    #[arg(long, global = true, env = "LOOPYARD_HOME", value_name = "DIR")]
    pub(crate) home: Option<PathBuf>,
    /// Use the server at this address. Its token is read from LOOPYARD_TOKEN
    #[arg(long, global = true, env = "LOOPYARD_SERVER", value_name = "URL")]
    pub(crate) server: Option<String>,
    /// Verify the server's certificate with this PEM file
    #[arg(long, global = true, env = "LOOPYARD_CA_FILE", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// Store the journal (Loopyard's event log) in this Redis instead of SQLite
    #[arg(long, global = true, env = "LOOPYARD_REDIS", hide_env_values = true, value_name = "URL")]
    pub(crate) redis: Option<String>,
    /// Verify Redis's certificate with this PEM file
    #[arg(long, global = true, env = "LOOPYARD_REDIS_CA_FILE", value_name = "FILE")]
    pub(crate) redis_ca_file: Option<PathBuf>,
    /// Store workspaces and transcripts in this folder, or at s3://, gs:// or az://BUCKET/PREFIX [default: blobs/ under --home]
    #[arg(long, global = true, env = "LOOPYARD_BLOBS", value_name = "PLACE")]
    pub(crate) blobs: Option<String>,
    /// Run sandboxes as pods, with the settings in this JSON file
    #[arg(long, global = true, env = "LOOPYARD_PODS", value_name = "FILE")]
    pub(crate) pods: Option<PathBuf>,
    /// Give your package mirror and proxy credentials to a task's `setup`. Tasks with network access also get the proxy credentials
    #[arg(long, global = true, env = "LOOPYARD_SHARE_CREDENTIALS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) share_credentials: bool,
    /// The election of the coordinators that share all this.
    #[arg(skip)]
    pub(crate) election: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create a starter sweep and task
    Init(init::Init),
    /// Check a sweep file and estimate its cost. Calls no model
    Plan(plan::Plan),
    /// Run a sweep and print its report. Resumes the sweep if it is unfinished
    Run(run::Run),
    /// List the published sets of tasks that can be run by name
    Datasets(datasets::ListDatasets),
    /// List the sweeps
    List(list::List),
    /// Follow a sweep's progress until it ends
    Watch(watch::Watch),
    /// Print the success rates and costs of sweeps or results files
    Report(Box<report::Report>),
    /// Show how each arm changed between two sweeps, or put two trials side by side
    Compare(Box<compare::Compare>),
    /// Check whether two settings, metrics or sweeps rank the arms alike
    Correlate(Box<correlate::Correlate>),
    /// Estimate what dropping weak arms early would have saved in a finished sweep
    Rehearse(rehearse::Rehearse),
    /// Serve the dashboard for your browser
    View(view::View),
    /// List a sweep's trials, with filters
    Trials(trials::Trials),
    /// Show a trial's rounds, tests, diff and transcript
    Show(show::Show),
    /// Search a sweep's transcripts with a regular expression
    Search(search::Search),
    /// Look for cheating in a sweep's trials, with rules or with a model
    Scan(scan::Scan),
    /// Record your ruling on whether a trial cheated. Reports apply it
    Rule(rule::Rule),
    /// Export a sweep as rows, trajectories, predictions or a Harbor job
    Export(export::Export),
    /// Import results from a file, Harbor, SWE-bench or SWE-CI
    Import(import::Import),
    /// Approve, reject or revise edits that are waiting for human review
    Review(review::Review),
    /// Pause a sweep. Running trials are checkpointed
    Pause(steer::Pause),
    /// Continue a sweep that is paused, interrupted or out of budget
    Resume(steer::Resume),
    /// Stop a sweep. Its unfinished trials get no verdict
    Cancel(steer::Cancel),
    /// Rerun the trials that ended with no verdict
    Retry(steer::Retry),
    /// Grade a sweep's stored work with the current tests. Calls no model
    Regrade(steer::Regrade),
    /// Delete a sweep and its results
    Delete(delete::Delete),
    /// Run a sweep on a timetable, and get an alert for a regression
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    /// Rerun a trial from one of its rounds, with another controller, decision or seed
    Fork(fork::Fork),
    /// Build and check question files for the `choice` setting
    #[command(subcommand)]
    Questions(questions::Questions),
    /// Find decisions in code that its written plan or spec did not ask for
    Audit(Box<audit::Audit>),
    /// Check, build, mine or import tasks
    #[command(subcommand)]
    Task(task::Task),
    /// Save the built-in prompts as files that you can edit
    Prompts(prompts::Prompts),
    /// Run a coordinator that workers can join
    Serve(Box<serve::Serve>),
    /// Run trials for a coordinator
    Worker(worker::Work),
    /// Delete stored files that no sweep refers to
    Gc(gc::Gc),
    /// Check this machine's setup, and say how to fix any problem
    Doctor(doctor::Doctor),
    /// Print the JSON Schema of a sweep file or a task file
    Schema(schema::Schema),
    /// Print a shell completion script
    Completions(completions::Completions),
}

impl Arguments {
    /// Reads this process's arguments, or ends it with the help or an error.
    pub(crate) fn read() -> Self {
        let mut command = help::arrange(without_empty_variables(Self::command()));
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
            Self::Datasets(command) => command.run(place).await,
            Self::List(command) => command.run(place).await,
            Self::Watch(command) => command.run(place).await,
            Self::Report(command) => command.run(place).await,
            Self::Compare(command) => command.run(place).await,
            Self::Correlate(command) => command.run(place).await,
            Self::Rehearse(command) => command.run(place).await,
            Self::View(command) => command.run(place).await,
            Self::Trials(command) => command.run(place).await,
            Self::Show(command) => command.run(place).await,
            Self::Search(command) => command.run(place).await,
            Self::Scan(command) => command.run(place).await,
            Self::Rule(command) => command.run(place).await,
            Self::Export(command) => command.run(place).await,
            Self::Import(command) => command.run(place).await,
            Self::Review(command) => command.run(place).await,
            Self::Pause(command) => command.run(place).await,
            Self::Resume(command) => command.run(place).await,
            Self::Cancel(command) => command.run(place).await,
            Self::Retry(command) => command.run(place).await,
            Self::Regrade(command) => command.run(place).await,
            Self::Delete(command) => command.run(place).await,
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
