//! `loopyard report`.

use std::path::PathBuf;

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
    output::write_file,
    terminal::{self, Form},
};

#[derive(Args)]
#[command(after_help = "To save the report as one HTML file:  loopyard report SWEEP --out report.html")]
pub(crate) struct Report {
    /// Sweeps, results files of JSON Lines or CSV, LoopArena's outcomes.jsonl, SWE-bench's reports, or folders of Harbor's or SWE-CI's results
    #[arg(required = true, value_name = "SWEEP|FILE")]
    subjects: Vec<String>,
    /// Print every table: differences, costs, failures and tasks. The formats md, json, csv and html always have them
    #[arg(long)]
    full: bool,
    /// Print only the leaderboard
    #[arg(long, conflicts_with_all = ["full", "json", "detect"])]
    compact: bool,
    /// How to print it: md suits a pull request, csv a spreadsheet, latex a paper, and html is one file with its charts [default: table]
    #[arg(long, value_enum, conflicts_with = "json")]
    format: Option<Format>,
    /// Write it to this file. Without --format, the file's ending chooses one
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Estimate how many more tasks are needed to detect a difference of this many percentage points [default: 5]
    #[arg(long, value_name = "POINTS", value_parser = points)]
    detect: Option<f64>,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Md,
    Json,
    Csv,
    Html,
    #[value(alias = "tex")]
    Latex,
}

impl Report {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let query = self.selection.query(&self.subjects);
        let format = self.format()?;
        let extras = Extras { detect: self.detect, grid: format == Format::Html };
        let mut about = Document::default();
        let report = match self.selection.answerer(std::slice::from_ref(&query), place).await? {
            Answerer::Coordinator(connection) => {
                let report: loopyard_report::Report = connection.client.aggregate(query, extras).await?;
                if !report.is_complete() {
                    report_unfinished(&connection.client, &self.subjects).await?;
                }
                if format == Format::Html {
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

        match (&self.out, format) {
            (Some(out), _) => write_file(out, &self.render(&report, &about, format)?)
                .map(|()| terminal::say(format!("Wrote {}", out.display())))?,
            (None, Format::Table | Format::Json) => {
                Form { json: format == Format::Json }.print(&report, || self.document(&report, format))?
            }
            (None, _) => terminal::print(&self.render(&report, &about, format)?)?,
        }
        Ok(Exit::Done)
    }

    fn format(&self) -> Result<Format, InputError> {
        let of_file =
            self.out.as_ref().and_then(|out| Format::from_str(out.extension()?.to_str()?, true).ok());
        match self.format.or(self.form.json.then_some(Format::Json)).or(of_file).unwrap_or(Format::Table) {
            Format::Json | Format::Html if self.compact => {
                Err(InputError::new("--compact is for the formats table, md, csv and latex"))
            }
            format => Ok(format),
        }
    }

    fn document(&self, report: &loopyard_report::Report, format: Format) -> Document {
        match format {
            _ if self.compact || format == Format::Latex => report.leaderboard(),
            Format::Table if !self.full && self.detect.is_none() => summary(report, "Add --full"),
            _ => report.document(),
        }
    }

    fn render(
        &self,
        report: &loopyard_report::Report,
        about: &Document,
        format: Format,
    ) -> anyhow::Result<String> {
        Ok(match format {
            Format::Table => self.document(report, format).to_text(None),
            Format::Md => self.document(report, format).to_markdown(),
            Format::Latex => self.document(report, format).to_latex(),
            Format::Json => serde_json::to_string_pretty(report)? + "\n",
            Format::Html => report.to_html(about),
            Format::Csv => {
                let mut text = Vec::new();
                loopyard_report::write_figures(report, self.compact, &mut text)?;
                String::from_utf8(text)?
            }
        })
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
