//! The loops. Each is a small state machine, written against an agent and a model, that knows nothing of
//! the cluster. Its state can be stored after any step, and another worker can go on from it.

mod audit;
mod baselines;
mod brief;
mod controlled;
mod definition;
mod evolve;
mod fixed;
mod solo;

pub use audit::AUDIT;
pub use baselines::{PREDICTIONS, SHARE};
pub use brief::{Brief, GRADE_ROUNDS, Ground, ONE_TOOL_CALL, SUMMARISE};
pub use controlled::{Action, Contract};
pub use definition::{Definition, Evolving, Loop, Resumable, Role, Step, Switch};
pub use evolve::{ADD_TESTS, DEPENDENTS};

/// Every loop. A new one is a module and a line here.
pub static LOOPS: &[&Definition] = &[
    &solo::SOLO,
    &fixed::FIXED,
    &controlled::CONTROLLED,
    &evolve::EVOLVE,
    &audit::AUDIT,
    &baselines::IDLE,
    &baselines::REFERENCE,
    &baselines::HISTORY,
    &baselines::PREDICTIONS,
];

/// An arm's loop, if this build has the very version that the arm was planned with.
pub fn of_arm(arm: &loopyard_core::Arm) -> Option<&'static Definition> {
    let has_its_audit =
        arm.options.get(loopyard_core::Arm::AUDIT_VERSION).is_none_or(|version| version == AUDIT.version);
    find(&arm.loop_name).filter(|definition| definition.version == arm.loop_version && has_its_audit)
}

/// The loop with this name.
pub fn find(name: &str) -> Option<&'static Definition> {
    LOOPS.iter().copied().find(|definition| definition.name == name)
}
