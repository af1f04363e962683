//! What a new leader does to a journal before it schedules.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use loopyard_core::SweepId;
use loopyard_store::{Epoch, Journal, JournalError, Stream};

use crate::{
    follower::Follower,
    snapshots,
    state::{Control, Sweep},
};

/// How many sweeps are read at once. An archived one costs a few round trips to the blob store.
const READ_AT_ONCE: usize = 32;

pub(crate) struct Takeover {
    pub(crate) epoch: Epoch,
    pub(crate) control: Follower<Control>,
    /// How many entries of the control stream its snapshot includes.
    pub(crate) control_saved: u64,
    /// The sweeps that are not closed.
    pub(crate) sweeps: Vec<Follower<Sweep>>,
}

/// Fences every earlier leader, and then folds what they wrote. A closed sweep needs no fence of its own, since an
/// earlier leader would have to reopen it in the control stream.
pub(crate) async fn take_over(journal: &Arc<dyn Journal>) -> Result<Takeover, JournalError> {
    // A snapshot is of entries that no leader can change, so it is read while the fence is being synced.
    let mut control = Follower::new(Stream::Control, Control::default());
    let (epoch, has_snapshot) = tokio::try_join!(journal.lead(), control.restore(&**journal))?;
    let (mut control_saved, removed) = (control.length, control.state.deleted.clone());
    control.catch_up(&**journal).await?;
    check_archive(&**journal, &control.state).await?;

    let open: Vec<_> = control.state.open_sweeps().collect();
    let sweeps = stream::iter(open).map(|id| async move {
        journal.claim(Stream::Sweep(id), epoch).await?;
        read_sweep(journal, id).await
    });
    let sweeps = sweeps.buffered(READ_AT_ONCE).boxed().try_collect().await?;

    // The last leader may have stopped between deleting a sweep and removing its stream.
    for id in &control.state.deleted - &removed {
        journal.remove(Stream::Sweep(id)).await?;
    }

    // After an upgrade no snapshot fits. The control stream's is stored last, to show that the others have been.
    if !has_snapshot {
        renew_snapshots(journal, &control.state).await?;
        snapshots::save(Arc::clone(journal), Stream::Control, control.state.clone(), control.length).await;
        control_saved = control.length;
    }
    Ok(Takeover { epoch, control, control_saved, sweeps })
}

/// Fails if the latest archived sweep is not in these blobs, since then they are the wrong ones.
async fn check_archive(journal: &dyn Journal, control: &Control) -> Result<(), JournalError> {
    let archived = control.closed.values().filter(|closed| closed.is_archived);
    match archived.max_by_key(|closed| closed.finished_at) {
        Some(latest) => journal.archived_blobs(Stream::Sweep(latest.id)).await.map(drop),
        None => Ok(()),
    }
}

/// Gives each closed sweep a snapshot that this version can read. One that is damaged must not stop all the others.
async fn renew_snapshots(journal: &Arc<dyn Journal>, control: &Control) -> Result<(), JournalError> {
    let closed: Vec<_> = control.closed.values().map(|closed| (closed.id, closed.is_archived)).collect();
    let renewals = stream::iter(closed).map(|(id, is_archived)| async move {
        match renew_snapshot(journal, id, is_archived).await {
            Err(error @ (JournalError::Damaged { .. } | JournalError::ArchivedElsewhere(_))) => {
                tracing::warn!("cannot read a finished sweep: {error}");
                Ok(())
            }
            renewed => renewed,
        }
    });
    renewals.buffer_unordered(READ_AT_ONCE).boxed().try_collect().await
}

async fn renew_snapshot(
    journal: &Arc<dyn Journal>,
    id: SweepId,
    is_archived: bool,
) -> Result<(), JournalError> {
    read_sweep(journal, id).await?;
    if is_archived {
        journal.archive(Stream::Sweep(id)).await?;
    }
    Ok(())
}

/// A finished sweep that had to be replayed gets a snapshot, so that it is replayed only this once.
async fn read_sweep(journal: &Arc<dyn Journal>, id: SweepId) -> Result<Follower<Sweep>, JournalError> {
    let mut sweep = Follower::of_sweep(id);
    if sweep.recover(&**journal).await? == sweep.length && sweep.state.finished_at.is_some() {
        snapshots::save(Arc::clone(journal), Stream::Sweep(id), sweep.state.clone(), sweep.length).await;
    }
    Ok(sweep)
}
