//! The journal in Redis Streams, where any Redis client can follow it.
//!
//! A stream's keys share the tag `{NAME}`, so that one script may touch them all in a Redis Cluster.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use loopyard_core::{Digest, JOURNAL_VERSION, text};
use redis::{
    AsyncCommands, ConnectionAddr, IntoConnectionInfo, RedisError, Script, TlsCertificates,
    aio::{ConnectionManager, ConnectionManagerConfig},
    io::tcp::{TcpSettings, socket2::TcpKeepalive},
};

use super::{
    Entry, Epoch, Journal, JournalError, Snapshot, Stored, Stream,
    archive::{Archive, PAGE_ENTRIES},
    batch_name, unbroken,
};
use crate::Blobs;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The crate's default of half a second is less than a large batch takes on a busy disk.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection whose other end has vanished, with its machine, is given up after about this long.
const SILENCE: Duration = Duration::from_secs(10);

static ARCHIVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("archive.lua")));
static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));
static OCCUPY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("occupy.lua")));
static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));

/// An id, and names and values in turn, of which the payload is the last.
type RawEntry = (String, Vec<Vec<u8>>);

/// A journal in a Redis database.
pub struct RedisJournal {
    connection: ConnectionManager,
    place: String,
    /// Where streams are archived.
    blobs: Option<Blobs>,
}

fn key(stream: Stream, part: &str) -> String {
    format!("loopyard:{{{stream}}}:{part}")
}

fn client(address: &str, authorities: Option<Vec<u8>>) -> Result<redis::Client, RedisError> {
    let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(SILENCE));
    #[cfg(target_os = "linux")]
    let tcp = tcp.set_user_timeout(SILENCE);

    let server = address.into_connection_info()?.set_tcp_settings(tcp);
    match authorities {
        Some(_) if !matches!(server.addr(), ConnectionAddr::TcpTls { .. }) => {
            Err((redis::ErrorKind::InvalidClientConfig, "a CA file is for an address with rediss://").into())
        }
        Some(_) => redis::Client::build_with_tls(
            server,
            TlsCertificates { client_tls: None, root_cert: authorities },
        ),
        None => redis::Client::open(server),
    }
}

impl RedisJournal {
    /// Connects to `redis://:PASSWORD@HOST:PORT/DB`, or over TLS to the same with `rediss`.
    pub async fn connect(address: &str) -> Result<Self, JournalError> {
        Self::connect_trusting(address, None).await
    }

