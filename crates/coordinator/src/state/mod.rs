//! Folds of the journal's streams. Each only applies events, and decides nothing.

mod control;
mod imported;
mod names;
mod queue;
mod results;
mod spans;
mod status;
mod sweep;

pub(crate) use self::{
    control::Control,
    names::Names,
    queue::Standing,
    results::Results,
    sweep::{Lease, Readiness, Setbacks, Sweep},
};
