//! Answers queries from the journal alone, so that they never hold up the scheduler, nor need one.

use std::{num::NonZeroUsize, sync::Arc};

use jiff::Timestamp;
use loopyard_core::{Plan, SweepId, SweepStatus, TrialId, text};
use loopyard_store::{Journal, JournalError, Stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tonic::Status;

use crate::{
    backlog::Backlog,
    follower::Follower,
    kept::Kept,
    state::{Control, Results, RunningReport, Sweep},
};

/// How many sweeps' results are kept in memory.
const KEPT_RESULTS: NonZeroUsize = NonZeroUsize::new(8).expect("it is not zero");

/// How many closed sweeps' statuses are kept for the next list, at about 400 bytes each.
const KEPT_STATUSES: usize = 20_000;

/// A fold that is abreast of the journal, held for as long as it is read.
pub(crate) type View<F> = OwnedMutexGuard<Follower<F>>;

pub(crate) struct Views {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) backlog: Backlog,
    control: Arc<AsyncMutex<Follower<Control>>>,
    sweeps: Kept<Sweep>,
    results: Kept<Results>,
    reports: Kept<RunningReport>,
    /// Each with the number of the last entry that it reflects.
    statuses: Mutex<LruCache<SweepId, (SweepStatus, u64)>>,
}

pub(crate) fn unreadable(error: JournalError) -> Status {
    match error {
        JournalError::Unavailable { .. } => Status::unavailable(error.to_string()),
        _ => Status::data_loss(error.to_string()),
    }
}

impl Views {
    /// `control` is what has been read of the control stream already.
    pub(crate) fn new(
        journal: Arc<dyn Journal>,
        control: Option<Follower<Control>>,
        backlog: Backlog,
    ) -> Self {
        let control = control.unwrap_or_else(|| Follower::new(Stream::Control, Control::default()));
        Self {
            journal,
            backlog,
            control: Arc::new(control.into()),
            sweeps: Kept::all_open(),
            results: Kept::at_most(KEPT_RESULTS),
            reports: Kept::all_open(),
            statuses: Mutex::new(LruCache::unbounded()),
        }
    }

    /// It also frees what is kept of the sweeps that are no longer needed.
    pub(crate) async fn control(&self) -> Result<View<Control>, Status> {
        let mut view = Arc::clone(&self.control).lock_owned().await;
        view.recover(&*self.journal).await.map_err(unreadable)?;

        self.sweeps.trim(&view.state);
        self.results.trim(&view.state);
        self.reports.trim(&view.state);
        Ok(view)
    }

    pub(crate) async fn sweep(&self, id: SweepId) -> Result<View<Sweep>, Status> {
        let mut view = self.sweeps.lock(id, || Follower::of_sweep(id)).await;
        view.recover(&*self.journal).await.map_err(unreadable)?;
        Ok(view)
    }

    pub(crate) async fn results(&self, id: SweepId) -> Result<View<Results>, Status> {
        let mut view = self.results.lock(id, || Follower::new(Stream::Sweep(id), Results::new(id))).await;
        view.catch_up(&*self.journal).await.map_err(unreadable)?;
        Ok(view)
    }

    pub(crate) async fn running_report(&self, id: SweepId) -> Result<View<RunningReport>, Status> {
        let mut view =
            self.reports.lock(id, || Follower::new(Stream::Sweep(id), RunningReport::new(id))).await;
        let replayed = view.recover(&*self.journal).await.map_err(unreadable)?;
        // So long a replay is worth a snapshot, as after an upgrade.
        self.backlog.note(id, replayed);
        Ok(view)
    }

    /// A sweep's status, and the number of the last entry that it reflects.
    pub(crate) async fn status(&self, id: SweepId) -> Result<(SweepStatus, u64), Status> {
        let sweep = self.sweep(id).await?;
        Ok((sweep.state.status(&self.control().await?.state, Timestamp::now()), sweep.length))
    }

    /// The status of a closed sweep whose stream has so many entries. Lists ask for the same ones again and again.
    pub(crate) async fn closed_status(&self, id: SweepId, length: u64) -> Result<SweepStatus, Status> {
        if let Some((status, _)) = self.statuses.lock().get(&id).filter(|(_, known)| *known == length) {
            return Ok(status.clone());
        }
        let (status, length) = self.status(id).await?;

        let mut statuses = self.statuses.lock();
        statuses.put(id, (status.clone(), length));
        if statuses.len() > KEPT_STATUSES {
            statuses.pop_lru();
        }
        Ok(status)
    }

    /// The sweep that an id, a unique prefix of one, or a name means. A name means the latest, unless two are unfinished.
    pub(crate) async fn resolve(&self, wanted: &str) -> Result<SweepId, Status> {
        let control = self.control().await?;
        let named: Vec<_> =
            control.state.named(wanted).filter(|id| !control.state.closed.contains_key(id)).collect();
        drop(control);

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
