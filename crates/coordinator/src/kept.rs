//! The folds of one kind that queries have used lately.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use loopyard_core::SweepId;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as AsyncMutex, OwnedMutexGuard},
    time::Instant,
};

use crate::{follower::Follower, state::Control};

/// How many closed sweeps' folds are kept, and for how long after their last use.
const KEPT_CLOSED: usize = 8;
const IDLE: Duration = Duration::from_secs(300);

pub(crate) struct Kept<F>(Mutex<LruCache<SweepId, Used<F>>>);

struct Used<F> {
    fold: Arc<AsyncMutex<Follower<F>>>,
    at: Instant,
}

impl<F> Kept<F> {
    /// It keeps the fold of each sweep that is not closed.
    pub(crate) fn all_open() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }

    pub(crate) fn at_most(folds: NonZeroUsize) -> Self {
        Self(Mutex::new(LruCache::new(folds)))
    }

    /// A sweep's fold as it was left, once nobody else is reading it.
    pub(crate) async fn lock(
        &self,
        id: SweepId,
        new: impl FnOnce() -> Follower<F>,
    ) -> OwnedMutexGuard<Follower<F>> {
        let fold = {
            let (mut folds, at) = (self.0.lock(), Instant::now());
            let used = folds.get_or_insert_mut(id, || Used { fold: Arc::new(new().into()), at });
            used.at = at;
            Arc::clone(&used.fold)
        };
        fold.lock_owned().await
    }

    /// Frees the folds of deleted sweeps, and those of closed ones that have not been used lately.
    pub(crate) fn trim(&self, control: &Control) {
        let (mut folds, mut closed, mut old) = (self.0.lock(), 0, Vec::new());
        for (id, used) in folds.iter() {
            let is_closed = control.closed.contains_key(id);
            closed += usize::from(is_closed);
            if control.deleted.contains(id)
                || (is_closed && (closed > KEPT_CLOSED || used.at.elapsed() > IDLE))
            {
                old.push(*id);
            }
        }
        for id in old {
            folds.pop(&id);
        }
    }
}
