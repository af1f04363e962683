//! Traces, metrics and logs. Nothing leaves the process unless an endpoint is set, or a monitor is asked for.

mod export;
mod json;
mod metrics;
mod monitor;
mod spans;

pub use export::{Telemetry, TelemetryError};
pub use json::JsonLog;
pub use metrics::{Load, Metrics};
pub use monitor::Monitor;
pub use spans::{JOB_SPAN, PastSpan, SpanKey, TraceKey, job_span};
