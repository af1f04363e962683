//! Which arms an adaptive sweep has dropped or held back.

use std::collections::BTreeMap;

use loopyard_core::Setting;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Narrowing {
    /// For each setting, the arms that were ruled out there, with the reason.
    pub(super) dropped: BTreeMap<Setting, BTreeMap<usize, String>>,
    /// Whether the funnel's leaders are known.
    pub(crate) is_screened: bool,
    /// The latest score of each trial, if the arms are compared by more than the successes that the queue has.
    pub(super) scores: BTreeMap<u64, f64>,
}

impl Narrowing {
    pub(crate) fn why_dropped(&self, arm: usize, setting: Setting) -> Option<&String> {
        self.dropped.get(&setting)?.get(&arm)
    }
}
