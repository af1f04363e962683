//! Keeps a fold abreast of its stream, starting from a snapshot where there is one.

use loopyard_api::pb;
use loopyard_core::{Change, ControlEvent, Event, SweepId};
use loopyard_store::{Journal, JournalError, Snapshot, Stored, Stream};

use crate::{
    entries,
    snapshots::{self, Restore},
    state::{Control, Names, Results, RunningReport, Sweep},
};

/// How many entries are read at once.
pub(crate) const PAGE: usize = 2000;

pub(crate) trait Fold {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError>;
}

impl Fold for Control {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError> {
        entries::decode::<pb::ControlEvent, ControlEvent>(stream, entry).map(|event| self.apply(event))
    }
}

impl Fold for Sweep {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError> {
        entries::decode::<pb::Event, Event>(stream, entry).map(|event| self.apply(&event))
    }
}

impl Fold for Results {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError> {
        let payload = entry.payload.clone();
        let event = entries::decode::<pb::Event, Event>(stream, entry)?;
        if let Change::Imported { rows } = &event.change {
            self.imported.add(payload, rows.len());
        }
        self.apply(&event);
        Ok(())
    }
}

impl Fold for RunningReport {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError> {
        entries::decode::<pb::Event, Event>(stream, entry).map(|event| self.apply(event))
    }
}

impl Fold for Names {
    fn take_in(&mut self, stream: Stream, entry: Stored) -> Result<(), JournalError> {
        entries::decode::<pb::Event, Event>(stream, entry).map(|event| self.apply(&event))
    }
}

pub(crate) struct Follower<F> {
    stream: Stream,
    /// How many entries the state includes.
    pub(crate) length: u64,
    pub(crate) state: F,
}

impl<F: Fold> Follower<F> {
    pub(crate) fn new(stream: Stream, state: F) -> Self {
        Self { stream, length: 0, state }
    }

    /// Takes in all that has been appended. Dropping the future leaves the fold whole, only behind.
    pub(crate) async fn catch_up(&mut self, journal: &dyn Journal) -> Result<(), JournalError> {
        loop {
            let page = journal.read(self.stream, self.length, PAGE).await?;
            let is_last = page.len() < PAGE;
            for entry in page {
                self.state.take_in(self.stream, entry)?;
                self.length += 1;
            }
            if is_last {
                return Ok(());
            }
        }
    }
}

impl<F: Fold + Restore> Follower<F> {
    /// Starts from the stream's snapshot, if nothing has been read yet, and tells whether it did.
    pub(crate) async fn restore(&mut self, journal: &dyn Journal) -> Result<bool, JournalError> {
        if self.length == 0
            && let Some(Snapshot { sequence, state }) = journal.snapshot(self.stream, F::KIND).await?
            && let Ok(Some(state)) = tokio::task::spawn_blocking(move || snapshots::read(&state)).await
        {
            self.state = state;
            self.length = sequence;
            return Ok(true);
        }
        Ok(false)
    }

    /// Catches up, from the stream's snapshot if nothing has been read yet. Returns how many entries that took.
    pub(crate) async fn recover(&mut self, journal: &dyn Journal) -> Result<u64, JournalError> {
        self.restore(journal).await?;
        let known = self.length;
        self.catch_up(journal).await?;

        if self.length == 0 && self.stream != Stream::Control {
            return Err(JournalError::Damaged {
                stream: self.stream,
                sequence: 1,
                reason: "the stream is gone".into(),
            });
        }
        Ok(self.length - known)
    }
}

impl Follower<Sweep> {
    pub(crate) fn of_sweep(id: SweepId) -> Self {
        Self::new(Stream::Sweep(id), Sweep::new(id))
    }
}
