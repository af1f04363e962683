//! What is kept in memory of a sweep that has finished.

use std::collections::BTreeSet;

use loopyard_core::{Arm, ClosedSweep, Digest, Setting, SweepId};

use super::{Sweep, TrialState};

impl Sweep {
    /// There is none if it has not finished. `length` is that of its stream.
    pub(crate) fn closed(&self, length: u64) -> Option<ClosedSweep> {
        let lost = self.stale.values().filter(|lease| lease.has_vanished);
        Some(ClosedSweep {
            id: self.id,
            length,
            finished_at: self.finished_at?,
            is_cancelled: self.queue.count(TrialState::Cancelled) > 0,
            is_pruned: self.is_pruned,
            is_archived: false,
            spent: self.spending.charged,
            charged: self.charged(),
            lost_at: lost.map(|lease| lease.heard_at).max(),
            forked_from: self.forked_from().into_iter().collect(),
            precedents: self.precedents().into_iter().collect(),
        })
    }

    pub(crate) fn forked_from(&self) -> BTreeSet<SweepId> {
        self.plan.forks.iter().map(|fork| fork.point.trial.sweep).collect()
    }

    /// The [`likeness`] of each arm and setting whose cost its trials help to forecast.
    pub(crate) fn precedents(&self) -> BTreeSet<u32> {
        let graded = self.queue.count(TrialState::Succeeded) + self.queue.count(TrialState::Failed);
        // A fork's trials began part of the way through.
        if graded == 0 || !self.plan.forks.is_empty() {
            return BTreeSet::new();
        }
        let of_arm = |arm| self.plan.settings.iter().map(move |setting| likeness(arm, *setting));
        self.plan.arms.iter().flat_map(of_arm).collect()
    }
}

/// A short hash that arms with the same loop and models share in a setting. It is stored, so it must not change.
pub(crate) fn likeness(arm: &Arm, setting: Setting) -> u32 {
    let models = arm.models.iter().map(|(role, model)| serde_json::json!([role, model.name(), model.params]));
    let mut facts = serde_json::json!([setting, arm.loop_label(), arm.options, Vec::from_iter(models)]);
    facts.sort_all_objects();

    let [a, b, c, d, ..] = Digest::of(facts.to_string()).bytes();
    u32::from_be_bytes([a, b, c, d])
}
