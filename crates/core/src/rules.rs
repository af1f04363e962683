//! Other rules for what counts as a success, applied to results with no rerun.

use serde::{Deserialize, Serialize};

use crate::{Policy, Row, Stop, Verdict};

/// How results are scored. The default leaves each as it was graded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The pass policy for the tasks whose tests have categories.
    pub policy: Option<Policy>,
    /// Whether to score as LoopArena's released code does: running out of turns is forgiven, and a context
    /// overflow is a fault of the infrastructure.
    pub as_released: bool,
    /// How much more each round weighs in EvoScore than the one before. It is 1 unless given.
    pub gamma: Option<f64>,
}

impl Rules {
    /// Scores a row again.
    pub fn apply(self, row: &mut Row) {
        if let Some(verdict) = self.policy.and_then(|policy| row.policy_verdicts.get(&policy)) {
            row.verdict = Some(*verdict);
            row.success =
                Some(*verdict == Verdict::Passed && row.stop.is_none_or(|stop| stop == Stop::Finished));
        }
        match (row.stop.filter(|_| self.as_released), row.stop_detail.as_deref()) {
            (Some(Stop::Limit), Some("turns")) => {
                row.success = row.verdict.map(|verdict| verdict == Verdict::Passed).or(row.success);
            }
            (Some(Stop::Context), _) => (row.verdict, row.success) = (None, None),
            _ => {}
        }
    }
}
