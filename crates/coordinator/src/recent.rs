//! The entries that a leader has just written, so that its watchers need not fetch each one back.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use loopyard_core::Digest;
use loopyard_store::{Entry, Epoch, Journal, JournalError, Snapshot, SnapshotKind, Stored, Stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

/// How long a write shows where its stream ends. After that, another leader may have added to it.
const TRUST: Duration = Duration::from_millis(250);

/// How much is kept of a stream, in bytes: some seconds of the busiest.
const KEPT_BYTES: usize = 4 << 20;

/// A journal that reads the end of a busy stream from memory.
pub(crate) struct Recent {
    journal: Arc<dyn Journal>,
    tails: Mutex<BTreeMap<Stream, Tail>>,
}

struct Tail {
    entries: VecDeque<Stored>,
    /// The stream's.
    length: u64,
    bytes: usize,
    written_at: Instant,
}

impl Recent {
    pub(crate) fn new(journal: Arc<dyn Journal>) -> Self {
        Self { journal, tails: Mutex::default() }
    }

    fn tails(&self) -> MutexGuard<'_, BTreeMap<Stream, Tail>> {
        let mut tails = self.tails.lock();
        tails.retain(|_, tail| tail.written_at.elapsed() < TRUST);
        tails
    }

    /// The leader is the one writer, and offers each batch until it is taken, so they come here in order.
    fn keep(&self, stream: Stream, length: u64, batch: &[Entry], written_at: Instant) {
        let mut tails = self.tails();
        let tail =
            tails.entry(stream).or_insert(Tail { entries: VecDeque::new(), length, bytes: 0, written_at });
        (tail.length, tail.written_at) = (length + batch.len() as u64, written_at);

        for (sequence, Entry { payload, .. }) in (length + 1..).zip(batch) {
            tail.entries.push_back(Stored { sequence, payload: payload.clone() });
            tail.bytes += payload.len();
        }
        while let Some(oldest) = tail.entries.pop_front_if(|_| tail.bytes > KEPT_BYTES) {
            tail.bytes -= oldest.payload.len();
        }
    }

    fn kept(&self, stream: Stream, after: u64, limit: usize) -> Option<Vec<Stored>> {
        let tails = self.tails();
        let entries = &tails.get(&stream)?.entries;
        let skipped = after.checked_sub(entries.front()?.sequence - 1)?;
        Some(entries.iter().skip(skipped as usize).take(limit).cloned().collect())
    }
}

#[tonic::async_trait]
impl Journal for Recent {
    async fn append(
        &self,
        stream: Stream,
        epoch: Epoch,
        length: u64,
        batch: &[Entry],
    ) -> Result<(), JournalError> {
        let started = Instant::now();
        self.journal.append(stream, epoch, length, batch).await?;
        self.keep(stream, length, batch, started);
        Ok(())
    }

    async fn read(&self, stream: Stream, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError> {
        if let Some(entries) = self.kept(stream, after, limit) {
            return Ok(entries);
        }
        // A batch that is on its way here is left out, or the next read could show less than this one.
        let mut entries = self.journal.read(stream, after, limit).await?;
        if let Some(tail) = self.tails().get(&stream) {
            entries.retain(|entry| entry.sequence <= tail.length);
        }
        Ok(entries)
    }

    async fn lead(&self) -> Result<Epoch, JournalError> {
        self.journal.lead().await
    }

    async fn claim(&self, stream: Stream, epoch: Epoch) -> Result<(), JournalError> {
        self.journal.claim(stream, epoch).await
    }

    async fn save_snapshot(
        &self,
        stream: Stream,
        kind: SnapshotKind,
        snapshot: Snapshot,
    ) -> Result<(), JournalError> {
        self.journal.save_snapshot(stream, kind, snapshot).await
    }

    async fn snapshot(&self, stream: Stream, kind: SnapshotKind) -> Result<Option<Snapshot>, JournalError> {
        self.journal.snapshot(stream, kind).await
    }

    async fn remove(&self, stream: Stream) -> Result<(), JournalError> {
        self.tails().remove(&stream);
        self.journal.remove(stream).await
    }

    async fn shut_down(&self) -> Result<(), JournalError> {
        self.journal.shut_down().await
    }

    async fn archive(&self, stream: Stream) -> Result<(), JournalError> {
        self.journal.archive(stream).await
    }

    async fn archived_blobs(&self, stream: Stream) -> Result<Vec<Digest>, JournalError> {
        self.journal.archived_blobs(stream).await
    }
}

#[cfg(test)]
mod tests {
    use loopyard_store::SqliteJournal;

    use super::*;

    #[tokio::test]
    async fn it_reads_as_its_journal_does_and_soon_sees_what_another_leader_wrote() {
        let journal: Arc<dyn Journal> = Arc::new(SqliteJournal::open(":memory:".as_ref()).unwrap());
        let (recent, stream) = (Recent::new(Arc::clone(&journal)), Stream::Control);
        let batch =
            [1, KEPT_BYTES / 2, 2].map(|bytes| Entry { payload: vec![0; bytes].into(), fields: Vec::new() });

        let epoch = recent.lead().await.unwrap();
        for length in [0, 3, 6] {
            recent.append(stream, epoch, length, &batch).await.unwrap();
            for (after, limit) in (0..11).flat_map(|after| [(after, 1), (after, 100)]) {
                assert!(
                    recent.read(stream, after, limit).await.unwrap()
                        == journal.read(stream, after, limit).await.unwrap()
                );
            }
        }

        journal.append(stream, journal.lead().await.unwrap(), 9, &batch).await.unwrap();
        tokio::time::sleep(TRUST).await;
        assert_eq!(recent.read(stream, 9, 100).await.unwrap().len(), 3);
    }
}
