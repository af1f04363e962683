//! The journal in one SQLite file, which is the default for an embedded run.

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use loopyard_core::JOURNAL_VERSION;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior, params};
use url::Url;

use super::{
    Entry, Epoch, Journal, JournalError, Snapshot, SnapshotKind, Stored, Stream, batch_name, unbroken,
};

/// How long to wait for another process's write, which takes milliseconds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// A journal in a SQLite file, in write-ahead mode and synced on every commit.
pub struct SqliteJournal {
    connection: Arc<Mutex<Connection>>,
    place: String,
}

/// Either SQLite failed, or it worked and the journal's rules said no.
enum Failure {
    Sqlite(rusqlite::Error),
    Journal(JournalError),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Failure {
    fn at(self, place: &str) -> JournalError {
        match self {
            Self::Sqlite(error) => {
                let (place, reason) = (place.to_owned(), error.to_string());
                match error.sqlite_error_code() {
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                        JournalError::Corrupt { place, reason }
                    }
                    _ => JournalError::Unavailable { place, reason },
                }
            }
            Self::Journal(error) => error,
        }
    }
}

impl SqliteJournal {
    /// Opens the file, making it if need be. One in a folder that cannot be written to can still be read.
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let place = path.display().to_string();
        let connection = connect(path).or_else(|failure| match as_frozen(path, &failure) {
            Some(address) => connect(address.as_str().as_ref()),
            None => Err(failure),
        });
        let connection = connection.map_err(|failure| failure.at(&place))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), place })
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, JournalError> {
        let connection = Arc::clone(&self.connection);
        let done = tokio::task::spawn_blocking(move || work(&mut connection.lock()));
        match done.await {
            Ok(result) => result.map_err(|failure| failure.at(&self.place)),
            Err(error) => {
                Err(JournalError::Unavailable { place: self.place.clone(), reason: error.to_string() })
            }
        }
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, JournalError> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        })
        .await
    }
}

/// Even a reader makes a log beside the file. If it cannot, and there is none, then nobody is writing, and this
/// address reads the file alone.
fn as_frozen(path: &Path, failure: &Failure) -> Option<Url> {
    let Failure::Sqlite(error) = failure else { return None };
    let is_shut_out = matches!(error.sqlite_error_code()?, ErrorCode::CannotOpen | ErrorCode::ReadOnly);
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");

    let mut address = Url::from_file_path(path).ok()?;
    address.set_query(Some("immutable=1"));
    (is_shut_out && path.exists() && !Path::new(&log).exists()).then_some(address)
}

fn connect(path: &Path) -> Result<Connection, Failure> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;

    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > JOURNAL_VERSION {
        return Err(Failure::Journal(JournalError::Newer(version)));
    }

    connection.pragma_update(None, "synchronous", "FULL")?;
    if version == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let schema = include_str!("schema.sql");
        connection.execute_batch(&format!(
            "BEGIN IMMEDIATE; {schema} PRAGMA user_version = {JOURNAL_VERSION}; COMMIT;"
        ))?;
    }
    Ok(connection)
}

/// Raises a stream's epoch to ours, and returns its length and last batch.
fn claim(transaction: &Transaction<'_>, stream: Stream, epoch: Epoch) -> Result<(u64, String), Failure> {
    let mut statement = transaction.prepare_cached(
        "INSERT INTO streams (name, epoch) VALUES (?1, ?2)
         ON CONFLICT DO UPDATE SET epoch = ?2 WHERE epoch <= ?2
         RETURNING length, last_batch",
    )?;
    let head =
        statement.query_row(params![stream.to_string(), epoch.0], |row| Ok((row.get(0)?, row.get(1)?)));
    head.optional()?.ok_or(Failure::Journal(JournalError::Fenced))
}

fn snapshot_name(stream: Stream, kind: SnapshotKind) -> String {
    match kind {
        SnapshotKind::State => stream.to_string(),
        SnapshotKind::Report => format!("{stream}/report"),
    }
}

