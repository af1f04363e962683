//! Folds of the journal's streams. Each only applies events, and decides nothing.

mod control;
mod queue;
mod results;
mod status;
mod sweep;

pub(crate) use self::{
    control::Control,
    queue::Standing,
    results::Results,
    sweep::{Lease, Readiness, Setbacks, Sweep},
};
