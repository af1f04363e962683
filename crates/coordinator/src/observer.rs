//! Tells of the scheduler's decisions as metrics, spans and log lines.

use loopyard_core::{Change, Event, Progress, Suspension};
use loopyard_telemetry::{Metrics, PastSpan, SpanKey};

use crate::state::Sweep;

pub(crate) fn count(metrics: &Metrics, event: &Event, sweep: &Sweep) {
    match &event.change {
        Change::Delivered(update) => match &update.progress {
            Progress::Call(call) => {
                let model = event
                    .trial
                    .and_then(|trial| sweep.plan.arms[sweep.grid.cell(trial).arm].models.get(&call.role));
                metrics.call(model.map(|model| model.name()).unwrap_or_default(), call);
            }
            Progress::Outcome(outcome) => {
                metrics.result(if outcome.success() { "success" } else { "failure" })
            }
            Progress::Fault(_) => metrics.error("fault"),
            Progress::Suspended(Suspension::Provider { .. }) => metrics.error("provider"),
            _ => {}
        },
        Change::Expired(expiry) if expiry.vanished => metrics.error("lost_worker"),
        Change::Ungraded(_) => metrics.result("error"),
        _ => {}
    }
}

pub(crate) fn export(span: PastSpan) {
    if let (SpanKey::Lease(lease), Some(error)) = (span.key, &span.error) {
        tracing::info!(trace_id = %span.trace, sweep = %span.trace.0, lease, "a lease ended early: {error}");
    }
    span.record();
}
