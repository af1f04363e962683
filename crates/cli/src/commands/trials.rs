//! `loopyard trials`.

use std::collections::BTreeSet;

use clap::Args;
use futures::TryStreamExt;
use loopyard_api::TrialFilter;
use loopyard_core::{Cause, Filter, InputError, Row, Setting, Stop, Verdict, text};
use loopyard_report::{Document, Grid};

use crate::{args::Place, connection::Connection, exit::Exit, terminal::Form, values};

/// How much of a stop's detail the table shows, in bytes. `show` has all of it.
const DETAIL_BYTES: usize = 60;

#[derive(Args)]
pub(crate) struct Trials {
    /// An id, a unique prefix of one, or a name
    sweep: String,
    /// Only this arm's trials
    #[arg(long, value_name = "NAME")]
    arm: Option<String>,
    /// Only this task's trials
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only trials in this setting: choice, slice or full
    #[arg(long, value_parser = values::setting)]
    setting: Option<Setting>,
    /// Only trials with this verdict: passed or failed
    #[arg(long)]
    verdict: Option<Verdict>,
    /// Only trials that stopped for this reason: finished, limit, violation, context, error, cancelled, invalid or dropped
    #[arg(long)]
    stop: Option<Stop>,
    /// Only trials whose transcript contains this text, ignoring case
    #[arg(long, visible_alias = "text", value_name = "TEXT")]
    grep: Option<String>,
    /// Only trials that look like cheating: those with this flag, or with any
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    flag: Option<String>,
    /// Only trials that failed for this cause, such as 'broke the build'
    #[arg(long)]
    cause: Option<Cause>,
    /// Also list trials that have not started
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    form: Form,
}

impl Trials {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let Self { sweep, arm, task, setting, verdict, stop, grep, flag, cause, all, form } = self;
        let connection = Connection::to_read(place).await?;

        let plan = connection.client.plan(&sweep).await?;
        // A sweep that was imported has rows, and no plan of them.
        if !plan.is_imported() {
            refuse_unknown("arm", arm.as_ref(), plan.arms.iter().map(|arm| &arm.name))?;
            let questions = plan.questions.iter().map(|question| &question.id);
            refuse_unknown("task", task.as_ref(), plan.tasks.iter().map(|task| &task.id).chain(questions))?;
        }

        let mut rows =
            connection.client.trials(&sweep, TrialFilter { arm, task, setting, verdict, stop }).await?;
        rows.retain(|row| all || row.has_ended() || row.attempts > Some(0));

        let filter =
            Filter { flags: Vec::from_iter(flag), causes: Vec::from_iter(cause), ..Filter::default() };
        rows.retain(|row| filter.keeps(row));
        if let Some(text) = grep {
            let arms = BTreeSet::from_iter(rows.iter().map(|row| row.arm.clone()));
            let (pattern, filter) =
                (format!("(?i){}", regex::escape(&text)), Filter { arms: Vec::from_iter(arms), ..filter });
            let lines = connection.client.search(&sweep, &pattern, filter, 1).await?;
            let found: BTreeSet<_> = lines.map_ok(|line| line.trial).try_collect().await?;
            rows.retain(|row| row.trial.as_ref().is_some_and(|trial| found.contains(trial)));
        }
        form.print(&rows, || document(&rows))?;
        Ok(Exit::Done)
    }
}

pub(crate) fn refuse_unknown<'a>(
    kind: &str,
    wanted: Option<&String>,
    known: impl Iterator<Item = &'a String> + Clone,
) -> Result<(), InputError> {
    match wanted.filter(|wanted| !known.clone().any(|name| name == *wanted)) {
        Some(wanted) => {
            Err(InputError::new(format!("the sweep has no {kind} `{wanted}`"))
                .help(text::choices(wanted, known)))
        }
        None => Ok(()),
    }
}

fn document(rows: &[Row]) -> Document {
    let mut grid = Grid::new([
        "Trial", "Arm", "Task", "Setting", ">Repeat", "Verdict", ">Tests", ">Rounds", ">Turns", ">Cost",
        "Stop", "Causes", "Flags",
    ]);
    for row in rows {
        let of_models =
            |cell: String| if row.models.is_empty() || row.verdict.is_none() { String::new() } else { cell };
        grid.row([
            row.trial.clone().unwrap_or_default(),
            row.arm.clone(),
            row.task.clone(),
            row.setting.clone().unwrap_or_default(),
            row.repeat.unwrap_or_default().to_string(),
            row.verdict
                .or(row.success.map(Verdict::passed_if))
                .map_or("-".into(), |verdict| verdict.to_string()),
            row.tests_passed
                .zip(row.tests_required)
                .map(|(passed, all)| format!("{passed}/{all}"))
                .unwrap_or_default(),
            row.rounds.unwrap_or_default().to_string(),
            of_models(row.turns.unwrap_or_default().to_string()),
            of_models(row.cost.map_or("unknown".into(), |cost| cost.to_string())),
            stop(row, DETAIL_BYTES),
            causes(row),
            row.flags.join(", "),
        ]);
    }

    let mut document = Document::default();
    if rows.is_empty() {
        document.paragraph("No trial matches.");
    } else {
        document.grid(grid);
    }
    document
}

/// Why a trial ended, with so many bytes of the particulars.
pub(crate) fn stop(row: &Row, detail_bytes: usize) -> String {
    row.stop_in_words(detail_bytes).unwrap_or(if row.has_ended() { "" } else { "no result yet" }.into())
}

pub(crate) fn causes(row: &Row) -> String {
    Vec::from_iter(row.causes.iter().map(|cause| cause.as_str())).join(", ")
}
