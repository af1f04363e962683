//! The large sweeps whose stored reports are behind their streams.

use std::{collections::BTreeSet, sync::Arc};

use loopyard_core::SweepId;
use parking_lot::Mutex;

/// Fewer entries than this are replayed in a fifth of a second, so a smaller sweep's report is left until someone asks.
pub(crate) const LARGE: u64 = 20_000;

/// It is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<Mutex<BTreeSet<SweepId>>>);

impl Backlog {
    /// Adds a sweep, if it is large. Its size is in entries, or in rows if it was imported.
    pub(crate) fn note(&self, id: SweepId, size: u64) {
        if size >= LARGE {
            self.0.lock().insert(id);
        }
    }

    pub(crate) fn take(&self) -> BTreeSet<SweepId> {
        std::mem::take(&mut self.0.lock())
    }
}
