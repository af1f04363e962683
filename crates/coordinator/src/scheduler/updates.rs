//! Takes what workers tell, exactly once, and decides when a job has had attempts enough.

use std::time::Duration;

use loopyard_core::{
    Change, ControlEvent, Ending, Fault, Job, Progress, Stop, Suspension, SweepId, Ungraded, Update, text,
};

use super::Scheduler;
use crate::state::{RetryState, TrialState};

/// A job is given up after so many faults that its workers told of.
const MAX_FAULTS: u32 = 3;

/// A job is seldom the reason that its worker vanished, so it may outlive more of those.
const MAX_VANISHINGS: u32 = 8;

/// How long a failing provider is left alone before trials try it again.
const PROVIDER_PAUSE: Duration = Duration::from_secs(60);

/// How much of a fault's reason each trial's result keeps, in bytes.
const REASON_BYTES: usize = 2000;

impl Scheduler {
    pub(crate) fn deliver(&mut self, mut update: Update) {
        self.doubt_if_unknown(update.lease);
        let (id, number) = (update.lease.sweep, update.lease.number);
        let Some(sweep) = self.sweeps.get(&id) else { return };

        // A lease that is not known has had its last update, or was granted in a part of the journal that is lost.
        let lease = sweep.lease_of(update.lease);
        let Some(job) = lease.filter(|lease| update.number > lease.delivered).map(|lease| lease.job) else {
            return;
        };

        if sweep.stale.contains_key(&number) {
            return self.deliver_stale(update);
        }
        if !fits(job, &update.progress) {
            update.progress = Progress::Fault(Fault::permanent("the worker's update does not fit its job"));
        }

        let ending = update.progress.is_last().then(|| update.progress.clone());
        let lease = update.lease;
        self.emit(id, Change::Delivered(update));

        match ending {
            None => return,
            Some(Progress::Fault(fault)) => self.give_up_if_exhausted(id, job, Some(&fault)),
            Some(Progress::Invalid(reason)) => {
                let ending = Ending::new(Stop::Invalid, text::abridge(&reason, REASON_BYTES));
                if let Some(trial) = job.trial() {
                    self.emit(id, Change::Ungraded(Ungraded { trial, ending }));
                }
                self.act_on_results(id);
            }
            Some(Progress::Suspended(Suspension::Provider { name, reason })) => {
                self.pause_provider(name, reason)
            }
            Some(_) => self.act_on_results(id),
        }
        self.renewed.remove(&lease);
    }

    /// The fence: a stale lease's spending counts, and its results do not.
    fn deliver_stale(&mut self, update: Update) {
        let progress = match update.progress {
            call @ Progress::Call(_) => call,
            progress if progress.is_last() => Progress::Suspended(Suspension::Drained),
            _ => return,
        };
        self.emit(update.lease.sweep, Change::Delivered(Update { progress, ..update }));
    }

    fn pause_provider(&mut self, name: String, reason: String) {
        if self.control.pauses.get(&name).is_none_or(|pause| pause.until <= self.now) {
            self.emit_control(ControlEvent::ProviderPaused {
                name,
                reason,
                until: self.now + PROVIDER_PAUSE,
            });
        }
    }

    /// Ends a job in an error, if its latest setback was one too many.
    pub(super) fn give_up_if_exhausted(&mut self, id: SweepId, job: Job, fault: Option<&Fault>) {
        let sweep = &self.sweeps[&id];
        let RetryState { faults, vanishings, .. } = sweep.retry_state(job);
        let reason = match fault {
            Some(fault) if fault.is_permanent || faults >= MAX_FAULTS => {
                text::abridge(&fault.reason, REASON_BYTES).into_owned()
            }
            None if vanishings >= MAX_VANISHINGS => {
                format!("{vanishings} workers vanished while they ran it")
            }
            _ => return,
        };

        match job {
            Job::Trial(trial) | Job::Grade(trial) => self.end_in_error(id, trial, reason),
            Job::Prepare(task) => {
                let detail =
                    format!("the task `{}` cannot be prepared: {reason}", sweep.plan.tasks[task as usize].id);
                let waiting = sweep.grid.trials_of(task as usize).filter(|trial| {
                    matches!(sweep.queue.get(*trial), Some(TrialState::Waiting | TrialState::Held))
                });
                let waiting: Vec<_> = waiting.collect();

                self.emit(id, Change::TaskFailed { task, reason });
                for trial in waiting {
                    self.end_in_error(id, trial, detail.clone());
                }
            }
        }
        self.act_on_results(id);
    }

    fn end_in_error(&mut self, id: SweepId, trial: u64, reason: String) {
        self.emit(id, Change::Ungraded(Ungraded { trial, ending: Ending::new(Stop::Error, reason) }));
    }
}

fn fits(job: Job, progress: &Progress) -> bool {
    match progress {
        // A task's controls may call its judge.
        Progress::Call(_) | Progress::Suspended(_) | Progress::Fault(_) => true,
        Progress::Prepared(_) => job.trial().is_none(),
        Progress::Round(_) | Progress::Checkpoint(_) | Progress::Outcome(_) | Progress::Invalid(_) => {
            job.trial().is_some()
        }
    }
}
