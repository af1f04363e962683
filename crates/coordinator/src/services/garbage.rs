//! Finds the blobs that the journal names, and removes the others.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use loopyard_core::{Collected, Digest, SweepId, SweepSource};
use loopyard_store::{BlobError, Closure, Stream};
use tonic::Status;

use super::{Services, blobs::blob_failure};
use crate::{follower::Follower, state::Names, views::unreadable};

/// How many records are read at once.
const AT_ONCE: usize = 16;

impl Services {
    /// It goes on if its caller leaves. Broken off at the wrong moment, it could fail to put back a blob that was just used.
    pub(crate) async fn collect_whole(&self, grace: Duration, is_dry_run: bool) -> Result<Collected, Status> {
        let services = self.clone();
        let collected = tokio::spawn(async move { services.collect(grace, is_dry_run).await }).await;
        collected.map_err(|error| Status::internal(error.to_string()))?
    }

    async fn collect(&self, grace: Duration, is_dry_run: bool) -> Result<Collected, Status> {
        let before = Timestamp::now().checked_sub(grace).unwrap_or(Timestamp::MIN);
        let objects = self.objects()?;

        let noted = objects.noted_sweeps().await.map_err(blob_failure)?;
        let control = self.views.control().await?;
        let sweeps: Vec<_> = control.state.sweeps.iter().map(|sweep| sweep.id).collect();
        let uploaded =
            control.state.schedules().filter_map(|schedule_state| match &schedule_state.schedule.source {
                SweepSource::Uploaded { plan, .. } => Some(plan.blobs()),
                SweepSource::Git(_) => None,
            });
        let mut trees: HashSet<_> = uploaded.flatten().collect();
        let deleted = control.state.deleted.clone();
        drop(control);

        if let Some(stranger) = noted.iter().find(|id| !sweeps.contains(id) && !deleted.contains(id)) {
            return Err(Status::failed_precondition(format!(
                "these blobs also serve the sweep {stranger}, which is in another journal, so none was removed. \
                 Give the --redis or --server that has it. If that journal is gone, delete sweeps/{stranger} among the blobs"
            )));
        }
        if sweeps.is_empty() && deleted.is_empty() {
            return Err(Status::failed_precondition(
                "this journal has no sweep, so no blob was removed. If it is in Redis, give --redis",
            ));
        }

        let mut named = HashSet::new();
        for id in sweeps {
            self.add_named(id, &mut named, &mut trees).await?;
        }
        named.extend(self.parts_of(trees).await?);

        objects.collect(&named, before, is_dry_run).await.map_err(blob_failure)
    }

    /// These blobs, with all that they are made of.
    async fn parts_of(&self, trees: HashSet<Digest>) -> Result<HashSet<Digest>, Status> {
        let mut closure = Closure::default();
        for tree in trees {
            match closure.add(&self.blobs, tree).await {
                Ok(_) => {}
                Err(BlobError::Missing(digest)) if digest == tree => {
                    tracing::warn!("the blob {tree} is missing")
                }
                // The rest of its files could still be read, once that part has been restored.
                Err(error) => return Err(blob_failure(error)),
            }
        }
        Ok(closure.reached)
    }

    async fn add_named(
        &self,
        id: SweepId,
        named: &mut HashSet<Digest>,
        trees: &mut HashSet<Digest>,
    ) -> Result<(), Status> {
        let (journal, mut names) = (&*self.views.journal, Follower::new(Stream::Sweep(id), Names::default()));
        names.catch_up(journal).await.map_err(unreadable)?;
        named.extend(journal.archived_blobs(Stream::Sweep(id)).await.map_err(unreadable)?);

        let Names { blobs, trees: own_trees, records } = names.state;
        trees.extend(own_trees);
        named.extend(blobs.iter().chain(&records));
        let mut records =
            stream::iter(records).map(|digest| self.blobs.get_record(digest)).buffer_unordered(AT_ONCE);
        while let Some(record) = records.next().await {
            match record {
                Ok(record) => {
                    named.extend(record.blobs());
                    trees.extend(record.trees());
                }
                // What only it named is past anyone's finding.
                Err(BlobError::Missing(digest)) => {
                    tracing::warn!("the record {digest} of the sweep {id} is missing")
                }
                Err(error) => return Err(blob_failure(error)),
            }
        }
        Ok(())
    }
}
