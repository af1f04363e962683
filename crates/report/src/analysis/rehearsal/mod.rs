//! Replays adaptive stopping over complete results, in many orders of their tasks.

mod best;
mod places;
mod script;

pub use self::{
    best::{Rehearsal, Rehearsed},
    places::{PlaceRehearsal, RehearsedPlace},
    script::Script,
};
