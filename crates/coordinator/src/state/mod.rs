//! Folds of the journal's streams. Each only applies events, and decides nothing.

mod activity;
mod annotations;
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
mod schedule;
mod spans;
mod status;
mod sweep;

pub use self::sweep::EMBEDDED_WORKER;
pub(crate) use self::{
    control::{Control, Registration},
    names::Names,
    queue::TrialState,
    results::Results,
    schedule::ScheduleState,
    sweep::{Lease, Readiness, RetryState, Sweep},
};
