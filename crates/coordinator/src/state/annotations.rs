//! What has been said of a trial since it ended: a person's ruling, and later scans.

use loopyard_core::{Change, Progress, Row, Ruling, Suspicion, Update};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Annotations {
    pub(crate) ruling: Option<Ruling>,
    /// What models have found.
    pub(crate) scans: Vec<Suspicion>,
    /// What the rules found when they were run again. It replaces what they found as the trial ended.
    rescan: Option<Vec<Suspicion>>,
}

impl Annotations {
    /// Whether a change gives a trial some.
    pub(super) fn are_added_by(change: &Change) -> bool {
        match change {
            Change::Reused(reuse) => reuse.ruling.is_some() || !reuse.scans.is_empty(),
            other => matches!(other, Change::Ruled { .. } | Change::Scanned { .. }),
        }
    }

    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::Ruled { ruling, .. } => self.ruling = Some(ruling.clone()),
            Change::Scanned { scanned_by: None, suspicions, .. } => self.rescan = Some(suspicions.clone()),
            Change::Scanned { scanned_by, suspicions, .. } => {
                self.scans.retain(|earlier| earlier.scanned_by != *scanned_by);
                self.scans.extend(suspicions.iter().cloned());
            }
            Change::Reused(reuse) => (self.ruling, self.scans) = (reuse.ruling.clone(), reuse.scans.clone()),
            Change::Delivered(Update { progress: Progress::Outcome(_), .. }) => self.rescan = None,
            _ => {}
        }
    }

    pub(super) fn add_to(&self, row: &mut Row) {
        if let Some(rescan) = &self.rescan {
            row.suspicions.clone_from(rescan);
        }
        row.suspicions.extend(self.scans.iter().cloned());
        row.ruling = self.ruling.clone().or(row.ruling.take());
    }
}
