//! Which arms an adaptive sweep has dropped or held back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loopyard_core::{Adaptive, Setting};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Narrowing {
    /// For each setting, the arms that were ruled out there.
    pub(super) dropped: BTreeMap<Setting, BTreeMap<usize, DroppedArm>>,
    /// Whether the funnel's leaders are known.
    pub(crate) is_screened: bool,
    /// The latest score of each trial, if the arms are compared by more than the successes that the queue has.
    pub(super) scores: BTreeMap<u64, f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DroppedArm {
    pub(super) reason: String,
    pub(super) at: Timestamp,
}

impl Narrowing {
    /// Whether some arm was stopped as one of the best in a setting.
    pub(crate) fn has_winners(&self, setting: Setting) -> bool {
        let mut arms = self.dropped.get(&setting).into_iter().flat_map(BTreeMap::values);
        arms.any(|arm| arm.reason.starts_with(Adaptive::WINNER))
    }

    pub(crate) fn dropped_arm(&self, arm: usize, setting: Setting) -> Option<&DroppedArm> {
        self.dropped.get(&setting)?.get(&arm)
    }
}
