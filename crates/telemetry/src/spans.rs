//! The spans that join a trial's trace together.
//!
//! Their ids are hashes of the trial's and the lease's names. So every coordinator and worker that ever has
//! a part in a trial finds the same trace, across any crash, with nothing passed or stored.

use std::{
    cell::Cell,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use loopyard_core::{Digest, Job, LeaseId, SweepId};
use opentelemetry::{
    Context, KeyValue, SpanId, TraceFlags, TraceId, global,
    trace::{Span as _, SpanBuilder, SpanContext, Status, TraceContextExt, TraceState},
};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the span that a worker does a job in. Log lines carry its fields.
pub const JOB_SPAN: &str = "job";

/// The trace of a trial, or of a task's preparation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TraceKey(pub SweepId, pub Job);

/// One of the coordinator's spans in a trace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SpanKey {
    /// A trial, from its first lease, which has this number, to its result.
    Trial(u64),
    /// The lease with this number.
    Lease(u64),
}

/// A span that is told only once it has ended, since it may have begun in another process.
#[derive(Debug, Clone, PartialEq)]
pub struct PastSpan {
    /// Its trace.
    pub trace: TraceKey,
    /// Itself.
    pub key: SpanKey,
    /// Its parent.
    pub parent: Option<SpanKey>,
    /// When it began.
    pub start: Timestamp,
    /// When it ended.
    pub end: Timestamp,
    /// Its attributes.
    pub attributes: Vec<(&'static str, String)>,
    /// What went wrong, if the infrastructure failed.
    pub error: Option<String>,
}

impl TraceKey {
    fn id(self) -> TraceId {
        let name = match self.1 {
            Job::Trial(index) | Job::Grade(index) => format!("{}-{index}", self.0),
            Job::Prepare(task) => format!("{} task {task}", self.0),
        };
        TraceId::from_bytes(hash(&name))
    }

    fn span_id(self, key: SpanKey) -> SpanId {
        SpanId::from_bytes(match key {
            SpanKey::Trial(number) => hash(&format!("{} trial {number}", self.0)),
            SpanKey::Lease(number) => hash(&format!("{} lease {number}", self.0)),
        })
    }

    fn under(self, parent: SpanKey) -> Context {
        let parent =
            SpanContext::new(self.id(), self.span_id(parent), TraceFlags::SAMPLED, true, TraceState::NONE);
        Context::new().with_remote_span_context(parent)
    }
}

impl std::fmt::Display for TraceKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:032x}", self.id())
    }
}

fn hash<const BYTES: usize>(name: &str) -> [u8; BYTES] {
    let digest = Digest::of(name).bytes();
    std::array::from_fn(|index| digest[index])
}

/// The span for a worker's part of a lease.
pub fn job_span(lease: LeaseId, job: Job, task: &str) -> tracing::Span {
    let trace = TraceKey(lease.sweep, job);
    let trial = job.trial().map(|index| format!("{}-{index}", lease.sweep));
    let span =
        tracing::info_span!(parent: None, JOB_SPAN, trace_id = %trace, trial, task, lease = lease.number);

    // This fails only when nothing is being traced.
    span.set_parent(trace.under(SpanKey::Lease(lease.number))).unwrap_or_default();
    span
}

impl PastSpan {
    /// Hands it to the exporter, if there is one.
    pub fn record(self) {
        let name = match self.key {
            SpanKey::Trial(_) => "trial",
            SpanKey::Lease(_) => "lease",
        };
        let attributes = self.attributes.into_iter().map(|(name, value)| KeyValue::new(name, value));
        let builder =
            SpanBuilder::from_name(name).with_start_time(system_time(self.start)).with_attributes(attributes);
        let parent = self.parent.map(|parent| self.trace.under(parent)).unwrap_or_default();

        CHOSEN.set(Some((self.trace.id(), self.trace.span_id(self.key))));
        let mut span = builder.start_with_context(&global::tracer("loopyard"), &parent);
        CHOSEN.set(None);

        if let Some(error) = self.error {
            span.set_status(Status::error(error));
        }
        span.end_with_timestamp(system_time(self.end));
    }
}

fn system_time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(at.as_second().unsigned_abs(), at.subsec_nanosecond().unsigned_abs())
}

thread_local! {
    /// The ids of the span that this thread is starting. The SDK takes ids only from its generator.
    static CHOSEN: Cell<Option<(TraceId, SpanId)>> = const { Cell::new(None) };
}

/// Gives a [`PastSpan`] its own ids, and any other span random ones.
#[derive(Debug, Default)]
pub(crate) struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        CHOSEN.get().map_or_else(|| self.0.new_trace_id(), |(trace, _)| trace)
    }

    fn new_span_id(&self) -> SpanId {
        CHOSEN.get().map_or_else(|| self.0.new_span_id(), |(_, span)| span)
    }
}
