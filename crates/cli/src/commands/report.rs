//! `loopyard report`.

use std::path::Path;

use clap::{Args, ValueEnum};
use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Policy, Refusal, SweepStatus};
use loopyard_report::Rules;

use super::results_file::{Reading, is_results};
use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form},
};

#[derive(Args)]
pub(crate) struct Report {
    /// A sweep, a results file of JSON Lines or CSV, LoopArena's outcomes.jsonl, or a folder of SWE-CI's results
    #[arg(value_name = "SWEEP|FILE")]
    subject: String,
    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    /// Score the tasks whose tests have categories by this pass policy: core, non-error or all
    #[arg(long, value_name = "POLICY")]
    policy: Option<Policy>,
    /// Score as LoopArena's released code does: forgive running out of turns, and leave out overflows
    #[arg(long)]
    as_released: bool,
    /// How much more each round weighs in EvoScore than the one before [default: 1]
    #[arg(long, value_name = "G", value_parser = gamma, allow_negative_numbers = true)]
    gamma: Option<f64>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    form: Form,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Md,
    Json,
}

impl Report {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let path = Path::new(&self.subject);
        let (sweep, name, rows) = if is_results(path) {
            (self.subject.clone(), None, self.reading.read(path)?)
        } else {
            let Connection { client, .. } = &Connection::to_read(place).await?;
            let SweepStatus { id, name, .. } = client.sweep(&self.subject).await?;
            (id.to_string(), Some(name), client.trials(&id.to_string(), TrialFilter::default()).await?)
        };
        if self.policy.is_some() && rows.iter().all(|row| row.policy_verdicts.is_empty()) {
            let refusal = Refusal::new("--policy: no result here has tests with categories");
            return Err(refusal.help("Tasks that are imported from SCBench have them.").into());
        }
        if self.gamma.is_some() && rows.iter().all(|row| row.initial_passed.is_none()) {
            let refusal = Refusal::new("--gamma: no result here has an EvoScore");
            return Err(refusal.help("The loops `evolve` and `history` give one.").into());
        }
        let rules = Rules { policy: self.policy, as_released: self.as_released, gamma: self.gamma };
        let report = loopyard_report::Report::under(rules, sweep, name, rows);

        match self.format {
            Format::Md => terminal::print(&report.document().to_markdown())?,
            format => Form { json: self.form.json || format == Format::Json }
                .print(&report, || report.document())?,
        }
        Ok(Exit::Done)
    }
}

fn gamma(text: &str) -> Result<f64, &'static str> {
    let gamma = text.parse::<f64>().ok().filter(|gamma| gamma.is_normal() && *gamma > 0.0);
    gamma.ok_or("write a number above 0, such as 1.5")
}

pub(crate) async fn of_sweep(
    client: &Client,
    sweep: &SweepStatus,
) -> anyhow::Result<loopyard_report::Report> {
    let id = sweep.id.to_string();
    let rows = client.trials(&id, TrialFilter::default()).await?;
    Ok(loopyard_report::Report::new(id, Some(sweep.name.clone()), &rows))
}
