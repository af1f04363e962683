//! What Loopyard keeps: the journal, which is the truth, and the blobs that its events name.

mod blobs;
mod journal;
mod trees;

pub use blobs::{BlobError, BlobStore, Blobs, LEAST_GRACE, MAX_BLOB_BYTES, ObjectBlobs, RemoteBlobs};
pub use journal::{
    Entry, Epoch, Journal, JournalError, RedisJournal, Snapshot, SqliteJournal, Stored, Stream,
};
pub use trees::{Closure, TreeReader, TreeWriter};
