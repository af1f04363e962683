//! The flags of `loopyard audit`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use loopyard_core::{Method, Money, SandboxKind};

use crate::{commands::providers::Providers, terminal::Form, values};

#[derive(Args)]
#[command(after_help = "\
Running again with the same files, plan and flags prints the stored audit, at no cost.
The audit changes nothing in DIR, except to write regression tests from your answers.")]
pub(crate) struct Audit {
    /// A folder of Python, JavaScript or TypeScript code, or a finished trial. For a trial, the task's instruction is the plan
    #[arg(value_name = "DIR|TRIAL")]
    pub(super) subject: String,
    /// The plan or spec that the code was written from, as Markdown or plain text
    #[arg(long, value_name = "FILE")]
    pub(super) plan: Option<PathBuf>,
    /// Audit only what has changed since this git revision
    #[arg(long, value_name = "REVISION")]
    pub(super) since: Option<String>,
    /// The audit method: verified, review, self-report, blind, sighted, traced or static
    #[arg(long, default_value = "verified")]
    pub(super) method: Method,
    /// The model that audits [default for a trial: its auditor, or else its agent]
    #[arg(long, value_name = "PROVIDER/ID")]
    pub(super) model: Option<String>,
    /// For the methods blind, sighted and traced: the model that checks each scenario against the plan [default: --model]
    #[arg(long, value_name = "PROVIDER/ID")]
    pub(super) tracer: Option<String>,
    /// Only say what would be audited, and the likely cost. Calls no model
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Audit again, even if the same audit is stored
    #[arg(long)]
    pub(super) new: bool,
    /// The spending limit for the audit
    #[arg(long, value_name = "USD", value_parser = values::dollars)]
    pub(super) budget_usd: Option<Money>,
    /// Do not ask before spending more than a dollar
    #[arg(long, short)]
    pub(super) yes: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub(super) format: Format,
    #[command(flatten)]
    pub(super) form: Form,
    #[command(flatten)]
    pub(super) providers: Providers,
    #[command(flatten)]
    pub(super) answering: Answering,
    #[command(flatten)]
    pub(super) running: Running,
}

#[derive(Args)]
#[command(next_help_heading = "Running the scenarios")]
pub(super) struct Running {
    /// auto, local, docker or kubernetes [default: auto, or a trial's own]
    #[arg(long, value_name = "KIND")]
    pub(super) sandbox: Option<SandboxKind>,
    /// The container image, for Docker and Kubernetes [default: the official Python or Node image]
    #[arg(long)]
    pub(super) image: Option<String>,
    /// A command that installs what the code needs in /env [default: what the project declares]
    #[arg(long, value_name = "COMMAND")]
    pub(super) setup: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Md,
    Json,
    Sarif,
}

#[derive(Args)]
#[command(next_help_heading = "Answering the cards (a card describes one decision, with outcomes A and B)")]
pub(super) struct Answering {
    /// Answer the cards of the folder's latest audit from this file. Each line is `ID = A` or `ID = B`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["new", "ask", "dry_run"])]
    pub(super) answers: Option<PathBuf>,
    /// Ask about each card, even when not running in a terminal
    #[arg(long, conflicts_with = "no_ask")]
    pub(super) ask: bool,
    /// Only print the cards, even in a terminal
    #[arg(long)]
    pub(super) no_ask: bool,
    /// The name to record with the answers [default: your name in git, or else your login]
    #[arg(long, value_name = "NAME")]
    pub(super) by: Option<String>,
    /// The folder inside DIR for the regression tests [default: beside the project's own tests]
    #[arg(long, value_name = "FOLDER")]
    pub(super) tests: Option<String>,
}
