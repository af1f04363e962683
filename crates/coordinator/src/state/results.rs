//! The fold of one sweep's stream that queries need: each trial's rounds, spending and latest result.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loopyard_api::pb;
use loopyard_core::{
    Change, Digest, Ending, Event, Job, Money, Outcome, Progress, Round, Stop, StoredWork, SweepId, TrialId,
    Update,
};
use serde::{Deserialize, Serialize};

use super::{Sweep, TrialState, annotations::Annotations, imported::Imported, packed::Packed};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Results {
    pub(crate) sweep: Sweep,
    trials: BTreeMap<u64, Box<History>>,
    /// Few trials have any.
    pub(crate) annotations: BTreeMap<u64, Annotations>,
    /// The rows of a sweep that was run elsewhere.
    #[serde(skip)]
    pub(crate) imported: Imported,
    /// Whether it keeps each round, and not only its number.
    keeps_rounds: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// Each after its number.
    pub(super) rounds: Vec<(u32, Option<Packed<Round, pb::Round>>)>,
    pub(crate) record: Option<Digest>,
    /// The trial that did its work, if that is another.
    pub(crate) origin: Option<TrialId>,
    pub(super) attempts: u32,
    /// Whether its next lease carries on an attempt that was only suspended.
    is_in_attempt: bool,
    pub(super) billed: Money,
    pub(super) unpriced_calls: u32,
    /// The leases whose workers vanished and have not been heard from. Each may have had a call under way.
    pub(super) silent_leases: Vec<u64>,
    /// The latest of each. The trial's standing tells which holds now.
    outcome: Option<Packed<Outcome, pb::Outcome>>,
    error: Option<Ending>,
    /// When it first had a verdict, or until then, when it last ended without one. A regrade does not move it.
    pub(super) ended_at: Option<Timestamp>,
}

impl Results {
    pub(crate) fn new(id: SweepId) -> Self {
        Self {
            sweep: Sweep::new(id),
            trials: BTreeMap::new(),
            annotations: BTreeMap::new(),
            imported: Imported::default(),
            keeps_rounds: true,
        }
    }

    /// Results that are only for making rows.
    pub(super) fn without_rounds(id: SweepId) -> Self {
        Self { keeps_rounds: false, ..Self::new(id) }
    }

    /// Whether a trial has a verdict, and no lost worker that may yet add to its bill.
    pub(super) fn is_settled(&self, trial: u64) -> bool {
        self.sweep.queue.get(trial).and_then(TrialState::success).is_some()
            && self.history(trial).is_some_and(|history| history.silent_leases.is_empty())
    }

    pub(super) fn copy_trial(&mut self, other: &Self, trial: u64) {
        self.trials.extend(other.trials.get(&trial).map(|history| (trial, history.clone())));
        self.annotations
            .extend(other.annotations.get(&trial).map(|annotations| (trial, annotations.clone())));
    }

    pub(super) fn forget(&mut self, trial: u64) {
        self.trials.remove(&trial);
        self.annotations.remove(&trial);
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.sweep.apply(event);
        if event.change == Change::Pruned {
            self.trials.values_mut().for_each(|history| history.record = None);
        }
        if let Some(trial) = event.trial {
            self.trials.entry(trial).or_default().apply(&event.change, event.at, self.keeps_rounds);
            if Annotations::are_added_by(&event.change) || self.annotations.contains_key(&trial) {
                self.annotations.entry(trial).or_default().apply(&event.change);
            }
        }
    }

    pub(crate) fn history(&self, trial: u64) -> Option<&History> {
        self.trials.get(&trial).map(Box::as_ref)
    }

    pub(crate) fn rounds(&self, trial: u64) -> impl Iterator<Item = Round> {
        let rounds = self.history(trial).into_iter().flat_map(|history| &history.rounds);
        rounds.filter_map(|(_, round)| round.as_ref().map(Packed::get))
    }

