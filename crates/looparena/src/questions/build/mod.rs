//! The steps that make questions from recorded trials: sample, add candidates, freeze, check, and judge.
//!
//! Nothing here calls a model. Drafts and replays are sweeps, which the caller runs between the steps.

mod frozen;
mod funnel;
mod leaks;
mod recorded;
mod supplied;
mod winner;

pub use self::{
    frozen::{Author, Frozen},
    funnel::{Funnel, Reason, Rejection},
    leaks::leak_in,
    recorded::{Recorded, sample},
    supplied::{Supplied, read_supplied},
    winner::{Replay, WINNER_RULE, plan_seeds},
};
