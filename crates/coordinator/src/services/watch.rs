//! The stream behind `WatchSweep`. It reads the journal at the watcher's pace, so a slow one costs no memory.

use std::time::Duration;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use loopyard_api::{Wire, pb};
use loopyard_core::{Change, Ending, Event, News, Progress, SweepId, SweepStatus, TrialEnd, TrialRound};
use loopyard_store::Stream;
use tokio::{sync::watch, time};
use tonic::Status;

use super::Services;
use crate::{entries, follower::PAGE, state::Sweep, views::unreadable};

/// The least time between two looks, so that a busy sweep's news comes in batches.
const SHORTEST_WAIT: Duration = Duration::from_millis(25);

/// The most, which is how news that another process wrote is found.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

struct Watcher {
    services: Services,
    id: SweepId,
    cursor: u64,
    /// The status that was last sent, once the watcher has caught up.
    told: Option<SweepStatus>,
    is_behind: bool,
    written: watch::Receiver<()>,
}

pub(super) async fn follow(
    services: Services,
    id: SweepId,
    after: Option<u64>,
) -> Result<BoxStream<'static, Result<pb::WatchSweepResponse, Status>>, Status> {
    let length = services.views.sweep(id).await?.length;
    let cursor = after.unwrap_or(length);
    if cursor > length {
        return Err(Status::out_of_range(format!(
            "the cursor {cursor} is past the sweep's last entry, {length}"
        )));
    }

    let watcher =
        Watcher { written: services.written.subscribe(), services, id, cursor, told: None, is_behind: true };
    let batches = stream::try_unfold(watcher, |mut watcher| async move {
        Ok::<_, Status>(watcher.next().await?.map(|batch| (stream::iter(batch).map(Ok), watcher)))
    });
    Ok(batches.try_flatten().boxed())
}

impl Watcher {
    /// The next batch of news, which may be empty, or nothing once the sweep is over.
    async fn next(&mut self) -> Result<Option<Vec<pb::WatchSweepResponse>>, Status> {
        if self.told.as_ref().is_some_and(|status| status.phase.is_over()) {
            return Ok(None);
        }
        if !self.is_behind {
            time::sleep(SHORTEST_WAIT).await;
            time::timeout(LONGEST_WAIT - SHORTEST_WAIT, self.written.changed()).await.ok();
        }

        // A status is sent only after all the rounds and results that it counts.
        let (status, length) = self.services.status(self.id).await?;
        let mut batch = self.read_up_to(length).await?;
        self.is_behind = self.cursor < length;

        if !self.is_behind && self.told.as_ref() != Some(&status) {
            self.told = Some(status.clone());
            batch.push(pb::WatchSweepResponse { cursor: self.cursor, news: News::Status(status).to_wire() });
        }
        Ok(Some(batch))
    }

    async fn read_up_to(&mut self, length: u64) -> Result<Vec<pb::WatchSweepResponse>, Status> {
        if self.cursor >= length {
            return Ok(Vec::new());
        }
        let (stream, views) = (Stream::Sweep(self.id), &self.services.views);
        let page = views
            .journal
            .read(stream, self.cursor, PAGE.min((length - self.cursor) as usize))
            .await
            .map_err(unreadable)?;
        if page.is_empty() {
            return Err(Status::data_loss("the journal has lost entries that it had"));
        }

        let sweep = views.sweep(self.id).await?;
        let mut batch = Vec::new();
        for entry in page {
            self.cursor = entry.sequence;
            let event = entries::decode::<pb::Event, Event>(stream, entry).map_err(unreadable)?;
            batch.extend(
                news(event, &sweep.state)
                    .map(|news| pb::WatchSweepResponse { cursor: self.cursor, news: news.to_wire() }),
            );
        }
        Ok(batch)
    }
}

fn news(event: Event, sweep: &Sweep) -> Option<News> {
    let name = sweep.name_of(event.trial.filter(|trial| sweep.grid.has(*trial))?);
    let (verdict, Ending { stop, detail }) = match event.change {
        Change::Ungraded(ungraded) => (None, ungraded.ending),
        Change::Reused(reuse) if !reuse.needs_grading => (Some(reuse.outcome.verdict), reuse.outcome.ending),
        Change::Delivered(update) => match update.progress {
            Progress::Round(round) => return Some(News::Round(TrialRound { name, round })),
            Progress::Outcome(outcome) => (Some(outcome.verdict), outcome.ending),
            _ => return None,
        },
        _ => return None,
    };
    Some(News::Result(TrialEnd { name, verdict, stop, stop_detail: detail }))
}
