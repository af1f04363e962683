//! Events as journal entries: a protobuf payload, and plain fields for readers that are not Loopyard.

use loopyard_api::{Wire, pb};
use loopyard_core::{
    Change, ControlEvent, Ending, Event, FORMAT_VERSION, Job, Money, Outcome, Progress, Suspension, Tally,
};
use loopyard_store::{Entry, JournalError, Stored, Stream};
use prost::Message;

use crate::state::Sweep;

pub(crate) fn of_event(event: Event, sweep: &Sweep) -> Entry {
    let mut fields = Fields::default();
    fields.change(&event.change, sweep);

    if let Some(name) = event.trial.filter(|trial| sweep.grid.has(*trial)).map(|trial| sweep.name_of(trial)) {
        fields.add("trial", name.trial).add("arm", name.arm).add("task", name.task);
        fields.add("setting", name.setting).add("repeat", name.repeat);
    }
    fields.add("at", event.at);
    fields.into_entry(&Wire::<pb::Event>::to_wire(event))
}

pub(crate) fn of_control_event(event: ControlEvent) -> Entry {
    let mut fields = Fields::default();
    match &event {
        ControlEvent::Registered { sweep, name, .. } => {
            fields.kind("sweep").add("sweep", sweep).add("name", name)
        }
        ControlEvent::ProviderPaused { name, reason, .. } => {
            fields.kind("provider_paused").paused(name).add("reason", reason)
        }
        ControlEvent::ProviderResumed(name) => fields.kind("provider_resumed").paused(name),
        ControlEvent::Scheduled { schedule, .. } => fields.kind("scheduled").add("schedule", &schedule.name),
        ControlEvent::Deleted(sweep) => fields.kind("deleted").add("sweep", sweep),
        ControlEvent::Resubmitted { sweep, .. } => fields.kind("resubmitted").add("sweep", sweep),
        ControlEvent::Closed(closed) => fields.kind("closed").add("sweep", closed.id),
        ControlEvent::Reopened(sweep) => fields.kind("reopened").add("sweep", sweep),
        ControlEvent::Unscheduled(name) => fields.kind("unscheduled").add("schedule", name),
        ControlEvent::Ran { schedule, run } => {
            fields.kind("run").add("schedule", schedule).add("run", run.number).add("slot", run.slot);
            fields.maybe("sweep", run.sweep).maybe("commit", run.commit.as_ref());
            fields.maybe("conclusion", run.assessment.as_ref().map(|it| it.conclusion))
        }
    };
    fields.into_entry(&Wire::<pb::ControlEvent>::to_wire(event))
}

pub(crate) fn decode<W: Message + Default, E: Wire<W>>(
    stream: Stream,
    stored: Stored,
) -> Result<E, JournalError> {
    let damaged = |reason: String| JournalError::Damaged { stream, sequence: stored.sequence, reason };
    let wire = W::decode(stored.payload).map_err(|error| damaged(error.to_string()))?;
    E::from_wire(wire).map_err(|error| damaged(error.to_string()))
}

