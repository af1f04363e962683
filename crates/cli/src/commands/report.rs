//! `loopyard report`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use loopyard_api::{Client, TrialFilter};
use loopyard_core::{Policy, Refusal, Row, Source, SweepStatus};
use loopyard_report::Rules;

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form, say},
};

const FILE_ENDINGS: [&str; 4] = ["csv", "tsv", "jsonl", "json"];

/// The file that pairs LoopArena's cases, and where it is in a checkout.
const CASE_INDEX: &str = "CASE_INDEX.json";
const CASE_INDEX_FOLDER: &str = "benchmarks/type2";

#[derive(Args)]
pub(crate) struct Report {
    /// A sweep, a results file of JSON Lines or CSV, or LoopArena's outcomes.jsonl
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
    /// LoopArena's CASE_INDEX.json, to pair an outcome file's slices [default: the one in its checkout]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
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
        let is_file = (path.exists() && !path.is_dir())
            || FILE_ENDINGS.iter().any(|ending| path.extension() == Some(ending.as_ref()));

        let (sweep, name, rows) = if is_file {
            (self.subject.clone(), None, self.read(path)?)
        } else {
            let Connection { client, .. } = &Connection::to_read(place).await?;
            let SweepStatus { id, name, .. } = client.sweep(&self.subject).await?;
            (id.to_string(), Some(name), client.trials(&id.to_string(), TrialFilter::default()).await?)
        };
        if self.policy.is_some() && rows.iter().all(|row| row.policy_verdicts.is_empty()) {
            let refusal = Refusal::new("--policy: no result here has tests with categories");
            return Err(refusal.help("Tasks that are imported from SCBench have them.").into());
        }
        let rules = Rules { policy: self.policy, as_released: self.as_released };
        let report = loopyard_report::Report::under(rules, sweep, name, rows);

        match self.format {
            Format::Md => terminal::print(&report.document().to_markdown())?,
            format => Form { json: self.form.json || format == Format::Json }
                .print(&report, || report.document())?,
        }
        Ok(Exit::Done)
    }

    fn read(&self, path: &Path) -> Result<Vec<Row>, Refusal> {
        let source = Source::new(path, fs::read(path))?;
        let mut rows = loopyard_report::read_rows(&source)?;
        loopyard_report::look_alikes(&rows).iter().for_each(|warning| tracing::warn!("{warning}"));

        let is_looparenas = loopyard_report::is_looparenas(&source);
        match self.cases.clone().or_else(|| case_index_near(path).filter(|_| is_looparenas)) {
            Some(index) => loopyard_report::pair_cases(&mut rows, &Source::new(&index, fs::read(&index))?)?,
            None if is_looparenas => {
                say(format!("No slice is paired with its full task. Give --cases the {CASE_INDEX}."))
            }
            None => {}
        }
        Ok(rows)
    }
}

fn case_index_near(outcomes: &Path) -> Option<PathBuf> {
    let outcomes = outcomes.canonicalize().ok()?;
    let in_checkout = outcomes.ancestors().map(|folder| folder.join(CASE_INDEX_FOLDER).join(CASE_INDEX));
    [outcomes.with_file_name(CASE_INDEX)].into_iter().chain(in_checkout).find(|path| path.is_file())
}

pub(crate) async fn of_sweep(
    client: &Client,
    sweep: &SweepStatus,
) -> anyhow::Result<loopyard_report::Report> {
    let id = sweep.id.to_string();
    let rows = client.trials(&id, TrialFilter::default()).await?;
    Ok(loopyard_report::Report::new(id, Some(sweep.name.clone()), &rows))
}
