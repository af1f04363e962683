//! A trial's rounds, test runs, findings, conversations and diff, from its records.

use std::collections::HashSet;

use loopyard_core::{Conversation, Digest, Evidence, Record, Round, Row, text};
use loopyard_store::{BlobError, Diff, regrade_rounds, trees_around};
use tonic::Status;

use super::{Services, blobs::blob_failure, queries::off_the_runtime};
use crate::state::Sweep;

impl Services {
    /// A trial as it stands, or as it stood at the end of a round. It lacks the diff and the conversations.
    pub(super) async fn evidence(
        &self,
        trial: &str,
        round: Option<u32>,
        with_test_runs: bool,
    ) -> Result<Evidence, Status> {
        let (row, mut latest) = self.row_and_record(trial).await?;
        if row.trial.as_deref() != Some(trial) && latest.is_none() && row.has_ended() {
            return Err(Status::not_found(format!(
                "the trial {trial} was imported, and has only its row. `loopyard export` writes that"
            )));
        }
        let is_pruned = latest.is_none() && row.verdict.is_some();
        let mut rounds = self.rounds_from_the_start(trial, &row).await?;

        if let Some(number) = round {
            if is_pruned {
                let message = format!("the trial {trial} has only its figures left, and no round's work");
                return Err(Status::not_found(message));
            }
            if !(1..=rounds.len()).contains(&(number as usize)) {
                let count = text::count(rounds.len(), "round");
                return Err(Status::not_found(format!("the trial has {count}, numbered from 1")));
            }
            rounds.truncate(number as usize);
            latest = rounds.last().map(|round| round.record);
        }

        let mut evidence = Evidence { row, round_results: rounds, is_pruned, ..Evidence::default() };
        if let Some(record) = latest {
            self.blobs.add_evidence(&mut evidence, record, with_test_runs).await.map_err(unreadable)?;
        }
        Ok(evidence)
    }

    /// A trial's row, and the blob of its latest record.
    pub(super) async fn row_and_record(&self, trial: &str) -> Result<(Row, Option<Digest>), Status> {
        let (results, index) = self.results_of(trial).await?;
        Ok((results.state.row(index), results.state.history(index).and_then(|history| history.record)))
    }

    /// A trial's own rounds, with their latest grades.
    pub(super) async fn rounds(&self, trial: &str) -> Result<Vec<Round>, Status> {
        let (results, index) = self.results_of(trial).await?;
        let mut rounds: Vec<_> = results.state.rounds(index).collect();
        let latest = results.state.history(index).and_then(|history| history.record);
        drop(results);

        // A round was reported once, as it ended. The latest record has what it was graded later, or again.
        if let Some(latest) = latest.filter(|latest| rounds.iter().any(|round| round.record != *latest)) {
            let record = self.blobs.get_record(latest).await.map_err(unreadable)?;
            regrade_rounds(&self.blobs, &mut rounds, &record).await.map_err(unreadable)?;
        }
        Ok(rounds)
    }

    /// A trial's rounds, after those of the trials that it was forked from.
    async fn rounds_from_the_start(&self, trial: &str, row: &Row) -> Result<Vec<Round>, Status> {
        let mut rounds = self.rounds(trial).await?;
        let mut origin = row.forked_from.clone().zip(row.forked_at_round);

        // An imported row may name any trial as its origin, even itself.
        let mut seen = HashSet::new();
        while let Some((parent, fork)) = origin.filter(|(parent, _)| seen.insert(parent.clone())) {
            rounds.splice(..0, self.rounds(&parent).await?.into_iter().filter(|round| round.number < fork));
            let (row, _) = self.row_and_record(&parent).await?;
            origin = row.forked_from.zip(row.forked_at_round);
        }
        Ok(rounds)
    }

    pub(super) async fn transcript(
        &self,
        trial: &str,
        round: Option<u32>,
    ) -> Result<Vec<Conversation>, Status> {
        let Some(record) = self.record(trial, round).await? else { return Ok(Vec::new()) };
        Ok(self.blobs.get_transcript(&record).await.map_err(unreadable)?.0)
    }

    pub(super) async fn diff(&self, trial: &str, round: Option<u32>) -> Result<String, Status> {
        let Some(record) = self.record(trial, round).await? else { return Ok(String::new()) };
        let earlier = match round {
            Some(round @ 2..) => self.record(trial, Some(round - 1)).await?,
            _ => None,
        };
        let [before, after] =
            trees_around(&self.blobs, &record, round, earlier.as_ref()).await.map_err(unreadable)?;
        let diff = Diff::load(&self.blobs, &before, &after).await.map_err(unreadable)?;
        off_the_runtime(move || diff.unified()).await
    }

    /// A trial's latest record if it has one, or the one at the end of a round, which for a fork may be its parent's.
    async fn record(&self, trial: &str, round: Option<u32>) -> Result<Option<Record>, Status> {
        let mut owner = trial.to_owned();
        let stored = loop {
            let (results, index) = self.results_of(&owner).await?;
            if results.state.sweep.is_pruned {
                return Err(Status::not_found(format!(
                    "the trial {owner} has only its figures left. {}",
                    Sweep::PRUNED
                )));
            }
            let history = results.state.history(index);
            let Some(number) = round else { break history.and_then(|history| history.record) };
            if let Some(round) = results.state.rounds(index).find(|it| it.number == number) {
                break Some(round.record);
            }

            let row = results.state.row(index);
            let is_inherited = !results.state.sweep.plan.is_imported()
                && row.forked_at_round.is_some_and(|fork| number < fork);
            let parent = row.forked_from.filter(|_| is_inherited);
            owner = parent
                .ok_or_else(|| Status::not_found(format!("the trial {trial} has no round {number}")))?;
        };

        match stored {
            Some(stored) => Ok(Some(self.blobs.get_record(stored).await.map_err(unreadable)?)),
            None => Ok(None),
        }
    }
}

/// The journal names these blobs, so one that cannot be read is lost data, and not a bad request.
pub(super) fn unreadable(error: BlobError) -> Status {
    let help = match &error {
        BlobError::Missing(_) => "Blobs are in the home that ran the sweep. Give its --home, or --server.",
        BlobError::Damaged(..) => {
            "Restore that file from a copy of the blobs. `report` and `export` need none."
        }
        BlobError::Unfit(_) | BlobError::Unavailable(_) => return blob_failure(error),
    };
    Status::data_loss(format!("{error}\n  help: {help}"))
}
