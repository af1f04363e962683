//! `loopyard review`.

use clap::Args;
use loopyard_core::{Catalog, Decision, InputError, Row, TrialId, text};
use loopyard_report::{Document, Grid};
use loopyard_swe_ci::PendingEdit;
use serde::Serialize;

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{Form, say},
};

/// How many digits of a record's name tell one edit from the next.
const SEEN_DIGITS: usize = 8;

#[derive(Args)]
pub(crate) struct Review {
    /// A sweep, to list its trials that are waiting for review, or a trial to review
    #[arg(value_name = "SWEEP|TRIAL")]
    subject: String,
    /// Accept the edit, and run the tests on it
    #[arg(long, conflicts_with_all = ["reject", "guidance"])]
    approve: bool,
    /// Undo the edit. Its round still counts. Any --guidance goes to the architect model in the next round
    #[arg(long)]
    reject: bool,
    /// Ask the programmer model to revise the edit with this guidance, and to submit it for review again
    #[arg(long, value_name = "TEXT")]
    guidance: Option<String>,
    /// Answer only if the edit has not changed since `review TRIAL` printed this mark
    #[arg(long, value_name = "MARK")]
    seen: Option<String>,
    #[command(flatten)]
    form: Form,
}

/// An edit that waits.
#[derive(Serialize)]
struct Edit {
    trial: String,
    arm: String,
    task: String,
    round: u32,
    seen: String,
    requirements: String,
    diff: String,
}

impl Review {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let decision = match (self.approve, self.reject, &self.guidance) {
            (true, ..) => Some(Decision::Approve),
            (_, true, _) => Some(Decision::Reject),
            (.., guidance) => guidance.as_ref().map(|_| Decision::Revise),
        };
        match (self.subject.parse::<TrialId>(), decision) {
            (Ok(trial), Some(decision)) => self.answer(place, trial, decision).await?,
            (Ok(trial), None) => self.show(&Connection::to_read(place).await?, trial).await?,
            (Err(_), None) => self.list(&Connection::to_read(place).await?).await?,
            (Err(_), Some(_)) => {
                let refusal = InputError::new(format!("`{}` is not a trial's id", self.subject));
                return Err(refusal.help("`loopyard review SWEEP` lists the trials that wait.").into());
            }
        }
        Ok(Exit::Done)
    }

    async fn list(&self, connection: &Connection) -> anyhow::Result<()> {
        let mut edits = Vec::new();
        for trial in connection.client.reviews(&self.subject).await? {
            edits.push(Edit::of(connection, trial).await?);
        }
        self.form.print(&edits, || {
            let mut grid = Grid::new(["Trial", "Arm", "Task", ">Round", ">Lines of diff"]);
            for Edit { trial, arm, task, round, diff, .. } in &edits {
                grid.row([
                    trial.clone(),
                    arm.clone(),
                    task.clone(),
                    round.to_string(),
                    diff.lines().count().to_string(),
                ]);
            }
            let mut document = Document::default();
            match edits.is_empty() {
                true => document.paragraph("No trial waits for a review."),
                false => document.grid(grid).paragraph("`loopyard review TRIAL` shows an edit."),
            };
            document
        })
    }

    async fn show(&self, connection: &Connection, id: TrialId) -> anyhow::Result<()> {
        let trial = id.to_string();
        if !connection.client.reviews(&id.sweep.to_string()).await?.contains(&trial) {
            let refusal = InputError::new(format!("the trial {trial} does not wait for a review"));
            return Err(refusal.help(format!("`loopyard review {}` lists those that do.", id.sweep)).into());
        }
        let edit = Edit::of(connection, trial).await?;
        self.form.print(&edit, || edit.document())
    }

    async fn answer(&self, place: &Place, trial: TrialId, decision: Decision) -> anyhow::Result<()> {
        let review = loopyard_core::Review { decision, guidance: self.guidance.clone().unwrap_or_default() };
        let connection = Connection::to_steer(place, Catalog::default()).await?;
        let is_idle = connection.leadership.is_some();
        let status = connection
            .client
            .review(&trial.to_string(), review, self.seen.as_deref().unwrap_or_default())
            .await;
        connection.close().await;

        let status = status?;
        if is_idle {
            say(format!("`loopyard resume {}` goes on.", status.id));
        }
        self.form.print(&status, || {
            let mut document = Document::default();
            let waiting = text::count(status.in_review, "trial");
            document.paragraph(format!("Sent `{decision}` to {trial}. Still waiting: {waiting}."));
            document
        })
    }
}

impl Edit {
    async fn of(Connection { client, blobs, .. }: &Connection, trial: String) -> anyhow::Result<Self> {
        let (Row { arm, task, .. }, latest) = client.trial(&trial).await?;
        let latest = latest.ok_or_else(|| anyhow::anyhow!("the trial {trial} has stored no work"))?;
        let PendingEdit { round, requirements, diff } = PendingEdit::load(blobs, latest).await?;

        let seen = latest.to_string().chars().take(SEEN_DIGITS).collect();
        Ok(Self { trial, arm, task, round, seen, requirements, diff })
    }

    fn document(&self) -> Document {
        let Self { trial, arm, task, round, seen, requirements, diff } = self;
        let indented: String = requirements.lines().map(|line| format!("  {line}\n")).collect();
        let answer = format!("  loopyard review {trial} --seen {seen}");

        let mut document = Document::default();
        document.heading(format!("Trial {trial}: {arm} on {task}, round {round}"));
        document.heading("The architect's requirements").verbatim(indented);
        document.heading("The programmer's edit").verbatim(diff);
        document.heading("Your answer");
        document.verbatim(format!(
            "{answer} --approve\n{answer} --reject\n{answer} --guidance 'WHAT TO CHANGE'\n"
        ));
        document
    }
}
