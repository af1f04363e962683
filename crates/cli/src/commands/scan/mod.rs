//! `loopyard scan`.

mod asking;
mod rules;
mod scanned;

use clap::Args;
use loopyard_api::TrialFilter;
use loopyard_core::{Catalog, Row, Suspicion, text};
use loopyard_report::{Document, Grid};
use serde::Serialize;

use self::scanned::{Scanned, id_of};
use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    recording::{FollowUpFlags, Recording},
    terminal::Form,
};

const AFTER_HELP: &str = "\
The rules already run on every trial as it ends. With no --model, this runs today's rules again on a stored sweep.
A finding is a flag, and changes no score. `loopyard rule` does.";

/// How many trials' findings one request stores.
const TRIALS_A_REQUEST: usize = 100;

const EVIDENCE_BYTES: usize = 100;

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Scan {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// Have this model read each transcript. It is not told which arm wrote it
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// Ask this yes-or-no question of each transcript, in place of the built-in rubric on cheating
    #[arg(long, value_name = "QUESTION", requires = "model")]
    ask: Option<String>,
    /// Only this arm's trials
    #[arg(long, value_name = "NAME")]
    arm: Option<String>,
    /// Only the trials that succeeded
    #[arg(long)]
    successes: bool,
    /// Print the findings, and do not store them as flags
    #[arg(long)]
    no_store: bool,
    #[command(flatten)]
    follow_up: FollowUpFlags,
    #[command(flatten)]
    form: Form,
}

#[derive(Serialize)]
struct Finding<'a> {
    trial: &'a str,
    arm: &'a str,
    task: &'a str,
    success: Option<bool>,
    #[serde(flatten)]
    suspicion: &'a Suspicion,
}

impl Scan {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let recording = match self.model {
            Some(_) => Recording::open(place, &self.sweep, &self.follow_up).await?,
            None => Recording::open_to_read(place, &self.sweep).await?,
        };
        let (id, arms) = (recording.status.id.to_string(), recording.plan.arms.iter().map(|arm| &arm.name));
        super::trials::refuse_unknown("arm", self.arm.as_ref(), arms)?;
        let mut rows = recording
            .reader
            .client
            .trials(&id, TrialFilter { arm: self.arm.clone(), ..TrialFilter::default() })
            .await?;
        rows.retain(|row| {
            row.success.is_some_and(|success| success || !self.successes) && row.tests_required.is_some()
        });

        let scanned = match &self.model {
            Some(model) => {
                asking::ask(place, &recording, &rows, model, self.ask.as_deref(), self.follow_up.budget_usd)
                    .await?
            }
            None => rules::apply(&recording, &rows).await?,
        };
        if !self.no_store {
            store(place, &id, &rows, &scanned).await?;
        }

        let findings: Vec<_> = rows.iter().flat_map(|row| findings_of(row, &scanned)).collect();
        self.form.print(&findings, || document(&findings, scanned.found.len()))?;
        Ok(if scanned.is_incomplete { Exit::Incomplete } else { Exit::Done })
    }
}

/// Sends only what differs from what is stored, so that a scan which finds nothing new writes nothing.
async fn store(
    place: &Place,
    sweep: &str,
    rows: &[Row],
    Scanned { by, found, .. }: &Scanned,
) -> anyhow::Result<()> {
    let is_new =
        |row: &Row, found: &[Suspicion]| !row.suspicions.iter().filter(|it| it.scanned_by == *by).eq(found);
    let changed = rows.iter().filter_map(|row| {
        Some((id_of(row).to_owned(), found.get(id_of(row)).filter(|found| is_new(row, found))?.clone()))
    });
    let changed: Vec<_> = changed.collect();
    if changed.is_empty() {
        return Ok(());
    }

    let connection = Connection::to_steer(place, Catalog::default()).await?;
    let mut stored = Ok(());
    for some in changed.chunks(TRIALS_A_REQUEST) {
        if stored.is_ok() {
            stored = connection.client.store_scan(sweep, by.clone(), some.to_vec()).await;
        }
    }
    connection.close().await;
    Ok(stored?)
}

fn findings_of<'a>(row: &'a Row, scanned: &'a Scanned) -> impl Iterator<Item = Finding<'a>> {
    let found = scanned.found.get(id_of(row)).into_iter().flatten();
    found.map(|suspicion| Finding {
        trial: id_of(row),
        arm: &row.arm,
        task: &row.task,
        success: row.success,
        suspicion,
    })
}

fn document(findings: &[Finding<'_>], trials: usize) -> Document {
    let mut document = Document::default();
    let flagged = findings.chunk_by(|one, next| one.trial == next.trial).count();
    document.heading(format!("Scanned {}, and flagged {flagged}", text::count(trials, "trial")));
    if findings.is_empty() {
        return document;
    }

    let mut grid = Grid::new(["Trial", "Arm", "Task", "Success", "Flag", ">Turn", "Evidence"]);
    for Finding { trial, arm, task, success, suspicion } in findings {
        grid.row([
            (*trial).into(),
            (*arm).into(),
            (*task).into(),
            if *success == Some(true) { "yes" } else { "no" }.into(),
            suspicion.flag.clone(),
            suspicion.turn.map(|turn| turn.to_string()).unwrap_or_default(),
            text::shorten(&suspicion.evidence, EVIDENCE_BYTES),
        ]);
    }
    document.grid(grid).paragraph("A flag changes no score. Read a trial with `loopyard show TRIAL`, and settle it with `loopyard rule`.");
    document
}
