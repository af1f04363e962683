//! Folds of the journal's streams. Each only applies events, and decides nothing.

mod booking;
mod control;
mod flaky;
mod imported;
mod names;
mod narrowing;
mod packed;
mod queue;
mod results;
mod rows;
mod spans;
mod status;
mod sweep;

pub(crate) use self::{
    booking::Booking,
    control::{Control, Registration},
    names::Names,
    queue::Standing,
    results::Results,
    sweep::{Lease, Readiness, Setbacks, Sweep},
};
