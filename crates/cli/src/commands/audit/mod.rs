//! `loopyard audit`. An audit is a sweep of one trial, so it is priced, capped, stored and resumed like any other.

mod answering;
mod outline;
mod subject;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use loopyard_api::Client;
use loopyard_audit::Answer;
use loopyard_core::{Arm, Findings, Method, Money, Phase, Row, SandboxKind, SweepStatus, TrialId, text};
use loopyard_store::Blobs;
use serde::Serialize;

use self::{answering::Answering, outline::Outline, subject::Subject};
use super::sweep_file::{Providers, dollars};
use crate::{
    args::Place,
    connection::Connection,
    drive,
    exit::Exit,
    terminal::{self, Form, say},
};

/// The label that tells the audits of two folders of one name apart.
const SUBJECT_LABEL: &str = "audit_of";

#[derive(Args)]
#[command(after_help = "\
The same code, plan and flags give the stored audit again, at no cost.
Nothing in DIR is changed but the regression tests that your answers write.")]
pub(crate) struct Audit {
    /// A folder of Python, JavaScript or TypeScript, or a finished trial, whose instruction is the plan
    #[arg(value_name = "DIR|TRIAL")]
    subject: String,
    /// What the code was written from, as Markdown or plain text
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Audit only what has changed since this git revision
    #[arg(long, value_name = "REVISION")]
    since: Option<String>,
    /// verified, review, self-report, blind, sighted, traced or static
    #[arg(long, default_value = "verified")]
    method: Method,
    /// The model that audits [default for a trial: its auditor, or else its agent]
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// In blind, sighted and traced: the model that reads scenarios against the plan [default: --model]
    #[arg(long, value_name = "PROVIDER/ID")]
    tracer: Option<String>,
    /// Only say what would be audited, and the likely cost. Calls no model
    #[arg(long)]
    dry_run: bool,
    /// Audit again, even if the same audit is stored
    #[arg(long)]
    new: bool,
    /// The most that it may be billed
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<Money>,
    /// Do not ask before spending more than a dollar
    #[arg(long, short)]
    yes: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    providers: Providers,
    #[command(flatten)]
    answering: Answering,
    #[command(flatten)]
    running: Running,
}

#[derive(Args)]
#[command(next_help_heading = "Running the scenarios")]
struct Running {
    /// auto, local, docker or kubernetes [default: auto, or a trial's own]
    #[arg(long, value_name = "KIND")]
    sandbox: Option<SandboxKind>,
    /// The image of a sandbox that is a container [default: Python's or Node's own]
    #[arg(long)]
    image: Option<String>,
    /// A command that installs what the code needs in /env [default: what the project declares]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Md,
    Json,
    Sarif,
}

/// An audit that has ended.
struct Stored {
    row: Row,
    findings: Findings,
}

/// What `--json` prints.
#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    findings: &'a Findings,
    answered: Vec<AnsweredCard<'a>>,
    trial: Option<&'a str>,
    cost_usd: Option<f64>,
}

#[derive(Serialize)]
struct AnsweredCard<'a> {
    test: &'a str,
    #[serde(flatten)]
    answer: &'a Answer,
}

impl Audit {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let mut subject = Subject::read(&self, place).await?;
        self.answering.check(&subject)?;
        let outline = Outline::of(&subject)?;
        if self.dry_run {
            Form { json: self.is_json() }.print(&outline, || outline.document())?;
            return Ok(Exit::Done);
        }

        let stored = match self.find_stored(place, &subject).await? {
            Some(stored) => stored,
            None => {
                outline.announce(self.yes || self.budget_usd.is_some())?;
                match run(place, &subject).await? {
                    Ok(stored) => stored,
                    Err(exit) => return Ok(exit),
                }
            }
        };

        self.answering.before_printing(&mut subject, &stored.findings).await?;
        self.print(&subject, &stored)?;
        self.answering
            .after_printing(&mut subject, &stored.findings, self.format == Format::Text && !self.is_json())
            .await?;

