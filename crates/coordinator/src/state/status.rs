//! A sweep's state, as its users are told it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loopyard_core::{Arm, Money, Phase, SweepStatus, TrialId, TrialName, text};

use super::{Control, Lease, Sweep, TrialState};

impl Sweep {
    pub(crate) const PRUNED: &str =
        "Its schedule has removed its transcripts and workspaces, and keeps its figures.";

    pub(crate) fn name_of(&self, index: u64) -> TrialName {
        let cell = self.grid.cell(index);
        TrialName {
            trial: TrialId { sweep: self.id, index },
            arm: self.plan.arms[cell.arm].name.clone(),
            task: self.plan.id_of(cell.subject).to_owned(),
            setting: cell.setting,
            repeat: cell.repeat,
        }
    }

    pub(crate) fn status(&self, control: &Control, now: Timestamp) -> SweepStatus {
        let count = |trial_state| self.queue.count(trial_state);
        let cheats =
            self.cheats.iter().filter(|trial| self.queue.get(**trial) == Some(TrialState::Succeeded)).count();
        SweepStatus {
            id: self.id,
            name: self.plan.name.clone(),
            phase: self.phase(control, now),
            notices: self.notices(control, now),
            trials: self.queue.trials(),
            graded: count(TrialState::Succeeded) + count(TrialState::Failed),
            successes: count(TrialState::Succeeded) - cheats as u64,
            ungraded: count(TrialState::Error) + count(TrialState::Cancelled),
            dropped: count(TrialState::Dropped),
            running: count(TrialState::Leased),
            in_review: count(TrialState::InReview),
            preparing: self.leases.len() as u64 - count(TrialState::Leased),
            billed: self.spending.billed,
            unpriced_calls: self.spending.unpriced_calls + self.calls_perhaps_lost(),
            charged: self.charged(),
            budget: self.controls.budget,
            concurrency: self.controls.concurrency,
            priority: self.controls.priority,
            labels: self.controls.labels.clone(),
            started_at: self.started_at,
            finished_at: self.finished_at,
        }
    }

    /// A worker that vanished may have had a call under way, which nobody will ever tell of.
    fn calls_perhaps_lost(&self) -> u64 {
        let trials =
            self.stale.values().filter(|lease| lease.has_vanished).filter_map(|lease| lease.job.trial());
        trials.filter(|trial| self.plan.may_cost(&self.plan.arms[self.grid.cell(*trial).arm])).count() as u64
    }

    fn waiting_arms(&self) -> impl Iterator<Item = &Arm> {
        self.plan
            .arms
            .iter()
            .enumerate()
            .filter(|(index, _)| self.queue.head(*index).is_some())
            .map(|(_, arm)| arm)
    }

    pub(crate) fn is_out_of_money(&self) -> bool {
        self.leases.is_empty()
            && self.is_short()
            && self.waiting_arms().all(|arm| self.plan.models_of(arm).next().is_some())
    }

    /// Whether all that waits needs a provider that was still paused at some time.
    pub(crate) fn is_blocked(&self, control: &Control, at: Timestamp) -> bool {
        self.waiting_arms().next().is_some()
            && self.waiting_arms().all(|arm| control.pauses_of(&self.plan, arm, at).next().is_some())
    }

    pub(crate) fn phase(&self, control: &Control, now: Timestamp) -> Phase {
        let unheld = self.open_trials() - self.queue.count(TrialState::Held);
        if self.finished_at.is_some() {
            if self.queue.count(TrialState::Cancelled) > 0 { Phase::Cancelled } else { Phase::Finished }
        } else if !self.is_paused && unheld.max(1) == self.queue.count(TrialState::InReview) {
            Phase::Review
        } else if self.is_paused || self.is_out_of_money() {
            Phase::Paused
        } else if self.leases.is_empty() && self.is_blocked(control, now) {
            Phase::Blocked
        } else {
            Phase::Running
        }
    }

    pub(crate) fn notices(&self, control: &Control, now: Timestamp) -> Vec<String> {
        let paused: BTreeMap<_, _> =
            self.waiting_arms().flat_map(|arm| control.pauses_of(&self.plan, arm, now)).collect();
        let mut notices: Vec<_> = paused
            .iter()
            .map(|(name, reason)| {
                let kind = if name.contains('/') { "model" } else { "provider" };
                format!("The {kind} `{name}` is paused: {reason}")
            })
            .collect();

        notices
            .extend(self.first_error.as_ref().map(|reason| format!("A trial ended in an error: {reason}")));
        if self.open_trials() > 0 && self.is_out_of_money() {
            let (left, needed) = (self.available().unwrap_or_default(), self.spending.shortfall);
            notices.push(format!(
                "The budget has {left} left, and the next call may cost {needed} even if its reply is short. Raise the budget."
            ));
        }

        if self.queue.count(TrialState::InReview) > 0 {
            notices.push(format!(
                "A trial waits for a person's review. `loopyard review {}` shows it.",
                self.id
            ));
        }

        if let Some((task, reason)) = self.plan.skipped.first_key_value() {
            let tasks = text::count(self.plan.skipped.len(), "task");
            notices.push(format!("It skips {tasks} that it cannot run, such as {task}: {reason}"));
        }
        notices.extend(self.is_pruned.then(|| Self::PRUNED.to_owned()));

        notices.extend(self.written_off().filter(|_| self.leases.is_empty()));
        notices
    }

    /// What the budget counts beyond the known charges.
    fn written_off(&self) -> Option<String> {
        let lost: Vec<_> = self.stale.values().map(Lease::unspent).filter(|it| *it > Money::ZERO).collect();
        let unknown =
            self.controls.budget.map_or(Money::ZERO, |_| self.spending.charged - self.spending.billed);
        let parts = [
            (
                lost.iter().copied().sum(),
                format!("{} whose workers were lost", text::count(lost.len(), "trial")),
            ),
            (unknown, "calls that were cut off or gave no usage".into()),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(sum, _)| *sum > Money::ZERO)
            .map(|(sum, what)| format!("{sum} for {what}"))
            .collect();
        (!parts.is_empty()).then(|| {
            format!(
                "Beyond what was billed, the budget counts the most that may be owed: {}.",
                parts.join(", and ")
            )
        })
    }
}