    /// The same, trusting these authorities, in PEM, in place of the system's.
    pub async fn connect_trusting(address: &str, authorities: Option<Vec<u8>>) -> Result<Self, JournalError> {
        // A socket's password is in the query.
        let place = text::without_credentials(address.split('?').next().unwrap_or_default());
        let failed =
            |error: RedisError| JournalError::Unavailable { place: place.clone(), reason: error.to_string() };

        // Callers retry, with waits of their own, so the connection reports each failure at once.
        let config = ConnectionManagerConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT))
            .set_number_of_retries(0);
        let client = client(address, authorities).map_err(failed)?;
        let connection = ConnectionManager::new_with_config(client, config).await.map_err(failed)?;

        let journal = Self { connection, place, blobs: None };
        journal.refuse_newer().await.map(|()| journal)
    }

    async fn refuse_newer(&self) -> Result<(), JournalError> {
        let format = self.connection.clone().hget(key(Stream::Control, "head"), "format").await;
        match format.map_err(|error| self.failed(&error))? {
            Some(format) if format > JOURNAL_VERSION => Err(JournalError::Newer(format)),
            _ => Ok(()),
        }
    }

    /// Has it archive streams to these blobs, and read them from there.
    #[must_use]
    pub fn with_archive(self, blobs: Blobs) -> Self {
        Self { blobs: Some(blobs), ..self }
    }

    /// Checks the server's settings. One that may evict results is refused; lesser risks are returned as
    /// warnings, each with its remedy.
    pub async fn check_durability(&self) -> Result<Vec<String>, JournalError> {
        let mut settings = HashMap::new();
        for name in ["maxmemory-policy", "appendonly", "appendfsync"] {
            let mut connection = self.connection.clone();
            match redis::cmd("CONFIG")
                .arg("GET")
                .arg(name)
                .query_async::<HashMap<String, String>>(&mut connection)
                .await
            {
                Ok(found) => settings.extend(found),
                Err(error) if error.is_io_error() => return Err(self.failed(&error)),
                Err(_) => {
                    let unchecked = "Redis does not show its settings. Make sure that it has `appendonly yes`, \
                                     `appendfsync always` and `maxmemory-policy noeviction`.";
                    return Ok(vec![unchecked.into()]);
                }
            }
        }

        let differs = |name: &str, safe: &str| settings.get(name).filter(|value| *value != safe);
        if let Some(policy) = differs("maxmemory-policy", "noeviction") {
            return Err(JournalError::Unsafe(format!(
                "Redis has `maxmemory-policy {policy}`, and so may drop results. Set it to `noeviction`."
            )));
        }
        let warning = if differs("appendonly", "yes").is_some() {
            Some(
                "Redis has no append-only file, so a restart loses results. Set `appendonly yes` and `appendfsync always`.",
            )
        } else {
            differs("appendfsync", "always").map(
                |_| "Redis can lose its last second of results in a power cut. Set `appendfsync always`.",
            )
        };
        Ok(warning.into_iter().map(String::from).collect())
    }

    /// Marks the journal as in use by `holder` for a while, and tells whether it was free or already theirs.
    ///
    /// Epochs keep the journal sound whoever takes it over. This keeps that from happening by mistake.
    pub async fn occupy(&self, holder: &str, time: Duration) -> Result<bool, JournalError> {
        let mut call = OCCUPY.key(key(Stream::Control, "holder"));
        call.arg(holder).arg(time.as_millis().max(1) as u64);
        call.invoke_async(&mut self.connection.clone()).await.map_err(|error| self.failed(&error))
    }

    /// The index of a stream's archive, if it has one.
    async fn archive_index(&self, stream: Stream) -> Result<Option<Digest>, JournalError> {
        let index = self.connection.clone().hget(key(stream, "head"), "archive").await;
        let index: Option<String> = index.map_err(|error| self.failed(&error))?;
        let damaged =
            |error: loopyard_core::Invalid| JournalError::Damaged { stream, sequence: 1, reason: error.0 };
        index.map(|index| index.parse().map_err(damaged)).transpose()
    }

    async fn open_archive(&self, stream: Stream, index: Option<Digest>) -> Result<Archive<'_>, JournalError> {
        let blobs = self.blobs.as_ref().ok_or(JournalError::ArchivedElsewhere(stream))?;
        Archive::open(blobs, stream, index).await
    }

    /// The entries that Redis itself has after one, which start later if the stream was archived.
    async fn range(&self, stream: Stream, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError> {
        let from = after.saturating_add(1);
        let range = self.connection.clone().xrange_count(key(stream, "events"), from, "+", limit).await;
        let range: Vec<RawEntry> = range.map_err(|error| self.failed(&error))?;

        let entries = (from..).zip(range).map(|(expected, (id, mut fields))| {
            let sequence = id.strip_suffix("-0").and_then(|number| number.parse().ok());
            match (sequence, fields.pop().filter(|_| fields.last().is_some_and(|name| name == b"payload"))) {
                (Some(sequence), Some(payload)) => Ok(Stored { sequence, payload: payload.into() }),
                _ => Err(JournalError::Damaged {
                    stream,
                    sequence: expected,
                    reason: "Loopyard did not write it".into(),
                }),
            }
        });
        entries.collect()
    }

    async fn own_snapshot(&self, stream: Stream) -> Result<Option<Snapshot>, JournalError> {
        let found = self.connection.clone().hmget(key(stream, "snapshot"), &["sequence", "state"]).await;
        let (sequence, state): (Option<u64>, Option<Vec<u8>>) = found.map_err(|error| self.failed(&error))?;
        Ok(sequence.zip(state).map(|(sequence, state)| Snapshot { sequence, state: state.into() }))
    }

    fn failed(&self, error: &RedisError) -> JournalError {
        JournalError::Unavailable { place: self.place.clone(), reason: error.to_string() }
    }
}

#[async_trait]
impl Journal for RedisJournal {
    async fn lead(&self) -> Result<Epoch, JournalError> {
        // A newer leader may have come and gone while this one stood by.
        self.refuse_newer().await?;

        let head = key(Stream::Control, "head");
        let mut both = redis::pipe();
        both.atomic().hset(&head, "format", JOURNAL_VERSION).ignore().hincr(&head, "epoch", 1);

        let (epoch,) =
            both.query_async(&mut self.connection.clone()).await.map_err(|error| self.failed(&error))?;
        Ok(Epoch(epoch))
    }

