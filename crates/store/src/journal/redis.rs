//! The journal in Redis Streams, where any Redis client can follow it.
//!
//! A stream's keys share the tag `{NAME}`, so that one script may touch them all behind a proxy that shards keys.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use loopyard_core::{Digest, JOURNAL_VERSION};
use redis::{Cmd, FromRedisValue, InfoDict, Script, ScriptInvocation};

use super::{
    Entry, Epoch, Journal, JournalError, Snapshot, SnapshotKind, Stored, Stream,
    archive::{Archive, PAGE_ENTRIES},
    batch_name,
    primary::Primary,
    unbroken,
};
use crate::Blobs;

static ARCHIVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("archive.lua")));
static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));
static OCCUPY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("occupy.lua")));
static LEAD: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lead.lua")));
static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));

/// An id, and names and values in turn, of which the payload is the last.
type RawEntry = (String, Vec<Vec<u8>>);

/// A journal in a Redis database.
pub struct RedisJournal {
    primary: Primary,
    /// Where streams are archived.
    blobs: Option<Blobs>,
}

fn key(stream: Stream, part: &str) -> String {
    format!("loopyard:{{{stream}}}:{part}")
}

const SNAPSHOT_KINDS: [SnapshotKind; 2] = [SnapshotKind::State, SnapshotKind::Report];

fn snapshot_key(stream: Stream, kind: SnapshotKind) -> String {
    match kind {
        SnapshotKind::State => key(stream, "snapshot"),
        SnapshotKind::Report => key(stream, "report"),
    }
}

impl RedisJournal {
    /// Connects to `redis://:PASSWORD@HOST:PORT/DB`, or over TLS to the same with `rediss`.
    pub async fn connect(address: &str) -> Result<Self, JournalError> {
        Self::connect_trusting(address, None).await
    }

    /// The same, trusting these authorities, in PEM, in place of the system's.
    pub async fn connect_trusting(address: &str, authorities: Option<Vec<u8>>) -> Result<Self, JournalError> {
        let journal = Self { primary: Primary::new(address, authorities)?, blobs: None };
        journal.refuse_cluster_mode().await?;
        journal.refuse_newer().await.map(|()| journal)
    }

    async fn refuse_cluster_mode(&self) -> Result<(), JournalError> {
        let cluster = self.primary.session().await?.ask::<InfoDict>(&["INFO", "cluster"]).await?;
        match cluster.and_then(|info| info.get::<u64>("cluster_enabled")) {
            None | Some(0) => Ok(()),
            Some(_) => Err(JournalError::Unsafe(
                "Redis is in cluster mode, and the journal must be on one primary. Use a Redis with cluster mode off.".into(),
            )),
        }
    }

