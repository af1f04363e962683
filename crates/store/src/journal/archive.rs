//! The part of a stream that has moved from Redis to blobs.

use bytes::{Buf, BufMut};
use loopyard_core::{Digest, FORMAT_VERSION};
use serde::{Deserialize, Serialize};

use super::{JournalError, Snapshot, SnapshotKind, Stored, Stream};
use crate::{BlobError, Blobs};

/// How many entries a page holds at most.
pub(super) const PAGE_ENTRIES: usize = 2000;

/// The list of an archive's blobs, which is a blob too.
#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    pages: Vec<Part>,
    snapshot: Option<Part>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    report: Option<Part>,
}

/// A blob, and the last entry that it covers. A page is its payloads, each after its length in four bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Part {
    last: u64,
    blob: Digest,
}

pub(super) struct Archive<'a> {
    blobs: &'a Blobs,
    stream: Stream,
    index: Index,
}

impl<'a> Archive<'a> {
    /// The archive with this index, or else an empty one.
    pub(super) async fn open(
        blobs: &'a Blobs,
        stream: Stream,
        index: Option<Digest>,
    ) -> Result<Self, JournalError> {
        let index = match index {
            Some(digest) => blobs.get_json(digest).await.map_err(failure(stream, 1))?,
            None => Index { format: FORMAT_VERSION, pages: Vec::new(), snapshot: None, report: None },
        };
        if index.format > FORMAT_VERSION {
            return Err(JournalError::Newer(index.format));
        }
        Ok(Self { blobs, stream, index })
    }

    /// How many entries it holds.
    pub(super) fn len(&self) -> u64 {
        self.index.pages.last().map_or(0, |page| page.last)
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.index.pages.iter().chain(&self.index.snapshot).chain(&self.index.report).map(|part| part.blob)
    }

    pub(super) async fn read(&self, after: u64, limit: usize) -> Result<Vec<Stored>, JournalError> {
        let (mut entries, mut before) = (Vec::new(), 0);
        for page in &self.index.pages {
            if page.last > after && entries.len() < limit {
                let mut bytes = self.blobs.get(page.blob).await.map_err(failure(self.stream, before + 1))?;
                let payloads = std::iter::from_fn(|| {
                    let length = bytes.try_get_u32().ok()? as usize;
                    (length <= bytes.len()).then(|| bytes.split_to(length))
                });
                let stored =
                    (before + 1..).zip(payloads).map(|(sequence, payload)| Stored { sequence, payload });
                entries.extend(stored.filter(|entry| entry.sequence > after));
            }
            before = page.last;
        }
        entries.truncate(limit);
        Ok(entries)
    }

    pub(super) async fn snapshot(&self, kind: SnapshotKind) -> Result<Option<Snapshot>, JournalError> {
        let part = match kind {
            SnapshotKind::State => self.index.snapshot,
            SnapshotKind::Report => self.index.report,
        };
        let Some(Part { last, blob }) = part else { return Ok(None) };
        Ok(Some(Snapshot {
            sequence: last,
            state: self.blobs.get(blob).await.map_err(failure(self.stream, last))?,
        }))
    }

    /// Adds the entries that follow those that it holds.
    pub(super) async fn add_page(&mut self, entries: &[Stored]) -> Result<(), JournalError> {
        let mut page = Vec::new();
        for entry in entries {
            page.put_u32(entry.payload.len() as u32);
            page.put_slice(&entry.payload);
        }
        let part = self.store(self.len() + entries.len() as u64, page).await?;
        self.index.pages.push(part);
        Ok(())
    }

    pub(super) async fn set_snapshot(
        &mut self,
        kind: SnapshotKind,
        snapshot: &Snapshot,
    ) -> Result<(), JournalError> {
        let part = Some(self.store(snapshot.sequence, snapshot.state.to_vec()).await?);
        match kind {
            SnapshotKind::State => self.index.snapshot = part,
            SnapshotKind::Report => self.index.report = part,
        }
        Ok(())
    }

    async fn store(&self, last: u64, content: Vec<u8>) -> Result<Part, JournalError> {
        Ok(Part { last, blob: self.blobs.put(content).await.map_err(failure(self.stream, last))? })
    }

    /// Stores its index.
    pub(super) async fn save(&self) -> Result<Digest, JournalError> {
        self.blobs.put_json(&self.index).await.map_err(failure(self.stream, self.len()))
    }
}

fn failure(stream: Stream, sequence: u64) -> impl FnOnce(BlobError) -> JournalError {
    move |error| match error {
        BlobError::Unavailable(reason) => JournalError::Unavailable { place: "its archive".into(), reason },
        BlobError::Missing(_) => JournalError::ArchivedElsewhere(stream),
        other => JournalError::Damaged { stream, sequence, reason: other.to_string() },
    }
}
