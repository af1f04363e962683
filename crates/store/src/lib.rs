//! What Loopyard keeps: the journal, which is the truth, and the blobs that its events name.

mod blobs;
mod cache;
mod evidence;
mod journal;
mod regressions;
mod rounds;
mod trees;

pub use blobs::{BlobError, BlobStore, Blobs, LEAST_GRACE, MAX_BLOB_BYTES, ObjectBlobs, RemoteBlobs};
pub use cache::Cache;
pub use journal::{
    Entry, Epoch, Journal, JournalError, RedisJournal, Snapshot, SnapshotKind, SqliteJournal, Stored, Stream,
};
pub use regressions::{regressions, shift, shifts};
pub use rounds::{regrade_rounds, trees_around};
pub use trees::{Closure, Diff, TreeReader, TreeWriter, share_of_changes};