        let Findings { invalid, cut_short, .. } = &stored.findings;
        Ok(if invalid.is_some() || cut_short.is_some() { Exit::Incomplete } else { Exit::Done })
    }

    fn is_json(&self) -> bool {
        self.form.json || self.format == Format::Json
    }

    /// The latest audit of the same subject that need not be bought again.
    async fn find_stored(&self, place: &Place, subject: &Subject) -> anyhow::Result<Option<Stored>> {
        if self.new {
            return Ok(None);
        }
        let Connection { client, blobs, .. } = &Connection::to_read(place).await?;
        let is_whole =
            |stored: &Stored| stored.findings.invalid.is_none() && stored.findings.cut_short.is_none();

        let mut sweeps = client.list().await?;
        sweeps.retain(|it| it.graded > 0 && it.labels.get(SUBJECT_LABEL) == Some(&subject.identity));
        sweeps.sort_by_key(|sweep| std::cmp::Reverse(sweep.started_at));
        for sweep in sweeps {
            let earlier = client.plan(&sweep.id.to_string()).await?;
            let is_same = subject.is_as_in(&earlier);
            // A file's ids are those of the cards that were shown, whatever has changed since.
            if !is_same && !self.answering.has_file() {
                continue;
            }
            let Some(stored) = fetch(client, blobs, &sweep).await? else { continue };

            if is_whole(&stored) || self.answering.has_file() {
                let since = if is_same { "Nothing has changed since" } else { "Answering the cards of" };
                say(format!("{since} the audit {}, so nothing is spent. --new audits again.", sweep.id));
                return Ok(Some(stored));
            }
        }

        match subject.own_audit.clone() {
            Some((row, findings)) if self.model.is_none() && findings.method == self.method => {
                Ok(Some(Stored { row, findings })
                    .filter(is_whole)
                    .inspect(|_| say("Its sweep audited it, so nothing is spent. --new audits again.")))
            }
            _ => Ok(None),
        }
    }

    fn print(&self, subject: &Subject, Stored { row, findings }: &Stored) -> anyhow::Result<()> {
        let mut open = findings.clone();
        open.decisions.retain(|card| subject.answered.to(card).is_none());

        let answers = &subject.answered.answers;
        let cost = if row.loop_name.as_deref() == Some(Arm::AUDIT) {
            row.cost
        } else {
            row.measured_by.as_ref().and_then(|it| it.cost)
        };
        let printed = Printed {
            findings: &open,
            answered: answers.iter().map(|(test, answer)| AnsweredCard { test, answer }).collect(),
            trial: row.trial.as_deref(),
            cost_usd: cost.map(Money::usd),
        };

        let document = || {
            let mut document = loopyard_report::cards(&open, &self.subject);
            if !answers.is_empty() {
                document.paragraph(format!(
                    "Answered, and not asked again: {}.",
                    text::count(answers.len(), "decision")
                ));
            }
            document
        };
        match self.format {
            Format::Md => terminal::print(&document().to_markdown())?,
            Format::Sarif => {
                Form { json: true }.print(&loopyard_report::sarif(&open, &subject.prefix), document)?
            }
            Format::Text | Format::Json => Form { json: self.is_json() }.print(&printed, document)?,
        }

        if findings.method != Method::Static {
            let (cost, trial) = (
                cost.map_or("is unknown".into(), |cost| format!("was {cost}")),
                printed.trial.unwrap_or_default(),
            );
            say(format!("\nThe cost at list price {cost}. `loopyard show {trial}` has every request."));
        }
        Ok(())
    }
}

/// Runs the audit. If it has no findings, this says why, and gives the exit status.
async fn run(place: &Place, subject: &Subject) -> anyhow::Result<Result<Stored, Exit>> {
    let (driver, started) = subject.launch.clone().start(place).await?;
    let (blobs, is_embedded) = (driver.connection.blobs.clone(), driver.connection.leadership.is_some());

    let conclude = async |client: &Client, sweep: SweepStatus| {
        if let Some(stored) = fetch(client, &blobs, &sweep).await? {
            return Ok(Ok(stored));
        }
        let rows = client.trials(&sweep.id.to_string(), Default::default()).await?;
        match rows.into_iter().find_map(|row| row.stop_detail) {
            Some(reason) => say(format!("error: the audit could not be done: {reason}")),
            None if sweep.phase == Phase::Paused && sweep.budget.is_some() => {
                say(
                    "The budget cannot cover the next call. Run the same command with a higher --budget-usd to go on.",
                );
            }
            None => return Ok(Err(drive::explain_gap(&sweep, is_embedded))),
        }
        Ok(Err(Exit::Incomplete))
    };
    driver.see_through(started, conclude).await
}

/// The findings of a sweep's one trial, if it has any.
async fn fetch(client: &Client, blobs: &Blobs, sweep: &SweepStatus) -> anyhow::Result<Option<Stored>> {
    let (row, record) = client.trial(&TrialId { sweep: sweep.id, index: 0 }.to_string()).await?;
    let Some(record) = record.filter(|_| row.has_ended()) else { return Ok(None) };
    Ok(blobs.get_findings(&blobs.get_record(record).await?).await?.map(|findings| Stored { row, findings }))
}
