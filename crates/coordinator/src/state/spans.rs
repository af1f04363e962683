//! The spans of a trace that an event brings to an end.

use jiff::Timestamp;
use loopyard_core::{Change, Event, Job, Progress, Suspension};
use loopyard_telemetry::{PastSpan, SpanKey, TraceKey};

use super::Sweep;

impl Sweep {
    /// It is asked before the event is applied.
    pub(crate) fn spans_ended_by(&self, Event { at, trial, change }: &Event) -> Vec<PastSpan> {
        let lease = |number: u64, end: &str, error: Option<&str>| self.lease_span(number, *at, end, error);
        let trial = |end: &str, error: Option<&str>| self.trial_span((*trial)?, *at, end, error);

        let spans = match change {
            Change::Delivered(update) if self.leases.contains_key(&update.lease.number) => {
                let number = update.lease.number;
                match &update.progress {
                    Progress::Call(_) | Progress::Round(_) | Progress::Checkpoint(_) => return Vec::new(),
                    Progress::Prepared(_) => [lease(number, "done", None), None],
                    Progress::Outcome(outcome) => {
                        [lease(number, "done", None), trial(outcome.verdict.as_str(), None)]
                    }
                    Progress::Suspended(Suspension::Provider { name, reason }) => [
                        lease(
                            number,
                            "suspended",
                            Some(&format!("the provider `{name}` is paused: {reason}")),
                        ),
                        None,
                    ],
                    Progress::Suspended(_) => [lease(number, "suspended", None), None],
                    Progress::Invalid(reason) => [lease(number, "invalid", Some(reason)), None],
                    Progress::Fault(fault) => [lease(number, "fault", Some(&fault.reason)), None],
                }
            }
            Change::Expired(expiry) => {
                [lease(expiry.lease, "expired", expiry.vanished.then_some("its worker fell silent")), None]
            }
            Change::Ungraded(ungraded) => [trial("error", ungraded.ending.detail.as_deref()), None],
            Change::Cancelled(arms) => return self.cancelled_spans(arms, *at),
            _ => return Vec::new(),
        };
        spans.into_iter().flatten().collect()
    }

    fn cancelled_spans(&self, arms: &[u32], at: Timestamp) -> Vec<PastSpan> {
        let is_dropped = |trial: u64| {
            arms.contains(&(self.grid.cell(trial).arm as u32))
                && self.queue.get(trial).is_some_and(|it| it.is_open())
        };
        let leases = self.leases.iter().filter(|(_, lease)| lease.job.trial().is_some_and(is_dropped));
        let leases = leases.filter_map(|(number, _)| self.lease_span(*number, at, "cancelled", None));
        let trials = self.begun.keys().filter(|trial| is_dropped(**trial));
        leases.chain(trials.filter_map(|trial| self.trial_span(*trial, at, "cancelled", None))).collect()
    }

    fn lease_span(&self, number: u64, end: Timestamp, how: &str, error: Option<&str>) -> Option<PastSpan> {
        let lease = self.leases.get(&number)?;
        let first = lease.job.trial().and_then(|trial| self.begun.get(&trial)?.first_lease);
        Some(PastSpan {
            trace: TraceKey(self.id, lease.job),
            key: SpanKey::Lease(number),
            parent: first.map(|(number, _)| SpanKey::Trial(number)),
            start: lease.granted_at,
            end,
            attributes: vec![("worker", lease.worker.clone()), ("end", how.into())],
            error: error.map(String::from),
        })
    }

    fn trial_span(&self, trial: u64, end: Timestamp, how: &str, error: Option<&str>) -> Option<PastSpan> {
        let ((number, start), name) = (self.begun.get(&trial)?.first_lease?, self.name_of(trial));
        Some(PastSpan {
            trace: TraceKey(self.id, Job::Trial(trial)),
            key: SpanKey::Trial(number),
            parent: None,
            start,
            end,
            attributes: vec![
                ("sweep", self.plan.name.clone()),
                ("trial", name.trial.to_string()),
                ("arm", name.arm),
                ("task", name.task),
                ("setting", name.setting.to_string()),
                ("end", how.into()),
            ],
            error: error.map(String::from),
        })
    }
}