    async fn append(
        &self,
        stream: Stream,
        epoch: Epoch,
        length: u64,
        batch: &[Entry],
    ) -> Result<(), JournalError> {
        let mut call = APPEND.key(key(stream, "head"));
        call.key(key(stream, "events")).arg(epoch.0).arg(length).arg(batch_name(epoch, length, batch));
        for entry in batch {
            call.arg(2 * entry.fields.len() + 2).arg(&entry.fields).arg("payload").arg(&entry.payload[..]);
        }

        let answer = call.invoke_async::<(String, u64)>(&mut self.connection.clone()).await;
        let (word, found) = answer.map_err(|error| self.failed(&error))?;
        match word.as_str() {
            "done" => Ok(()),
            "fenced" => Err(JournalError::Fenced),
            _ => Err(JournalError::Diverged { stream, expected: length, found }),
        }
    }

    async fn claim(&self, stream: Stream, epoch: Epoch) -> Result<(), JournalError> {
        let claimed =
            CLAIM.key(key(stream, "head")).arg(epoch.0).invoke_async(&mut self.connection.clone()).await;
        if claimed.map_err(|error| self.failed(&error))? { Ok(()) } else { Err(JournalError::Fenced) }
    }

    async fn read(&self, stream: Stream, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError> {
        let mut entries: Vec<Stored> = Vec::new();
        loop {
            let (cursor, wanted) = (after.saturating_add(entries.len() as u64), limit - entries.len());
            let mut live = self.range(stream, cursor, wanted).await?;

            // An archived stream keeps its last entry, so what has moved shows as a gap before the first.
            let mut moved = Vec::new();
            if live.first().is_some_and(|first| first.sequence > cursor.saturating_add(1))
                && let index @ Some(_) = self.archive_index(stream).await?
            {
                moved = self.open_archive(stream, index).await?.read(cursor, wanted).await?;
            }

            let is_last = moved.is_empty() || moved.len() == wanted;
            entries.append(if moved.is_empty() { &mut live } else { &mut moved });
            if is_last {
                return unbroken(stream, after, entries);
            }
        }
    }

    async fn save_snapshot(&self, stream: Stream, snapshot: Snapshot) -> Result<(), JournalError> {
        let mut set = redis::cmd("HSET");
        set.arg(key(stream, "snapshot"))
            .arg("sequence")
            .arg(snapshot.sequence)
            .arg("state")
            .arg(&snapshot.state[..]);
        set.exec_async(&mut self.connection.clone()).await.map_err(|error| self.failed(&error))
    }

    async fn snapshot(&self, stream: Stream) -> Result<Option<Snapshot>, JournalError> {
        if let found @ Some(_) = self.own_snapshot(stream).await? {
            return Ok(found);
        }
        match self.archive_index(stream).await? {
            None => Ok(None),
            index => self.open_archive(stream, index).await?.snapshot().await,
        }
    }

    async fn archive(&self, stream: Stream) -> Result<(), JournalError> {
        let old = self.archive_index(stream).await?;
        let mut archive = self.open_archive(stream, old).await?;
        let held = archive.len();

        loop {
            let page = self.read(stream, archive.len(), PAGE_ENTRIES).await?;
            if page.is_empty() {
                break;
            }
            archive.add_page(&page).await?;
        }
        let snapshot = self.own_snapshot(stream).await?;
        match &snapshot {
            _ if archive.len() == 0 => return Ok(()),
            None if archive.len() == held => return Ok(()),
            None => {}
            Some(snapshot) => archive.set_snapshot(snapshot).await?,
        }

        let mut call = ARCHIVE.key(key(stream, "head"));
        call.key(key(stream, "events")).key(key(stream, "snapshot"));
        call.arg(old.map(|old| old.to_string()).unwrap_or_default()).arg(archive.save().await?.to_string());
        call.arg(archive.len()).arg(snapshot.map_or(0, |snapshot| snapshot.sequence));
        call.invoke_async::<()>(&mut self.connection.clone()).await.map_err(|error| self.failed(&error))?;

        tracing::info!(sweep = %stream, entries = archive.len(), "moved a sweep from Redis to the blobs");
        Ok(())
    }

    async fn archived_blobs(&self, stream: Stream) -> Result<Vec<Digest>, JournalError> {
        match self.archive_index(stream).await? {
            None => Ok(Vec::new()),
            index => Ok(self.open_archive(stream, index).await?.blobs().chain(index).collect()),
        }
    }
}
