//! Folds as they are stored, so that recovery need not replay all of a stream.

use std::{
    io::{self, BufWriter},
    sync::Arc,
};

use loopyard_api::{Wire, pb};
use loopyard_core::{ControlEvent, Grid};
use loopyard_store::{Journal, Snapshot, SnapshotKind, Stream};
use prost::Message;

use crate::state::{Control, RunningReport, Sweep};

/// A snapshot begins with this, and is used only by the version that wrote it. Any other replays the stream.
const SNAPSHOT_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/15\n");

/// The fewest entries between two snapshots of a sweep.
const LEAST_INTERVAL: u64 = 10_000;

/// How many entries the control stream's snapshots are apart. A sweep adds two or three.
pub(crate) const CONTROL_INTERVAL: u64 = 128;

/// The quickest. It makes a twentieth of a large sweep's, for which no append then has to wait long.
const COMPRESSION_LEVEL: i32 = 1;

/// A window of 64 KiB. Each thread that has written or read a snapshot keeps a few windows' memory.
const WINDOW_LOG: u32 = 16;

/// A fold that has snapshots.
pub(crate) trait Restore: Sized + Send + 'static {
    const KIND: SnapshotKind;

    fn encode(&self, out: &mut impl io::Write) -> io::Result<()>;

    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl Restore for Sweep {
    const KIND: SnapshotKind = SnapshotKind::State;

    fn encode(&self, out: &mut impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, self)?)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let sweep: Self = serde_json::from_slice(bytes).ok()?;
        Some(Self { grid: Grid::new(&sweep.plan), ..sweep })
    }
}

impl Restore for RunningReport {
    const KIND: SnapshotKind = SnapshotKind::Report;

    fn encode(&self, out: &mut impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, self)?)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut report: Self = serde_json::from_slice(bytes).ok()?;
        report.uncounted.sweep.grid = Grid::new(&report.uncounted.sweep.plan);
        Some(report)
    }
}

impl Restore for Control {
    const KIND: SnapshotKind = SnapshotKind::State;

    fn encode(&self, out: &mut impl io::Write) -> io::Result<()> {
        let mut events = self.events().map(Wire::<pb::ControlEvent>::to_wire);
        events.try_for_each(|event| out.write_all(&event.encode_length_delimited_to_vec()))
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut control = Self::default();
        while !bytes.is_empty() {
            let event = pb::ControlEvent::decode_length_delimited(&mut bytes).ok()?;
            control.apply(ControlEvent::from_wire(event).ok()?);
        }
        Some(control)
    }
}

/// How many entries a sweep's snapshots are apart: about as many as one has hundreds of bytes.
pub(crate) fn interval(sweep: &Sweep) -> u64 {
    let entries = sweep.queue.len() / 25 + 4 * sweep.begun.len() as u64;
    // Each interval is a multiple of all smaller ones, so one that changes skips no snapshot.
    LEAST_INTERVAL * (entries / LEAST_INTERVAL).next_power_of_two()
}

/// Stores a fold that has taken in so many entries of a stream.
pub(crate) async fn save<F: Restore>(journal: Arc<dyn Journal>, stream: Stream, fold: F, sequence: u64) {
    let saving = async {
        let state = tokio::task::spawn_blocking(move || write(&fold)).await??.into();
        journal.save_snapshot(stream, F::KIND, Snapshot { sequence, state }).await.map_err(io::Error::other)
    };
    if let Err(error) = saving.await {
        tracing::warn!("cannot store a snapshot, so the next start will be slower: {error}");
    }
}

pub(crate) fn write(fold: &impl Restore) -> io::Result<Vec<u8>> {
    let mut state = SNAPSHOT_VERSION.as_bytes().to_vec();
    let mut encoder = zstd::Encoder::new(&mut state, COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.window_log(WINDOW_LOG)?;

    let mut out = BufWriter::new(encoder);
    fold.encode(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
    Ok(state)
}

/// The fold in a snapshot, if this version wrote that.
pub(crate) fn read<F: Restore>(state: &[u8]) -> Option<F> {
    F::decode(&zstd::decode_all(state.strip_prefix(SNAPSHOT_VERSION.as_bytes())?).ok()?)
}
