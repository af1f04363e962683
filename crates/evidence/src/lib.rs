//! All that is known of one trial, gathered from a coordinator. `show` and the dashboard both lay it out.

pub mod atif;

use std::collections::{BTreeMap, HashSet};

use loopyard_api::Client;
use loopyard_core::{
    Conversation, Ending, Findings, Grade, InputError, Record, Regression, Round, Row, StoredTree, TestRun,
    text,
};
use loopyard_store::{BlobError, Blobs, regressions, shifts};
use serde::Serialize;
use tonic::Status;

/// Why a trial's evidence cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trial has no such thing.
    #[error(transparent)]
    Refused(#[from] InputError),
    /// The coordinator did not answer.
    #[error(transparent)]
    Call(#[from] Status),
    /// A blob cannot be read.
    #[error(transparent)]
    Blob(#[from] BlobError),
}

/// A trial, as it stands or as it stood at the end of a round.
#[derive(Debug, Default, Serialize)]
pub struct Evidence {
    /// Its latest result.
    #[serde(flatten)]
    pub row: Row,
    /// Its rounds. `rounds` is the row's own count of them.
    pub round_results: Vec<Round>,
    /// The stages that have been tested.
    pub stages: Vec<GradedStage>,
    /// The tests that broke. `regressions` is the row's own count of them.
    pub regressed_tests: Vec<Regression>,
    /// What its audit found.
    pub audit: Option<Findings>,
    /// A judge's mark for each finding, by its id.
    pub marks: BTreeMap<String, String>,
    /// What it changed, or what that round did.
    pub diff: String,
    /// Its conversations, once they have been [fetched](Self::fetch_transcript).
    pub transcript: Vec<Conversation>,
    /// The first of the files that were too large to be stored.
    pub left_out: Vec<String>,
    /// Whether its schedule has removed all but its figures.
    #[serde(skip)]
    pub is_pruned: bool,
    /// For each conversation, how many of its first messages a fork began with.
    #[serde(skip)]
    pub inherited: Vec<usize>,
}

/// One stage's latest test run.
#[derive(Debug, Serialize)]
pub struct GradedStage {
    /// Its name.
    pub stage: String,
    /// Why its work ended, if it has.
    pub ending: Option<Ending>,
    /// How it was judged.
    pub grade: Grade,
    /// The run.
    pub run: TestRun,
}

impl Evidence {
    /// Gathers all but the conversations, which can be very long.
    pub async fn gather(
        client: &Client,
        blobs: &Blobs,
        trial: &str,
        round: Option<u32>,
    ) -> Result<Self, Error> {
        let (row, mut latest) = client.trial(trial).await?;
        if row.trial.as_deref() != Some(trial) && latest.is_none() && row.has_ended() {
            let refusal = InputError::new(format!("the trial {trial} was imported, and has only its row"));
            return Err(refusal.help("`loopyard export` writes that.").into());
        }
        let mut rounds = rounds_from_the_start(client, trial, &row).await?;
        if latest.is_none() && row.verdict.is_some() {
            return match round {
                Some(_) => Err(InputError::new(format!(
                    "the trial {trial} has only its figures left, and no round's work"
                ))
                .into()),
                None => Ok(Self { row, round_results: rounds, is_pruned: true, ..Self::default() }),
            };
        }
        if let Some(number) = round.map(|number| number as usize) {
            if !(1..=rounds.len()).contains(&number) {
                return Err(InputError::new(format!(
                    "the trial has {}, numbered from 1",
                    text::count(rounds.len(), "round")
                ))
                .into());
            }
            rounds.truncate(number);
            latest = rounds.last().map(|round| round.record);
        }

        let mut evidence = Self { row, round_results: rounds, ..Self::default() };
        let Some(latest) = latest else { return Ok(evidence) };
        let record = blobs.get_record(latest).await?;

        evidence.diff = client.diff(trial, round).await?;
        if let Some(stage) = record.stages.first().filter(|stage| stage.target.is_some()) {
            evidence.regressed_tests = regressions(blobs, stage).await?;
        }
        evidence.left_out.clone_from(&record.left_out);
        evidence.audit = blobs.get_findings(&record).await?;
        evidence.marks =
            record.audit.clone().and_then(|audit| audit.marking).map(|it| it.marks).unwrap_or_default();
        evidence.inherited = record.conversations.iter().map(|stored| stored.inherited).collect();
        evidence.stages = graded_stages(blobs, record).await?;
        Ok(evidence)
    }

    /// Adds the conversations of the same trial and round.
    pub async fn fetch_transcript(
        &mut self,
        client: &Client,
        trial: &str,
        round: Option<u32>,
    ) -> Result<(), Error> {
        match client.transcript(trial, round).await {
            Err(_) if self.is_pruned => {}
            answer => self.transcript = answer?,
        }
        self.inherited.resize(self.transcript.len(), 0);
        Ok(())
    }
}

/// The workspace before and after a trial's work, or a round's, from the records at its end and at the end of the one before.
pub async fn trees(
    blobs: &Blobs,
    record: &Record,
    round: Option<u32>,
    earlier: Option<&Record>,
) -> Result<[StoredTree; 2], BlobError> {
    let layers = |count: usize| record.layers().take(count.saturating_add(1)).collect::<Vec<_>>();
    let evolved =
        record.stages.first().filter(|stage| stage.target.is_some()).and_then(|stage| stage.history.last());

    let (before, after) = match (round, evolved, earlier) {
        // Its later layers may undo the edit.
        (Some(_), Some(round), _) => (layers(round.from), layers(round.layers)),
        (Some(_), None, Some(earlier)) => (earlier.layers().collect(), layers(usize::MAX)),
        _ => (layers(0), layers(usize::MAX)),
    };
    Ok([blobs.open_tree(before).await?, blobs.open_tree(after).await?])
}

/// A trial's rounds, after those of the trials that it was forked from.
async fn rounds_from_the_start(client: &Client, trial: &str, row: &Row) -> Result<Vec<Round>, Status> {
    let mut rounds = client.rounds(trial).await?;
    let mut origin = row.forked_from.clone().zip(row.forked_at_round);
    // An imported row may name any trial as its origin, even itself.
    let mut seen = HashSet::new();
    while let Some((parent, fork)) = origin.filter(|(parent, _)| seen.insert(parent.clone())) {
        rounds.splice(..0, client.rounds(&parent).await?.into_iter().filter(|round| round.number < fork));
        let (row, _) = client.trial(&parent).await?;
        origin = row.forked_from.zip(row.forked_at_round);
    }
    Ok(rounds)
}

/// Gives rounds the counts of tests that a later record of their trial has for them.
pub async fn regrade_rounds(blobs: &Blobs, rounds: &mut [Round], record: &Record) -> Result<(), BlobError> {
    let mut grades = Vec::new();
    for stage in &record.stages {
        grades.extend(stage.history.iter().map(|round| round.grade.as_ref()));
        if let Some(last) = grades.last_mut().filter(|_| stage.grade.is_some() && stage.target.is_none()) {
            *last = stage.grade.as_ref();
        }
    }
    let shifts = match record.stages.first().filter(|stage| stage.target.is_some()) {
        Some(stage) => shifts(blobs, stage).await?,
        None => Vec::new(),
    };

    for round in rounds.iter_mut().filter(|_| grades.len() == record.rounds as usize) {
        let index = (round.number as usize).wrapping_sub(1);
        if let Some(grade) = grades.get(index) {
            (round.tests_passed, round.tests_required) = grade.map(|it| (it.passed, it.required)).unzip();
        }
        round.shift = shifts.get(index).cloned().or(round.shift.take());
    }
    Ok(())
}

async fn graded_stages(blobs: &Blobs, record: Record) -> Result<Vec<GradedStage>, BlobError> {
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
