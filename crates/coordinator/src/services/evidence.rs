//! A trial's conversations and its diff, from its records.

use loopyard_core::{Conversation, Record};
use loopyard_evidence::trees;
use loopyard_store::Diff;
use tonic::Status;

use super::{Services, blobs::blob_failure, queries::off_the_runtime};
use crate::state::Sweep;

impl Services {
    pub(super) async fn transcript(
        &self,
        trial: &str,
        round: Option<u32>,
    ) -> Result<Vec<Conversation>, Status> {
        let Some(record) = self.record(trial, round).await? else { return Ok(Vec::new()) };
        Ok(self.blobs.get_transcript(&record).await.map_err(blob_failure)?.0)
    }

    pub(super) async fn diff(&self, trial: &str, round: Option<u32>) -> Result<String, Status> {
        let Some(record) = self.record(trial, round).await? else { return Ok(String::new()) };
        let earlier = match round {
            Some(round @ 2..) => self.record(trial, Some(round - 1)).await?,
            _ => None,
        };
        let [before, after] =
            trees(&self.blobs, &record, round, earlier.as_ref()).await.map_err(blob_failure)?;
        let diff = Diff::load(&self.blobs, &before, &after).await.map_err(blob_failure)?;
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
            Some(stored) => Ok(Some(self.blobs.get_record(stored).await.map_err(blob_failure)?)),
            None => Ok(None),
        }
    }
}