    async fn refuse_newer(&self) -> Result<(), JournalError> {
        match self.query(Cmd::hget(key(Stream::Control, "head"), "format")).await? {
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
        // Managed services hide `CONFIG`, and still answer `INFO`.
        let session = self.primary.session().await?;
        let info = session.ask::<InfoDict>(&["INFO"]).await?.unwrap_or_else(|| InfoDict::new(""));
        let syncing = session.ask::<HashMap<String, String>>(&["CONFIG", "GET", "appendfsync"]).await?;

        // The other policies evict only keys that expire, which no result does.
        let policy = info.get::<String>("maxmemory_policy");
        if let Some(policy) = policy.as_ref().filter(|policy| policy.starts_with("allkeys")) {
            return Err(JournalError::Unsafe(format!(
                "Redis has `maxmemory-policy {policy}`, and so may drop results. Set it to `noeviction`."
            )));
        }
        let has_replica = info.get::<u64>("connected_slaves").is_some_and(|count| count > 0);
        let warning = match syncing.as_ref().and_then(|settings| settings.get("appendfsync")) {
            _ if policy.is_none() => Some(
                "Redis does not show its settings. Make sure that it has `appendonly yes`, `appendfsync always` and \
                 `maxmemory-policy noeviction`.",
            ),
            _ if info.get::<u64>("aof_enabled") == Some(0) && has_replica => {
                Some("Redis has no append-only file, so results are lost if it restarts with no failover.")
            }
            _ if info.get::<u64>("aof_enabled") == Some(0) => Some(
                "Redis has no append-only file, so a restart loses results. Set `appendonly yes` and `appendfsync always`.",
            ),
            Some(syncing) if syncing == "always" => None,
            Some(_) => {
                Some("Redis can lose its last second of results in a power cut. Set `appendfsync always`.")
            }
            None => {
                Some("Redis does not show how often it syncs. Make sure that it has `appendfsync always`.")
            }
        };
        Ok(warning.into_iter().map(String::from).collect())
    }

    /// Marks the journal as in use by `holder` for a while, and tells whether it was free or already theirs.
    ///
    /// Epochs keep the journal sound whoever takes it over. This keeps that from happening by mistake.
    pub async fn occupy(&self, holder: &str, time: Duration) -> Result<bool, JournalError> {
        let mut call = OCCUPY.key(key(Stream::Control, "holder"));
        call.arg(holder).arg(time.as_millis().max(1) as u64);
        self.write(&call).await
    }

    /// The index of a stream's archive, if it has one.
    async fn archive_index(&self, stream: Stream) -> Result<Option<Digest>, JournalError> {
        let index: Option<String> = self.query(Cmd::hget(key(stream, "head"), "archive")).await?;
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
        let range: Vec<RawEntry> =
            self.query(Cmd::xrange_count(key(stream, "events"), from, "+", limit)).await?;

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

    async fn own_snapshot(
        &self,
        stream: Stream,
        kind: SnapshotKind,
    ) -> Result<Option<Snapshot>, JournalError> {
        let (sequence, state): (Option<u64>, Option<Vec<u8>>) =
            self.query(Cmd::hmget(snapshot_key(stream, kind), &["sequence", "state"])).await?;
        Ok(sequence.zip(state).map(|(sequence, state)| Snapshot { sequence, state: state.into() }))
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, JournalError> {
        let session = self.primary.session().await?;
        session.check(command.query_async(&mut session.connection()).await).await
    }

    /// Runs a script, and waits until the replicas have what it wrote.
    async fn write<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<T, JournalError> {
        let session = self.primary.session().await?;
        let answer = session.check(call.invoke_async(&mut session.connection()).await).await?;
        session.replicate().await.map(|()| answer)
    }
}

#[async_trait]
impl Journal for RedisJournal {
    async fn lead(&self) -> Result<Epoch, JournalError> {
        // A newer leader may have come and gone while this one stood by.
        self.refuse_newer().await?;

        self.write(LEAD.key(key(Stream::Control, "head")).arg(JOURNAL_VERSION)).await.map(Epoch)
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

        let (word, found): (String, u64) = self.write(&call).await?;
        match word.as_str() {
            "done" => Ok(()),
            "fenced" => Err(JournalError::Fenced),
            _ => Err(JournalError::Diverged { stream, expected: length, found }),
        }
    }

    async fn claim(&self, stream: Stream, epoch: Epoch) -> Result<(), JournalError> {
        if self.write(CLAIM.key(key(stream, "head")).arg(epoch.0)).await? {
            Ok(())
        } else {
            Err(JournalError::Fenced)
        }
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

    async fn save_snapshot(
        &self,
        stream: Stream,
        kind: SnapshotKind,
        snapshot: Snapshot,
    ) -> Result<(), JournalError> {
        let mut set = redis::cmd("HSET");
        set.arg(snapshot_key(stream, kind))
            .arg("sequence")
            .arg(snapshot.sequence)
            .arg("state")
            .arg(&snapshot.state[..]);
        self.query(set).await
    }

    async fn snapshot(&self, stream: Stream, kind: SnapshotKind) -> Result<Option<Snapshot>, JournalError> {
        if let found @ Some(_) = self.own_snapshot(stream, kind).await? {
            return Ok(found);
        }
        match self.archive_index(stream).await? {
            None => Ok(None),
            index => self.open_archive(stream, index).await?.snapshot(kind).await,
        }
    }

    async fn remove(&self, stream: Stream) -> Result<(), JournalError> {
        let snapshots = SNAPSHOT_KINDS.map(|kind| snapshot_key(stream, kind));
        let entries = ["head", "events"].map(|part| key(stream, part));
        self.query(Cmd::unlink([entries, snapshots].as_flattened())).await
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
        if archive.len() == 0 {
            return Ok(());
        }
        let mut sequences = [0; SNAPSHOT_KINDS.len()];
        for (kind, sequence) in SNAPSHOT_KINDS.into_iter().zip(&mut sequences) {
            if let Some(snapshot) = self.own_snapshot(stream, kind).await? {
                archive.set_snapshot(kind, &snapshot).await?;
                *sequence = snapshot.sequence;
            }
        }
        if archive.len() == held && sequences == [0; 2] {
            return Ok(());
        }

        let mut call = ARCHIVE.key(key(stream, "head"));
        call.key(key(stream, "events")).key(&SNAPSHOT_KINDS.map(|kind| snapshot_key(stream, kind)));
        call.arg(old.map(|old| old.to_string()).unwrap_or_default()).arg(archive.save().await?.to_string());
        call.arg(archive.len()).arg(&sequences);
        self.write::<()>(&call).await?;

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
