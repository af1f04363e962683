//! Where one trial stands and what it waits for, as far as the journal tells.

use jiff::Timestamp;
use loopyard_core::{Activity, Job, LeaseId, TrialPhase, text};

use super::{Control, Lease, Readiness, Sweep, TrialState};

impl Sweep {
    /// The lease that a trial is being run or graded under.
    pub(crate) fn holder(&self, trial: u64) -> Option<(LeaseId, &Lease)> {
        let (&number, lease) = self.leases.iter().find(|(_, lease)| lease.job.trial() == Some(trial))?;
        Some((LeaseId { sweep: self.id, number, token: lease.token }, lease))
    }

    /// There is none for a trial that has ended. `is_led` tells whether a coordinator is running the sweep.
    pub(crate) fn activity(
        &self,
        trial: u64,
        control: &Control,
        is_led: bool,
        now: Timestamp,
    ) -> Option<Activity> {
        let state = self.queue.get(trial).filter(|state| state.is_open())?;
        let arm = &self.plan.arms[self.grid.cell(trial).arm];
        let pause = control.pauses_of(&self.plan, arm, now).next();

        let (phase, reason) = match (state, pause) {
            (TrialState::InReview, _) => (TrialPhase::Review, Some("It waits for a person's review.".into())),
            (TrialState::Leased, _) if is_led => {
                let reason = "Its sweep is paused, so it will stop after its present step.";
                (TrialPhase::Running, self.is_paused.then(|| reason.into()))
            }
            _ if self.is_paused => (TrialPhase::Paused, Some("It waits for its sweep to be resumed.".into())),
            _ if self.is_short() && self.plan.may_cost(arm) => {
                (TrialPhase::Paused, Some("It waits for a larger budget.".into()))
            }
            _ if !is_led => {
                (TrialPhase::Interrupted, Some("Nothing is running it. `loopyard resume` goes on.".into()))
            }
            (_, Some((name, why))) => {
                (TrialPhase::Blocked, Some(format!("It waits for `{name}`, which is paused: {why}")))
            }
            (TrialState::Held, _) => (
                TrialPhase::Waiting,
                Some("It waits for the leaders of the first setting to be known.".into()),
            ),
            _ => (TrialPhase::Waiting, Some(self.why_queued(trial, now))),
        };

        let holder = self.holder(trial).filter(|_| phase == TrialPhase::Running);
        let worker = holder.map(|(_, lease)| lease.worker.clone());
        Some(Activity { phase, worker, wait_reasons: reason.into_iter().collect(), latest_turns: Vec::new() })
    }

    fn why_queued(&self, trial: u64, now: Timestamp) -> String {
        let task = self.grid.cell(trial).subject.task();
        let retry = self.retry_state(Job::Trial(trial));

        if task.is_some_and(|task| matches!(self.tasks[task], Readiness::Leased(_))) {
            "It waits for its task to be prepared.".into()
        } else if retry.not_before > now {
            let failures = text::count(retry.faults + retry.vanishings, "failed attempt");
            format!("It waits a moment to be tried again, after {failures}.")
        } else if self.controls.concurrency.is_some_and(|most| self.leases.len() >= most as usize) {
            "It waits for its turn, since its sweep runs as many trials at once as it may.".into()
        } else {
            "It waits for a worker with a free slot.".into()
        }
    }
}
