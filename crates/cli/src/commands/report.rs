//! `loopyard report`.

use clap::{Args, ValueEnum};
use loopyard_api::Client;
use loopyard_core::{Extras, InputError, Query, SweepStatus};
use loopyard_report::Document;

use super::{
    selection::{Answerer, Selection},
    watch,
};
use crate::{
    args::Place,
    exit::Exit,
    terminal::{self, Form},
};

#[derive(Args)]
#[command(
    after_help = "To save the report as one HTML file:  loopyard report SWEEP --format html > report.html"
)]
pub(crate) struct Report {
    /// Sweeps, results files of JSON Lines or CSV, LoopArena's outcomes.jsonl, SWE-bench's reports, or folders of Harbor's or SWE-CI's results
    #[arg(required = true, value_name = "SWEEP|FILE")]
    subjects: Vec<String>,
    /// Print every table: differences, costs, failures and tasks. Formats other than `table` always include them
    #[arg(long)]
    full: bool,
    /// How to print it: md suits a pull request, csv a spreadsheet, and html is one file with its charts
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    /// Estimate how many more tasks are needed to detect a difference of this many percentage points [default: 5]
    #[arg(long, value_name = "POINTS", value_parser = points)]
    detect: Option<f64>,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Md,
    Json,
    Csv,
    Html,
}

impl Report {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let query = self.selection.query(&self.subjects);
        let extras = Extras { detect: self.detect, grid: self.format == Format::Html };
        let mut about = Document::default();
        let report = match self.selection.answerer(std::slice::from_ref(&query), place).await? {
            Answerer::Coordinator(connection) => {
                let report: loopyard_report::Report = connection.client.aggregate(query, extras).await?;
                if !report.is_complete() {
                    report_unfinished(&connection.client, &self.subjects).await?;
                }
                if self.format == Format::Html {
                    about = provenance_of(&connection.client, &self.subjects).await?;
                }
                report
            }
            Answerer::Here(aggregator) => {
                let today = jiff::Timestamp::now().strftime("%F").to_string();
                about.facts([("Results", self.subjects.join(", ")), ("Reported on", today)]);
                aggregator.report(self.subjects.join(", "), None, extras)
            }
        };

        if self.selection.policy.is_some() && !report.has_categories {
            let refusal = InputError::new("--policy: no result here has tests with categories");
            return Err(refusal.help("Tasks that are imported from SCBench have them.").into());
        }
        if self.selection.gamma.is_some() && report.arms.iter().all(|arm| arm.evolution.evoscore.is_none()) {
            let refusal = InputError::new("--gamma: no result here has an EvoScore");
            return Err(refusal.help("The loops `evolve` and `history` give one.").into());
        }

        match self.format {
            Format::Md => terminal::print(&report.document().to_markdown())?,
            Format::Html => terminal::print(&report.to_html(&about))?,
            Format::Csv => {
                let mut text = Vec::new();
                loopyard_report::write_figures(&report, &mut text)?;
                terminal::print(&String::from_utf8_lossy(&text))?;
            }
            format => Form { json: self.form.json || format == Format::Json }.print(&report, || {
                if self.full || self.detect.is_some() {
                    report.document()
                } else {
                    summary(&report, "Add --full")
                }
            })?,
        }
        Ok(Exit::Done)
    }
}

/// The short report, which ends by saying what gives the rest.
pub(crate) fn summary(report: &loopyard_report::Report, how: &str) -> Document {
    let mut document = report.summary();
    document.paragraph(format!("{how} for the differences, costs and failures."));
    document
}

async fn provenance_of(client: &Client, sweeps: &[String]) -> anyhow::Result<Document> {
    let mut document = Document::default();
    for sweep in sweeps {
        document.append(loopyard_report::provenance(&client.sweep(sweep).await?, &client.plan(sweep).await?));
    }
    Ok(document)
}

async fn report_unfinished(client: &Client, sweeps: &[String]) -> anyhow::Result<()> {
    for sweep in sweeps {
        let status = client.sweep(sweep).await?;
        if !status.phase.is_over() {
            terminal::say(watch::standing(&status));
        }
    }
    Ok(())
}

fn points(text: &str) -> Result<f64, &'static str> {
    let points =
        text.trim_end_matches('%').parse::<f64>().ok().filter(|points| (0.1..=100.0).contains(points));
    points.map(|points| points / 100.0).ok_or("write percentage points from 0.1 to 100, such as 5")
}

pub(crate) async fn of_sweep(
    client: &Client,
    sweep: &SweepStatus,
) -> anyhow::Result<loopyard_report::Report> {
    let query = Query { sweeps: vec![sweep.id.to_string()], ..Query::default() };
    Ok(client.aggregate(query, Extras::default()).await?)
}
