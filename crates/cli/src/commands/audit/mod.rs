//! `loopyard audit`. An audit is a sweep of one trial, so it is priced, capped, stored and resumed like any other.

mod answering;
mod flags;
mod folder;
mod outline;
mod stored;
mod subject;

use std::path::Path;

use loopyard_audit::{Answer, Answered};
use loopyard_core::{Arm, Findings, InputError, Method, Money, TrialId, text};
use serde::Serialize;

use self::{folder::Folder, outline::Outline, subject::Subject};
use crate::{
    args::Place,
    commands::audit::{flags::Format, subject::Stored},
    exit::Exit,
    terminal::{self, Form, say},
};

pub(crate) use self::flags::Audit;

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
        let path = Path::new(&self.subject);
        let mut folder = path.is_dir().then(|| Folder::read(path, &self, place)).transpose()?;
        self.answering.check(folder.is_some())?;

        let found = match &folder {
            Some(folder) if self.answering.has_file() => Ok(stored::latest_of(folder, place).await?),
            Some(folder) => self.obtain(Subject::of_folder(folder, &self, place).await?, place).await?,
            None => self.obtain(Subject::of_trial(self.trial()?, &self, place).await?, place).await?,
        };
        let stored = match found {
            Ok(stored) => stored,
            Err(exit) => return Ok(exit),
        };

        if let Some(folder) = &mut folder {
            self.answering.take_file(folder, &stored.findings).await?;
        }
        self.print(folder.as_ref(), &stored)?;
        if let Some(folder) = &mut folder {
            self.answering
                .ask(folder, &stored.findings, self.format == Format::Text && !self.is_json())
                .await?;
        }

        let Findings { invalid, cut_short, .. } = &stored.findings;
        if invalid.is_none() && cut_short.is_none() {
            return Ok(Exit::Done);
        }
        say("This audit is not whole. --new tries again, perhaps with another --model.");
        Ok(Exit::Incomplete)
    }

    fn trial(&self) -> Result<TrialId, InputError> {
        let path = Path::new(&self.subject);
        let flaw = if path.exists() { "this is a file" } else { "there is no such folder" };
        self.subject
            .parse()
            .map_err(|_| InputError::of(path, flaw).help("Name the project's folder, or a trial's id."))
    }

    fn is_json(&self) -> bool {
        self.form.json || self.format == Format::Json
    }

    /// The audit of a subject: one that is stored, or else a new one. Without one, the exit status.
    async fn obtain(&self, subject: Subject, place: &Place) -> anyhow::Result<Result<Stored, Exit>> {
        subject.refuse_if_empty(self)?;
        let outline = Outline::of(&subject)?;
        if self.dry_run {
            Form { json: self.is_json() }.print(&outline, || outline.document())?;
            return Ok(Err(Exit::Done));
        }

        let is_as_asked = |Stored { findings, .. }: &&Stored| {
            self.model.is_none()
                && findings.method == self.method
                && findings.invalid.is_none()
                && findings.cut_short.is_none()
        };
        if let Some(own) = subject.own_audit.as_ref().filter(is_as_asked).filter(|_| !self.new) {
            say("Its sweep audited it, so nothing is spent. --new audits again.");
            return Ok(Ok(own.clone()));
        }
        if !self.new
            && let Some(stored) = stored::same_as(&subject, place).await?
        {
            return Ok(Ok(stored));
        }

        if !outline.announce(self.yes || self.budget_usd.is_some())? {
            say("Nothing was spent. --budget-usd caps the spending, and --since narrows the audit.");
            return Ok(Err(Exit::Incomplete));
        }
        stored::run(&subject, place).await
    }

    fn print(&self, folder: Option<&Folder>, Stored { row, findings }: &Stored) -> anyhow::Result<()> {
        let none = Answered::default();
        let answered = folder.map_or(&none, |folder| &folder.answered);
        let mut open = findings.clone();
        open.decisions.retain(|card| answered.to(card).is_none());

        let answers = &answered.answers;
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
            let mut document =
                loopyard_report::cards(&open, &folder.map_or(self.subject.clone(), Folder::name));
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
            Format::Sarif => Form { json: true }.print(
                &loopyard_report::sarif(&open, &folder.map(Folder::prefix).unwrap_or_default()),
                document,
            )?,
            Format::Text | Format::Json => Form { json: self.is_json() }.print(&printed, document)?,
        }

        if findings.method != Method::Static && !findings.files.is_empty() {
            let (cost, trial) = (
                cost.map_or("is unknown".into(), |cost| format!("was {cost}")),
                printed.trial.unwrap_or_default(),
            );
            say(format!("\nThe cost at list price {cost}. `loopyard show {trial}` has every request."));
        }
        Ok(())
    }
}
