//! The fold of one sweep's stream that `gc` needs: the blobs that it names.

use std::collections::HashSet;

use loopyard_core::{Change, Digest, Event, Progress, Round, Task};

#[derive(Default)]
pub(crate) struct Names {
    /// Blobs that name no others.
    pub(crate) blobs: HashSet<Digest>,
    /// Blobs that may be trees, which name their files.
    pub(crate) trees: HashSet<Digest>,
    pub(crate) records: HashSet<Digest>,
}

impl Names {
    fn add_round(&mut self, round: &Round) {
        self.records.extend(round.control_point.into_iter().chain([round.record]));
    }

    /// Every kind of event is listed, so that a new one cannot be forgotten here.
    pub(crate) fn apply(&mut self, event: &Event) {
        match &event.change {
            Change::Submitted(plan) => {
                self.trees.extend(plan.blobs());
                self.records.extend(plan.forks.iter().map(|fork| fork.point.record));
            }
            Change::Regraded { tasks, work } => {
                self.trees.extend(tasks.iter().flat_map(Task::blobs));
                self.records.extend(work.iter().map(|work| work.record));
            }
            Change::Reused(reuse) => {
                self.records.insert(reuse.outcome.record);
                reuse.rounds.iter().for_each(|round| self.add_round(round));
            }
            Change::Delivered(update) => match &update.progress {
                Progress::Prepared(prepared) => {
                    self.trees.extend(prepared.env.iter().chain(&prepared.workspace));
                    self.blobs.extend(prepared.references.values().chain(prepared.targets.values()));
                }
                Progress::Round(round) => self.add_round(round),
                Progress::Checkpoint(record) => self.records.extend([record]),
                Progress::Outcome(outcome) => self.records.extend([outcome.record]),
                Progress::Call(_) | Progress::Suspended(_) | Progress::Fault(_) | Progress::Invalid(_) => {}
            },
            Change::Pruned => self.records.clear(),
            Change::Adjusted(_)
            | Change::Leased(_)
            | Change::Allowed { .. }
            | Change::Expired(_)
            | Change::Ungraded(_)
            | Change::TaskFailed { .. }
            | Change::Paused
            | Change::Resumed
            | Change::Cancelled(_)
            | Change::Extended(_)
            | Change::Retried
            | Change::Reviewed { .. }
            | Change::Ruled { .. }
            | Change::Scanned { .. }
            | Change::Imported { .. }
            | Change::Dropped { .. }
            | Change::Screened
            | Change::Finished => {}
        }
    }
}
