//! Answers queries from the journal alone, so that they never hold up the scheduler, nor need one.

use std::{collections::HashMap, num::NonZeroUsize, sync::Arc};

use jiff::Timestamp;
use loopyard_core::{Plan, SweepId, SweepStatus, TrialId, text};
use loopyard_store::{Journal, JournalError, Stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tonic::Status;

use crate::{
    follower::Follower,
    state::{Control, Results, Sweep},
};

/// How many sweeps' results are kept in memory.
const KEPT_RESULTS: NonZeroUsize = NonZeroUsize::new(8).expect("it is not zero");

type Shared<F> = Arc<AsyncMutex<Follower<F>>>;

/// A fold that is abreast of the journal, held for as long as it is read.
pub(crate) type View<F> = OwnedMutexGuard<Follower<F>>;

pub(crate) struct Views {
    pub(crate) journal: Arc<dyn Journal>,
    control: Shared<Control>,
    sweeps: Mutex<HashMap<SweepId, Shared<Sweep>>>,
    results: Mutex<LruCache<SweepId, Shared<Results>>>,
}

pub(crate) fn unreadable(error: JournalError) -> Status {
    match error {
        JournalError::Unavailable { .. } => Status::unavailable(error.to_string()),
        _ => Status::data_loss(error.to_string()),
    }
}

impl Views {
    pub(crate) fn new(journal: Arc<dyn Journal>) -> Self {
        Self {
            journal,
            control: Arc::new(Follower::new(Stream::Control, Control::default()).into()),
            sweeps: Mutex::default(),
            results: Mutex::new(LruCache::new(KEPT_RESULTS)),
        }
    }

    pub(crate) async fn control(&self) -> Result<View<Control>, Status> {
        let mut view = Arc::clone(&self.control).lock_owned().await;
        view.catch_up(&*self.journal).await.map_err(unreadable)?;
        Ok(view)
    }

    pub(crate) async fn sweep(&self, id: SweepId) -> Result<View<Sweep>, Status> {
        let new = || Arc::new(Follower::of_sweep(id).into());
        let shared = Arc::clone(self.sweeps.lock().entry(id).or_insert_with(new));

        let mut view = shared.lock_owned().await;
        view.recover(&*self.journal).await.map_err(unreadable)?;
        Ok(view)
    }

    pub(crate) async fn results(&self, id: SweepId) -> Result<View<Results>, Status> {
        let new = || Arc::new(Follower::new(Stream::Sweep(id), Results::new(id)).into());
        let shared = Arc::clone(self.results.lock().get_or_insert(id, new));

        let mut view = shared.lock_owned().await;
        view.catch_up(&*self.journal).await.map_err(unreadable)?;
        Ok(view)
    }

    /// Frees what is kept in memory of a sweep that was deleted.
    pub(crate) fn forget(&self, id: SweepId) {
        self.sweeps.lock().remove(&id);
        self.results.lock().pop(&id);
    }

    /// A sweep's status, and the number of the last entry that it reflects.
    pub(crate) async fn status(&self, id: SweepId) -> Result<(SweepStatus, u64), Status> {
        let sweep = self.sweep(id).await?;
        Ok((sweep.state.status(&self.control().await?.state, Timestamp::now()), sweep.length))
    }

    /// The sweep that an id, a unique prefix of one, or a name means. A name means the latest, unless two are unfinished.
    pub(crate) async fn resolve(&self, wanted: &str) -> Result<SweepId, Status> {
        let named: Vec<_> = self.control().await?.state.named(wanted).collect();
        let mut unfinished = Vec::new();
        for id in named.iter().filter(|_| named.len() > 1) {
            if self.sweep(*id).await?.state.finished_at.is_none() {
                unfinished.push(id.to_string());
            }
        }
        if unfinished.len() > 1 {
            return Err(Status::invalid_argument(format!(
                "{} unfinished sweeps are named `{wanted}`: {}. Give the id of one. `loopyard list` shows them.",
                unfinished.len(),
                unfinished.join(", ")
            )));
        }

        let control = self.control().await?;
        match control.state.find(wanted)[..] {
            [id] => Ok(id),
            [] => {
                let names = control.state.sweeps.iter().map(|sweep| &sweep.name);
                let hint = match wanted.parse::<TrialId>() {
                    Ok(trial) => format!("That is a trial, which `loopyard show` takes. Its sweep is {}.", trial.sweep),
                    Err(_) => text::suggestion(wanted, names)
                        .unwrap_or("Give an id, or the `name` in a sweep's file. `loopyard list` shows those that there are.".into()),
                };
                Err(Status::not_found(format!(
                    "there is no sweep `{}`. {hint}",
                    text::shorten(wanted, Plan::MAX_NAME_BYTES)
                )))
            }
            ref several => Err(Status::invalid_argument(format!(
                "{} sweeps' ids start with `{wanted}`. Give more of one.",
                several.len()
            ))),
        }
    }
}
