//! `loopyard show`.

mod layout;

use std::collections::BTreeMap;

use clap::Args;
use loopyard_api::Client;
use loopyard_core::{
    Conversation, Ending, Findings, Grade, Message, Record, Refusal, Regression, Round, Row, TestRun, text,
};
use loopyard_store::Blobs;
use serde::Serialize;

use crate::{
    args::Place,
    connection::Connection,
    exit::Exit,
    terminal::{self, Form},
};

#[derive(Args)]
pub(crate) struct Show {
    /// A trial's id, as `loopyard trials` lists it
    trial: String,
    #[command(flatten)]
    only: Parts,
    /// Print only the body of the request behind the turn with this number
    #[arg(long, value_name = "N", conflicts_with = "Parts")]
    request: Option<usize>,
    /// Show the trial as it stood at the end of this round, and only that round's diff
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    #[command(flatten)]
    form: Form,
}

/// With none of these, all are shown, and long texts are shortened.
#[derive(Args, Clone, Copy, Default, PartialEq)]
struct Parts {
    /// Only the rounds
    #[arg(long)]
    rounds: bool,
    /// Only the tests, with their whole log
    #[arg(long)]
    tests: bool,
    /// Only the regressions of a trial that evolves, each with the round that caused it
    #[arg(long)]
    regressions: bool,
    /// Only what its audit found
    #[arg(long)]
    audit: bool,
    /// Only the diff
    #[arg(long)]
    diff: bool,
    /// Only the transcript, in full
    #[arg(long)]
    transcript: bool,
}

/// All that is known of a trial.
#[derive(Serialize)]
struct Evidence {
    #[serde(flatten)]
    row: Row,
    /// `rounds` is the row's own count of them.
    round_results: Vec<Round>,
    stages: Vec<GradedStage>,
    /// `regressions` is the row's own count of them.
    regressed_tests: Vec<Regression>,
    audit: Option<Findings>,
    /// A judge's mark for each finding, by its id.
    marks: BTreeMap<String, String>,
    diff: String,
    transcript: Vec<Conversation>,
    /// For each conversation, how many of its first messages a fork began with.
    #[serde(skip)]
    inherited: Vec<usize>,
}

#[derive(Serialize)]
struct GradedStage {
    stage: String,
    ending: Option<Ending>,
    grade: Grade,
    run: TestRun,
}

impl Show {
    pub(crate) async fn run(self, place: &Place) -> anyhow::Result<Exit> {
        let evidence = self.gather(&Connection::to_read(place).await?).await?;
        if self.only.diff && evidence.diff.is_empty() {
            terminal::say("Nothing was changed, or a reviewer rejected it.");
        }
        if self.only.audit && evidence.audit.is_none() {
            terminal::say(format!("It has no audit. `loopyard audit {}` makes one.", self.trial));
        }
        match self.request {
            Some(number) => terminal::print(&format!("{}\n", request(&evidence, number)?))?,
            None => self.form.print(&evidence, || layout::document(&evidence, self.only))?,
        }
        Ok(Exit::Done)
    }

    async fn gather(&self, Connection { client, blobs, .. }: &Connection) -> anyhow::Result<Evidence> {
        let (row, mut latest) = client.trial(&self.trial).await?;
        if row.trial.as_ref() != Some(&self.trial) && latest.is_none() && row.has_ended() {
            let refusal =
                Refusal::new(format!("the trial {} was imported, and has only its row", self.trial));
            return Err(refusal.help("`loopyard export` writes that.").into());
        }
        let mut rounds = rounds_from_the_start(client, &self.trial, &row).await?;
        let mut earlier = None;
        if let Some(number) = self.round {
            if !(1..=rounds.len()).contains(&(number as usize)) {
                return Err(Refusal::new(format!(
                    "the trial has {}, numbered from 1",
                    text::count(rounds.len(), "round")
                ))
                .into());
            }
            rounds.truncate(number as usize);
            let mut records = rounds.iter().rev().map(|round| round.record);
            (latest, earlier) = (records.next(), records.next());
        }

        let mut evidence = Evidence {
            row,
            round_results: rounds,
            stages: Vec::new(),
            regressed_tests: Vec::new(),
            audit: None,
            marks: BTreeMap::new(),
            diff: String::new(),
            transcript: Vec::new(),
            inherited: Vec::new(),
        };
        let Some(latest) = latest else { return Ok(evidence) };
        let record = blobs.get_record(latest).await?;

        let evolved = record.stages.first().filter(|stage| stage.target.is_some());
        let (before, after): (Vec<_>, Vec<_>) =
            match (evolved.and_then(|stage| stage.history.last()), earlier) {
                // Its later layers may undo the edit.
                (Some(round), _) if self.round.is_some() => (
                    record.layers().take(1 + round.from).collect(),
                    record.layers().take(1 + round.layers).collect(),
                ),
                (_, Some(earlier)) => {
                    (blobs.get_record(earlier).await?.layers().collect(), record.layers().collect())
                }
                (_, None) => (vec![record.start], record.layers().collect()),
            };
        evidence.diff =
            loopyard_tasks::unified_diff(&blobs.get_tree(before).await?, &blobs.get_tree(after).await?);
        if let Some(stage) = evolved {
            evidence.regressed_tests = loopyard_tasks::evolution::regressions(blobs, stage).await?;
            let shifts = loopyard_tasks::evolution::shifts(blobs, stage).await?;
            evidence
                .round_results
                .iter_mut()
                .zip(shifts)
                .for_each(|(round, shift)| round.shift = Some(shift));
        }
        evidence.audit = blobs.get_findings(&record).await?;
        evidence.marks =
            record.audit.clone().and_then(|audit| audit.marking).map(|it| it.marks).unwrap_or_default();
        evidence.transcript = blobs.get_transcript(&record).await?.0;
        bring_up_to_date(&mut evidence.round_results, &record);
        evidence.inherited = record.conversations.iter().map(|stored| stored.inherited).collect();
        evidence.stages = graded_stages(blobs, record).await?;
        Ok(evidence)
    }
}

