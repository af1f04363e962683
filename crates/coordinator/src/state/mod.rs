//! Folds of the journal's streams. Each only applies events, and decides nothing.

mod activity;
mod annotations;
mod closed;
mod control;
mod dropped;
mod flaky;
mod imported;
mod names;
mod narrowing;
mod packed;
mod queue;
mod results;
mod rows;
mod running_report;
mod schedule;
mod spans;
mod status;
mod sweep;

pub use self::sweep::EMBEDDED_WORKER;
pub(crate) use self::{
    closed::likeness,
    control::{Control, Registration},
    names::Names,
    queue::TrialState,
    results::Results,
    running_report::RunningReport,
    schedule::ScheduleState,
    sweep::{Lease, Readiness, RetryState, Sweep},
};
