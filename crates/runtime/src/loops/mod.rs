//! What a loop is, and the loops that belong to no study.
//!
//! A loop is a small state machine. Its state can be stored after any step, and another worker can go on from there.

pub(crate) mod agents;
mod baselines;
pub(crate) mod definition;
pub(crate) mod input;
pub(crate) mod keys;
mod solo;

pub use baselines::{IDLE, PREDICTIONS, REFERENCE, SHARE};
pub use keys::{
    AGENT, AGENT_PROMPT, GRADE_ROUNDS, IMAGES, ONE_TOOL_CALL, OWN_COMMAND_LIMIT, SUMMARISE, SUMMARISER,
    SUMMARISER_PROMPT, flag,
};
pub use solo::SOLO;
