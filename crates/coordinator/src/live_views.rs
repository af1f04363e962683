//! The trials that someone is looking at, and what their workers last told of them. It is kept only in memory.

use std::{collections::HashMap, time::Duration};

use loopyard_core::{LeaseId, LiveView};
use parking_lot::Mutex;
use tokio::time::Instant;

/// A worker goes on telling of a trial for so long after it was last asked about.
const INTEREST: Duration = Duration::from_secs(60);

/// The most trials that are watched at once, which bounds what heartbeats carry.
const MAX_WATCHED: usize = 256;

#[derive(Default)]
pub(crate) struct LiveViews(Mutex<HashMap<LeaseId, Watch>>);

struct Watch {
    asked_at: Instant,
    view: Option<LiveView>,
}

impl LiveViews {
    /// Notes that someone is looking at a lease's trial, and returns what its worker last told.
    pub(crate) fn watch(&self, lease: LeaseId) -> Option<LiveView> {
        let mut watches = self.0.lock();
        watches.retain(|_, watch| watch.asked_at.elapsed() < INTEREST);
        if watches.len() >= MAX_WATCHED && !watches.contains_key(&lease) {
            return None;
        }
        let watch = watches.entry(lease).or_insert(Watch { asked_at: Instant::now(), view: None });
        watch.asked_at = Instant::now();
        watch.view.clone()
    }

    /// Takes a heartbeat's views, and returns those of its leases that the next should tell of.
    pub(crate) fn exchange(&self, held: &[LeaseId], views: Vec<LiveView>) -> Vec<LeaseId> {
        let mut watches = self.0.lock();
        for view in views {
            if let Some(watch) = watches.get_mut(&view.lease) {
                watch.view = Some(view);
            }
        }
        let is_watched = |id: &&LeaseId| watches.get(id).is_some_and(|it| it.asked_at.elapsed() < INTEREST);
        held.iter().filter(is_watched).copied().collect()
    }
}