#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn add(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.0.push((name, value.to_string()));
        self
    }

    /// What is unknown is left out.
    fn maybe(&mut self, name: &'static str, value: Option<impl ToString>) -> &mut Self {
        self.0.extend(value.map(|value| (name, value.to_string())));
        self
    }

    fn kind(&mut self, kind: &str) -> &mut Self {
        self.add("kind", kind)
    }

    /// A provider's name, or `PROVIDER/ID`.
    fn paused(&mut self, name: &str) -> &mut Self {
        match name.split_once('/') {
            Some((provider, _)) => self.add("provider", provider).add("model", name),
            None => self.add("provider", name),
        }
    }

    fn ending(&mut self, ending: &Ending) -> &mut Self {
        self.add("stop", ending.stop).maybe("stop_detail", ending.detail.as_ref())
    }

    fn outcome(&mut self, outcome: &Outcome) -> &mut Self {
        self.kind("result")
            .add("verdict", outcome.verdict)
            .ending(&outcome.ending)
            .add("success", outcome.success());
        self.add("rounds", outcome.rounds).maybe("cost_usd", Tally::cost(&outcome.tally).map(Money::usd));
        self.add("tests_passed", outcome.tests_passed).add("tests_required", outcome.tests_required)
    }

    fn change(&mut self, change: &Change, sweep: &Sweep) -> &mut Self {
        let task = |index: u32| sweep.plan.tasks.get(index as usize).map(|task| &task.id);
        match change {
            Change::Submitted(plan) => {
                self.kind("submitted").add("name", &plan.name).add("trials", sweep.queue.trials())
            }
            Change::Adjusted(controls) => {
                self.kind("adjusted").maybe("budget_usd", controls.budget.map(Money::usd))
            }
            Change::Leased(grant) => {
                let prepared = if let Job::Prepare(index) = grant.job { task(index) } else { None };
                self.kind("leased").add("worker", &grant.worker).maybe("task", prepared)
            }
            Change::Allowed { total, .. } => self.kind("allowed").add("allowance_usd", total.usd()),
            Change::Delivered(update) => self.progress(&update.progress),
            Change::Expired(_) => self.kind("expired"),
            Change::Ungraded(ungraded) => self.kind("result").ending(&ungraded.ending),
            Change::TaskFailed { task: index, reason } => {
                self.kind("task_failed").maybe("task", task(*index)).add("reason", reason)
            }
            Change::Paused => self.kind("paused"),
            Change::Resumed => self.kind("resumed"),
            Change::Cancelled(arms) => {
                let names: Vec<_> =
                    arms.iter().filter_map(|arm| Some(&sweep.plan.arms.get(*arm as usize)?.name)).collect();
                self.kind("cancelled").add("arms", serde_json::json!(names))
            }
            Change::Extended(repeats) => self.kind("extended").add("repeats", repeats),
            Change::Retried => self.kind("retried"),
            Change::Regraded { .. } => self.kind("regraded"),
            Change::Reviewed { review, .. } => self.kind("reviewed").add("decision", review.decision),
            Change::Ruled { ruling, .. } => {
                self.kind("ruled").add("is_cheat", ruling.is_cheat).add("by", &ruling.by)
            }
            Change::Scanned { suspicions, .. } => self.kind("scanned").add("suspicions", suspicions.len()),
            Change::Imported { rows } => self.kind("imported").add("trials", rows.len()),
            Change::Reused(reuse) if reuse.needs_grading => {
                self.kind("reused").add("reused_from", reuse.origin)
            }
            Change::Reused(reuse) => self.outcome(&reuse.outcome).add("reused_from", reuse.origin),
            Change::Dropped { arm, setting, reason } => {
                let name = sweep.plan.arms.get(*arm as usize).map(|arm| &arm.name);
                self.kind("dropped").maybe("arm", name).add("setting", setting).add("reason", reason)
            }
            Change::Pruned => self.kind("pruned"),
            Change::Screened => self.kind("screened"),
            Change::Finished => self.kind("finished"),
        }
    }

    fn progress(&mut self, progress: &Progress) -> &mut Self {
        match progress {
            Progress::Call(call) => {
                self.kind("call").add("role", &call.role).maybe("billed_usd", call.billed.map(Money::usd));
                self.maybe("stop_reason", call.stop_reason.as_ref());
                self.maybe("prompt_tokens", call.usage.map(|usage| usage.prompt()));
                self.maybe("output_tokens", call.usage.map(|usage| usage.output))
            }
            Progress::Round(round) => {
                self.kind("round")
                    .add("round", round.number)
                    .add("stage", &round.stage)
                    .add("action", &round.action);
                self.add("turns", round.turns).maybe("cost_usd", round.cost.map(Money::usd));
                if let Some(shift) = &round.shift {
                    self.add("newly_passed", shift.newly_passed).add("newly_broken", shift.newly_broken);
                    self.add("rolled_back", shift.rolled_back);
                }
                self.maybe("tests_passed", round.tests_passed).maybe("tests_required", round.tests_required)
            }
            Progress::Outcome(outcome) => self.outcome(outcome),
            Progress::Checkpoint(_) => self.kind("checkpoint"),
            Progress::Prepared(_) => self.kind("prepared"),
            Progress::Suspended(Suspension::Drained) => self.kind("suspended").add("reason", "drained"),
            Progress::Suspended(Suspension::Review) => self.kind("suspended").add("reason", "review"),
            Progress::Suspended(Suspension::Budget(_)) => self.kind("suspended").add("reason", "budget"),
            Progress::Suspended(Suspension::Provider { .. }) => {
                self.kind("suspended").add("reason", "provider")
            }
            Progress::Invalid(reason) => self.kind("invalid").add("reason", reason),
            Progress::Fault(fault) => self.kind("fault").add("reason", fault),
        }
    }

    fn into_entry(mut self, payload: &impl Message) -> Entry {
        self.add("format", FORMAT_VERSION);
        Entry { payload: payload.encode_to_vec().into(), fields: self.0 }
    }
}