    /// The latest outcome of a trial that has a verdict, or else the reason that it has none, if it is over.
    pub(super) fn result(&self, trial: u64) -> (Option<Outcome>, Option<Ending>) {
        let history = self.history(trial);
        match self.sweep.queue.get(trial) {
            Some(TrialState::Succeeded | TrialState::Failed) => {
                let outcome = history.and_then(|history| history.outcome.as_ref()).map(Packed::get);
                let ending = outcome.as_ref().map(|outcome| outcome.ending.clone());
                (outcome, ending)
            }
            Some(TrialState::Error) => (None, history.and_then(|history| history.error.clone())),
            Some(TrialState::Cancelled) => (None, Some(Ending { stop: Stop::Cancelled, detail: None })),
            Some(TrialState::Dropped) => {
                let detail = self.sweep.drop_of(trial).map(|dropped| dropped.reason.clone());
                (None, Some(Ending { stop: Stop::Dropped, detail }))
            }
            Some(
                TrialState::Waiting
                | TrialState::Leased
                | TrialState::InReview
                | TrialState::Held
                | TrialState::Absent,
            )
            | None => (None, None),
        }
    }

    /// The work of every trial that has ever had a verdict, even if a later regrade failed or was cancelled.
    /// A question's answer is not such work, since no test judges it.
    pub(crate) fn graded_work(&self) -> Vec<StoredWork> {
        let has_task = |trial: u64| self.sweep.grid.cell(trial).subject.task().is_some();
        let graded =
            self.trials.iter().filter(|(trial, history)| history.outcome.is_some() && has_task(**trial));
        graded.filter_map(|(&trial, history)| Some(StoredWork { trial, record: history.record? })).collect()
    }

    /// The trials that have a verdict, each with its outcome.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (u64, Outcome, &History)> {
        self.trials.iter().filter_map(|(&trial, history)| Some((trial, self.result(trial).0?, &**history)))
    }

    /// Whether an index holds a trial.
    pub(crate) fn has(&self, trial: u64) -> bool {
        self.sweep.grid.has(trial) || trial < self.imported.len()
    }
}

impl History {
    fn apply(&mut self, change: &Change, at: Timestamp, keeps_rounds: bool) {
        let is_end = matches!(
            change,
            Change::Ungraded(_) | Change::Delivered(Update { progress: Progress::Outcome(_), .. })
        );
        if is_end && self.outcome.is_none() {
            self.ended_at = Some(at);
        }

        match change {
            Change::Leased(grant) if matches!(grant.job, Job::Trial(_)) && !self.is_in_attempt => {
                self.attempts += 1;
                self.is_in_attempt = true;
            }
            Change::Expired(expiry) if expiry.vanished => {
                self.is_in_attempt = false;
                self.silent_leases.push(expiry.lease);
            }
            Change::Reused(reuse) => {
                (self.origin, self.record) = (Some(reuse.origin), Some(reuse.outcome.record));
                reuse.rounds.iter().for_each(|round| self.add_round(round, keeps_rounds));
                if !reuse.needs_grading {
                    (self.outcome, self.ended_at) = (Some(Packed::new(&reuse.outcome)), Some(at));
                }
            }
            Change::Ungraded(ungraded) => self.error = Some(ungraded.ending.clone()),
            Change::Delivered(update) => {
                self.silent_leases
                    .retain(|lease| *lease != update.lease.number || !update.progress.is_last());
                self.advance(&update.progress, keeps_rounds);
            }
            _ => {}
        }
    }

    fn add_round(&mut self, round: &Round, keeps_rounds: bool) {
        // A trial that starts again counts its rounds from 1.
        self.rounds.truncate(self.rounds.partition_point(|(earlier, _)| *earlier < round.number));
        self.rounds.push((round.number, keeps_rounds.then(|| Packed::new(round))));
    }

    fn advance(&mut self, progress: &Progress, keeps_rounds: bool) {
        match progress {
            Progress::Call(call) => {
                self.billed += call.billed.unwrap_or_default();
                self.unpriced_calls += u32::from(!call.is_priced());
            }
            Progress::Round(round) => {
                self.record = Some(round.record);
                self.add_round(round, keeps_rounds);
            }
            Progress::Checkpoint(record) => self.record = Some(*record),
            Progress::Outcome(outcome) => {
                self.record = Some(outcome.record);
                self.outcome = Some(Packed::new(outcome));
            }
            Progress::Fault(_) | Progress::Invalid(_) => self.is_in_attempt = false,
            Progress::Prepared(_) | Progress::Suspended(_) => {}
        }
    }
}
