//! The journal: append-only streams of events, fenced against a deposed coordinator.

mod archive;
mod primary;
mod redis;
mod sqlite;

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use loopyard_core::{Digest, JOURNAL_VERSION, SweepId};

pub use self::{redis::RedisJournal, sqlite::SqliteJournal};

/// One log of the journal. Its entries are numbered from 1, with no gaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    /// The list of sweeps, and the providers' state.
    Control,
    /// One sweep's events.
    Sweep(SweepId),
}

impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control => formatter.write_str("control"),
            Self::Sweep(id) => id.fmt(formatter),
        }
    }
}

/// A coordinator's term. Each new leader has a higher one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// An event to append.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The encoded event.
    pub payload: Bytes,
    /// What it says, as plain text, for those who read the journal without Loopyard.
    pub fields: Vec<(&'static str, String)>,
}

/// An event that was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    /// Its sequence number, which is also a watcher's cursor.
    pub sequence: u64,
    /// The encoded event.
    pub payload: Bytes,
}

/// Which fold a snapshot is of. A stream has at most one snapshot of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnapshotKind {
    /// What scheduling needs.
    State,
    /// The sums that a sweep's report is made from.
    Report,
}

/// The fold of a stream up to some entry. It is only a cache: the stream can always be replayed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// The last entry that it includes.
    pub sequence: u64,
    /// The encoded state.
    pub state: Bytes,
}

/// A failure of the journal.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    /// A newer epoch holds the stream.
    #[error("another coordinator has taken over the journal")]
    Fenced,
    /// The stream is not as long as the writer believed.
    #[error("the journal's stream {stream} has {found} entries where {expected} were expected")]
    Diverged {
        /// The stream.
        stream: Stream,
        /// The length that the writer believed.
        expected: u64,
        /// Its length.
        found: u64,
    },
    /// It was written in a format that this version does not know. It has been left untouched.
    #[error("the journal has format {0}, and this Loopyard reads up to {JOURNAL_VERSION}: upgrade Loopyard")]
    Newer(u32),
    /// Its settings could lose results.
    #[error("{0}")]
    Unsafe(String),
    /// An entry is missing or unreadable.
    #[error("the journal's stream {stream} is damaged at entry {sequence}: {reason}")]
    Damaged {
        /// The stream.
        stream: Stream,
        /// The entry.
        sequence: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// The file is no journal, or no longer one.
    #[error("the journal at {place} is damaged: {reason}")]
    Corrupt {
        /// The file.
        place: String,
        /// SQLite's own error.
        reason: String,
    },
    /// The stream was archived to other blobs than those at hand.
    #[error(
        "the sweep {0} was archived, and is not in these blobs. Point --blobs at the coordinator's, or use --server"
    )]
    ArchivedElsewhere(Stream),
    /// The store did not answer, or failed. The same call may succeed later.
    #[error("cannot use the journal at {place}: {reason}")]
    Unavailable {
        /// The file, or the address without its password.
        place: String,
        /// The store's own error.
        reason: String,
    },
}

/// A durable, fenced, append-only store of streams.
#[async_trait]
pub trait Journal: Send + Sync + 'static {
    /// Begins a new term, which holds the control stream at once.
    async fn lead(&self) -> Result<Epoch, JournalError>;

    /// Appends a batch, all or nothing, to a stream that has `length` entries, and returns once it is
    /// durable.
    ///
    /// Repeating the latest call, because its answer was lost, succeeds and appends nothing.
    async fn append(
        &self,
        stream: Stream,
        epoch: Epoch,
        length: u64,
        batch: &[Entry],
    ) -> Result<(), JournalError>;

    /// Has a stream refuse older epochs. A new leader does this before it reads the stream.
    async fn claim(&self, stream: Stream, epoch: Epoch) -> Result<(), JournalError>;

    /// Up to `limit` entries that follow the one numbered `after`.
    async fn read(&self, stream: Stream, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError>;

    /// Replaces a stream's snapshot of a kind.
    async fn save_snapshot(
        &self,
        stream: Stream,
        kind: SnapshotKind,
        snapshot: Snapshot,
    ) -> Result<(), JournalError>;

    /// A stream's snapshot of a kind.
    async fn snapshot(&self, stream: Stream, kind: SnapshotKind) -> Result<Option<Snapshot>, JournalError>;

    /// Removes a stream with its snapshots. One that is already gone is no error.
    async fn remove(&self, stream: Stream) -> Result<(), JournalError>;

    /// Tidies up as its leader stops. Nothing is lost without it.
    async fn shut_down(&self) -> Result<(), JournalError> {
        Ok(())
    }

    /// Moves a stream to blobs, if this journal is kept in memory. It is read and appended to as before.
    async fn archive(&self, _stream: Stream) -> Result<(), JournalError> {
        Ok(())
    }

    /// The blobs that hold what was moved of a stream.
    async fn archived_blobs(&self, _stream: Stream) -> Result<Vec<Digest>, JournalError> {
        Ok(Vec::new())
    }
}

/// Names a batch. One epoch has one writer, which offers only one batch at each length.
fn batch_name(epoch: Epoch, length: u64, batch: &[Entry]) -> String {
    format!("{}:{length}+{}", epoch.0, batch.len())
}

/// Passes on entries that follow one another from `after`. A gap means that the store has lost some.
fn unbroken(stream: Stream, after: u64, entries: Vec<Stored>) -> Result<Vec<Stored>, JournalError> {
    match (after.saturating_add(1)..).zip(&entries).find(|(expected, entry)| entry.sequence != *expected) {
        Some((sequence, _)) => {
            Err(JournalError::Damaged { stream, sequence, reason: "it is missing".into() })
        }
        None => Ok(entries),
    }
}
