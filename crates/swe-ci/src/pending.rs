//! An edit that waits for a person's review.

use loopyard_core::Digest;
use loopyard_store::{BlobError, Blobs, Diff};

use crate::guard::{Guard, REQUIREMENT_FILE};

/// What a reviewer is shown.
#[derive(Debug)]
pub struct PendingEdit {
    /// The round that it is in.
    pub round: u32,
    /// The architect's document.
    pub requirements: String,
    /// What the programmer changed in that round.
    pub diff: String,
}

impl PendingEdit {
    /// Reads the edit from its trial's latest record.
    pub async fn load(blobs: &Blobs, record: Digest) -> Result<Self, BlobError> {
        let record = blobs.get_record(record).await?;
        let settled = record.stages.first().map_or(0, |stage| stage.settled);
        let start = blobs.open_tree(record.layers().take(1 + settled).collect::<Vec<_>>()).await?;
        let work = blobs.open_tree(record.layers().collect::<Vec<_>>()).await?;

        let handed = blobs.load(&work.only(|path, _| path.as_bytes() == REQUIREMENT_FILE.as_bytes())).await?;
        let document = handed.iter().find_map(|(_, node)| node.content());
        let requirements = document.map(|bytes| String::from_utf8_lossy(bytes).into()).unwrap_or_default();

        let diff = Diff::load(blobs, &start, &Guard::without_handouts(&work, &start)).await?.unified();
        Ok(Self { round: record.rounds + 1, requirements, diff })
    }
}