/// A trial's rounds, after those of the trials that it was forked from.
async fn rounds_from_the_start(client: &Client, trial: &str, row: &Row) -> anyhow::Result<Vec<Round>> {
    let mut rounds = client.rounds(trial).await?;
    let mut origin = row.forked_from.clone().zip(row.forked_at_round);
    while let Some((parent, fork)) = origin {
        rounds.splice(..0, client.rounds(&parent).await?.into_iter().filter(|round| round.number < fork));
        let (row, _) = client.trial(&parent).await?;
        origin = row.forked_from.zip(row.forked_at_round);
    }
    Ok(rounds)
}

/// A round was told once, as it ended. The record has what it was graded later, or again.
fn bring_up_to_date(rounds: &mut [Round], record: &Record) {
    let mut grades = Vec::new();
    for stage in &record.stages {
        grades.extend(stage.history.iter().map(|round| round.grade.as_ref()));
        if let Some(last) = grades.last_mut().filter(|_| stage.grade.is_some() && stage.target.is_none()) {
            *last = stage.grade.as_ref();
        }
    }
    if grades.len() == rounds.len() {
        for (round, grade) in rounds.iter_mut().zip(grades) {
            (round.tests_passed, round.tests_required) = grade.map(|it| (it.passed, it.required)).unzip();
        }
    }
}

async fn graded_stages(blobs: &Blobs, record: Record) -> anyhow::Result<Vec<GradedStage>> {
    let mut stages = Vec::new();
    for stage in record.stages {
        // A stage that is under way has a grade only if its rounds do.
        if let Some(grade) = stage.grade.or_else(|| stage.history.last()?.grade.clone()) {
            stages.push(GradedStage {
                stage: stage.name,
                ending: stage.ending,
                run: blobs.get_json(grade.run).await?,
                grade,
            });
        }
    }
    Ok(stages)
}

/// The body that was sent for a turn. History only grows, so it can be written again to the byte.
fn request(evidence: &Evidence, number: usize) -> Result<String, Refusal> {
    let turns = evidence.transcript.iter().zip(&evidence.inherited).flat_map(|(conversation, inherited)| {
        let replies = conversation
            .messages
            .iter()
            .enumerate()
            .filter(|(_, message)| matches!(message, Message::Assistant(_)));
        replies.map(move |(place, _)| (conversation, place, place < *inherited))
    });
    let turns: Vec<_> = turns.collect();

    let found = number.checked_sub(1).and_then(|index| turns.get(index));
    let (conversation, place, is_inherited) = found.ok_or_else(|| {
        Refusal::new(format!("the trial has {}, numbered from 1", text::count(turns.len(), "turn")))
    })?;
    if let Some(parent) = evidence.row.forked_from.as_ref().filter(|_| *is_inherited) {
        let refusal = Refusal::new(format!("this fork began with turn {number}, and sent no request for it"));
        return Err(refusal.help(format!("`loopyard show {parent}` has the turns that it was forked from.")));
    }
    Ok(String::from_utf8_lossy(&loopyard_models::request_body(
        &conversation.heading,
        &conversation.messages[..*place],
    ))
    .into_owned())
}