#[async_trait]
impl Journal for SqliteJournal {
    async fn lead(&self) -> Result<Epoch, JournalError> {
        self.write(|transaction| {
            transaction.pragma_update(None, "user_version", JOURNAL_VERSION)?;
            let next = "INSERT INTO streams (name, epoch) VALUES (?1, 1)
                        ON CONFLICT DO UPDATE SET epoch = epoch + 1
                        RETURNING epoch";
            Ok(Epoch(transaction.query_row(next, [Stream::Control.to_string()], |row| row.get(0))?))
        })
        .await
    }

    async fn append(
        &self,
        stream: Stream,
        epoch: Epoch,
        length: u64,
        batch: &[Entry],
    ) -> Result<(), JournalError> {
        let payloads: Vec<_> = batch.iter().map(|entry| entry.payload.clone()).collect();
        let this_batch = batch_name(epoch, length, batch);

        self.write(move |transaction| {
            let (found, last_batch) = claim(transaction, stream, epoch)?;
            if last_batch == this_batch {
                return Ok(());
            }
            if found != length {
                return Err(Failure::Journal(JournalError::Diverged { stream, expected: length, found }));
            }

            let name = stream.to_string();
            let mut insert = transaction.prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3)")?;
            for (sequence, payload) in (length + 1..).zip(&payloads) {
                insert.execute(params![name, sequence, &payload[..]])?;
            }

            let mut update = transaction
                .prepare_cached("UPDATE streams SET length = ?2, last_batch = ?3 WHERE name = ?1")?;
            update.execute(params![name, length + payloads.len() as u64, this_batch])?;
            Ok(())
        })
        .await
    }

    async fn claim(&self, stream: Stream, epoch: Epoch) -> Result<(), JournalError> {
        self.write(move |transaction| claim(transaction, stream, epoch).map(drop)).await
    }

    async fn read(&self, stream: Stream, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError> {
        let entries = self.with(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT sequence, payload FROM events WHERE stream = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3",
            )?;
            let rows = select.query_map(params![stream.to_string(), after, limit], |row| {
                Ok(Stored { sequence: row.get(0)?, payload: row.get::<_, Vec<u8>>(1)?.into() })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        });
        unbroken(stream, after, entries.await?)
    }

    async fn remove(&self, stream: Stream) -> Result<(), JournalError> {
        self.write(move |transaction| {
            let name = stream.to_string();
            transaction.execute("DELETE FROM events WHERE stream = ?1", [&name])?;
            let snapshots =
                [SnapshotKind::State, SnapshotKind::Report].map(|kind| snapshot_name(stream, kind));
            transaction.execute("DELETE FROM snapshots WHERE stream IN (?1, ?2)", snapshots)?;
            transaction.execute("DELETE FROM streams WHERE name = ?1", [&name])?;
            Ok(())
        })
        .await
    }

    /// Empties the log into the file, so that a copy of the file alone is whole.
    async fn shut_down(&self) -> Result<(), JournalError> {
        self.with(|connection| Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?))
            .await
    }

    async fn save_snapshot(
        &self,
        stream: Stream,
        kind: SnapshotKind,
        snapshot: Snapshot,
    ) -> Result<(), JournalError> {
        self.write(move |transaction| {
            let values = params![snapshot_name(stream, kind), snapshot.sequence, &snapshot.state[..]];
            transaction.execute("INSERT OR REPLACE INTO snapshots VALUES (?1, ?2, ?3)", values)?;
            Ok(())
        })
        .await
    }

    async fn snapshot(&self, stream: Stream, kind: SnapshotKind) -> Result<Option<Snapshot>, JournalError> {
        self.with(move |connection| {
            let select = "SELECT sequence, state FROM snapshots WHERE stream = ?1";
            let found = connection.query_row(select, [snapshot_name(stream, kind)], |row| {
                Ok(Snapshot { sequence: row.get(0)?, state: row.get::<_, Vec<u8>>(1)?.into() })
            });
            Ok(found.optional()?)
        })
        .await
    }
}
