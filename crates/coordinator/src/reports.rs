//! Keeps large sweeps' reports up to date as their results come, and stores them for the next leader.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use loopyard_core::SweepId;
use loopyard_store::Stream;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::{
    backlog::LARGE,
    services::{Services, off_the_runtime},
    snapshots,
    state::RunningReport,
    views::{View, unreadable},
};

/// How often reports catch up. The leader still has so recent entries in memory.
const PAUSE: Duration = Duration::from_millis(100);

/// An unfinished sweep's snapshots take at most one part in so many of the time.
const SAVING_SHARE: u32 = 20;

/// How often memory is freed while no query comes.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

/// What an unfinished sweep's report waits for before its next snapshot.
struct NextSnapshot {
    length: u64,
    at: Instant,
}

pub(crate) async fn keep_up(services: Services) -> Infallible {
    let (mut next_snapshots, mut trimmed_at) = (BTreeMap::new(), Instant::now());
    loop {
        sleep(PAUSE).await;
        for id in services.views.backlog.take() {
            // Whoever asks for the report catches it up, and is told of any error.
            if let Err(status) = catch_up(&services, id, &mut next_snapshots).await {
                tracing::debug!("the report on the sweep {id} is behind: {}", status.message());
            }
        }
        if trimmed_at.elapsed() > TRIM_INTERVAL {
            drop(services.views.control().await);
            trimmed_at = Instant::now();
        }
    }
}

async fn catch_up(
    services: &Services,
    id: SweepId,
    next_snapshots: &mut BTreeMap<SweepId, NextSnapshot>,
) -> Result<(), Status> {
    let mut view = services.views.running_report(id).await?;
    let has_finished = view.state.uncounted.sweep.finished_at.is_some();
    if has_finished {
        services.rebuild_if_spoiled(&mut view).await?;
    }
    let is_due = |next: &NextSnapshot| view.length >= next.length && Instant::now() >= next.at;
    if view.state.is_spoiled() || !(has_finished || next_snapshots.get(&id).is_none_or(is_due)) {
        return Ok(());
    }

    let (started, journal, stream) = (Instant::now(), &services.views.journal, Stream::Sweep(id));
    let (report, length) = (view.state.clone(), view.length);
    drop(view);
    snapshots::save(Arc::clone(journal), stream, report, length).await;

    if has_finished {
        next_snapshots.remove(&id);
    } else {
        let at = started + started.elapsed() * SAVING_SHARE;
        next_snapshots.insert(id, NextSnapshot { length: length + LARGE, at });
    }
    // If the sweep was deleted meanwhile, nothing else would remove that snapshot.
    if services.views.control().await?.state.deleted.contains(&id) {
        journal.remove(stream).await.map_err(unreadable)?;
    }
    Ok(())
}

impl Services {
    /// A sweep's running report, with every result that the journal has.
    pub(crate) async fn whole_report(&self, id: SweepId) -> Result<View<RunningReport>, Status> {
        let mut view = self.views.running_report(id).await?;
        self.rebuild_if_spoiled(&mut view).await?;
        Ok(view)
    }

    async fn rebuild_if_spoiled(&self, view: &mut View<RunningReport>) -> Result<(), Status> {
        if view.state.is_spoiled() {
            let results = self.views.results(view.state.uncounted.sweep.id).await?;
            let length = results.length;
            view.state = off_the_runtime(move || RunningReport::of(&results.state)).await?;
            view.length = length;
        }
        Ok(())
    }
}
