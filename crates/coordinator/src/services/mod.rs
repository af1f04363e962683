//! The gRPC services, a file each, and beside them the work that they do apart from the scheduler.

mod activity;
mod admin;
mod blobs;
mod bucket;
mod evidence;
mod export;
mod fleet;
mod forecast;
mod garbage;
mod history;
mod pages;
mod queries;
mod references;
mod results;
mod reuse;
mod schedules;
mod search;
mod sweeps;
mod watch;
mod window;
mod workers;

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use loopyard_core::{Catalog, Phase, SweepId, SweepStatus};
use loopyard_store::{Blobs, ObjectBlobs};
use tonic::{Response, Status};

use crate::{
    SweepLoader, Webhooks,
    leader::Handle,
    live_views::LiveViews,
    permits::Permits,
    scheduler::{RequestError, Scheduler},
    views::Views,
};

pub(crate) use self::queries::off_the_runtime;

/// How often a closed sweep is read for one request. Another request can change it meanwhile.
const LOADS: usize = 20;

type Answer<T> = Result<Response<T>, Status>;

/// What the services may do.
pub(crate) enum Authority {
    Leader {
        handle: Handle,
        catalog: Catalog,
        permits: Arc<Permits>,
        is_embedded: bool,
        sweep_loader: Arc<dyn SweepLoader>,
    },
    Reader(Arc<dyn Fn(SweepId) -> bool + Send + Sync>),
}

#[derive(Clone)]
pub(crate) struct Services(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) views: Views,
    pub(crate) blobs: Blobs,
    pub(crate) authority: Authority,
    /// Set once this coordinator keeps schedules, and so has someone to tell.
    pub(crate) webhooks: OnceLock<Webhooks>,
    pub(crate) live_views: LiveViews,
    /// Changes whenever this process has written to the journal.
    written: tokio::sync::watch::Sender<()>,
}

impl Deref for Services {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Services {
    pub(crate) fn new(
        views: Views,
        blobs: Blobs,
        authority: Authority,
        written: tokio::sync::watch::Sender<()>,
    ) -> Self {
        Self(Arc::new(Shared {
            views,
            blobs,
            authority,
            webhooks: OnceLock::new(),
            live_views: LiveViews::default(),
            written,
        }))
    }

    pub(crate) fn leader(&self) -> Result<&Handle, Status> {
        match &self.authority {
            Authority::Leader { handle, .. } => Ok(handle),
            Authority::Reader(_) => Err(Status::failed_precondition("this coordinator only reads")),
        }
    }

    fn objects(&self) -> Result<&ObjectBlobs, Status> {
        self.blobs.store().objects().ok_or_else(|| Status::failed_precondition("the blobs are another's"))
    }

    /// Has the scheduler decide something about a sweep that may be closed. The sweep is read here, where that holds
    /// up no other request.
    pub(crate) async fn decide_on<T: Send + 'static>(
        &self,
        id: SweepId,
        mut decide: impl FnOnce(&mut Scheduler) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let leader = self.leader()?;
        for _ in 0..LOADS {
            let view = self.views.sweep(id).await?;
            let (sweep, length) = (view.state.clone(), view.length);
            drop(view);

            let decided = leader.decide(move |scheduler| {
                scheduler.take_back(sweep, length);
                if scheduler.needs_loading(id) { Err(decide) } else { Ok(decide(scheduler)) }
            });
            match decided.await? {
                Ok(answer) => return Ok(answer),
                Err(undecided) => decide = undecided,
            }
        }
        Err(Status::unavailable(format!("the sweep {id} keeps changing while it is read")))
    }

    /// Leaves word with the blobs that they serve these sweeps, for a `gc` that is given another journal.
    pub(crate) async fn note_sweeps(&self, sweeps: Vec<SweepId>) {
        let Some(objects) = self.blobs.store().objects() else { return };
        if let Err(error) = objects.note_sweeps(sweeps).await {
            tracing::warn!("{error}");
        }
    }

    /// A sweep's status, with what the journal cannot tell: whether anything is there to run it.
    async fn status(&self, id: SweepId) -> Result<(SweepStatus, u64), Status> {
        let (mut status, sequence) = self.views.status(id).await?;
        match &self.authority {
            _ if status.phase != Phase::Running => {}
            &Authority::Leader { ref handle, is_embedded, .. } => {
                let notices = handle.decide(move |scheduler| {
                    let lack = scheduler.lack_of_workers(id).filter(|_| !is_embedded);
                    scheduler.wait_reasons(id).into_iter().chain(lack)
                });
                status.notices.extend(notices.await?);
            }
            // It may have finished since it was read, so it is read again once nothing can be writing it.
            Authority::Reader(is_running) if !is_running(id) => {
                let (status, sequence) = self.views.status(id).await?;
                let phase = if status.phase == Phase::Running { Phase::Interrupted } else { status.phase };
                return Ok((SweepStatus { phase, running: 0, preparing: 0, ..status }, sequence));
            }
            _ => {}
        }
        Ok((status, sequence))
    }
}

impl From<RequestError> for Status {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Invalid(reason) => Self::invalid_argument(reason),
            RequestError::Untimely(reason) => Self::failed_precondition(reason),
        }
    }
}
