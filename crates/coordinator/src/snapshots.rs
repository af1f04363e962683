//! A sweep's fold, stored so that recovery need not replay all its stream.

use std::{io, sync::Arc};

use loopyard_core::Grid;
use loopyard_store::{Journal, Snapshot, Stream};
use serde::{Deserialize, Serialize};

use crate::state::Sweep;

/// A snapshot is used only by the version that wrote it. Any other replays the stream.
const SNAPSHOT_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/12");

/// The fewest entries between two snapshots of a sweep.
const LEAST_INTERVAL: u64 = 10_000;

/// The quickest. It makes a twentieth of a large sweep's, for which no append then has to wait long.
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: String,
    sweep: Sweep,
}

/// How many entries a sweep's snapshots are apart: about as many as one has hundreds of bytes.
pub(crate) fn interval(sweep: &Sweep) -> u64 {
    let entries = sweep.queue.len() / 25 + 4 * sweep.begun.len() as u64;
    // Each interval is a multiple of all smaller ones, so one that changes skips no snapshot.
    LEAST_INTERVAL * (entries / LEAST_INTERVAL).next_power_of_two()
}

/// Stores a sweep that has taken in so many entries.
pub(crate) async fn save(journal: Arc<dyn Journal>, sweep: Sweep, sequence: u64) {
    let stream = Stream::Sweep(sweep.id);
    let saving = async {
        let state = tokio::task::spawn_blocking(|| write(sweep)).await??.into();
        journal.save_snapshot(stream, Snapshot { sequence, state }).await.map_err(io::Error::other)
    };
    if let Err(error) = saving.await {
        tracing::warn!("cannot store a snapshot, so the next start will be slower: {error}");
    }
}

pub(crate) fn write(sweep: Sweep) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(&Versioned { version: SNAPSHOT_VERSION.into(), sweep })?;
    zstd::bulk::compress(&json, COMPRESSION_LEVEL)
}

/// The sweep in a snapshot, if this version wrote that.
pub(crate) fn read(state: &[u8]) -> Option<Sweep> {
    let Versioned { version, sweep } = serde_json::from_slice(&zstd::decode_all(state).ok()?).ok()?;
    (version == SNAPSHOT_VERSION).then(|| Sweep { grid: Grid::new(&sweep.plan), ..sweep })
}
