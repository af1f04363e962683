//! The keys and limits of an arm whose `loop` is `audit`.

use std::time::Duration;

use loopyard_core::{Arm, Limits, Method};
use loopyard_runtime::{LoopDefinition, LoopOption, Role, loops::AGENT};

use crate::{PROMPTS, Speaker, VERSION};

/// A classifier is asked twice for each sentence and scenario, so this is room for 100 of each.
const TURNS: u32 = 20_000;

/// A check asserts one outcome, and one that takes longer has hung.
const CHECK_TIME: Duration = Duration::from_secs(30);

/// The time for one reply.
const CALL_TIME: Duration = Duration::from_secs(1800);

/// The option that names the method.
pub const METHOD: LoopOption = LoopOption {
    name: "method",
    expects: "verified, review, self-report, blind, sighted, traced or static",
    read: |value| Some(value.as_str()?.parse::<Method>().ok()?.as_str().into()),
};

/// The loop `audit`.
pub static AUDIT: LoopDefinition = LoopDefinition {
    name: Arm::AUDIT,
    version: VERSION,
    roles: &[
        AGENT,
        Role { name: Speaker::TRACER, default: Some(AGENT.name), needs: None },
        Role { name: Arm::JUDGE, default: None, needs: None },
    ],
    prompts: &PROMPTS,
    options: &[METHOD],
    limits,
    normalise: |options| {
        options.entry(METHOD.name).or_insert(Method::USUAL.as_str().into());
    },
    ..LoopDefinition::DEFAULT
};

pub(crate) fn limits() -> Limits {
    Limits { turns: TURNS, time: CALL_TIME, command: CHECK_TIME, ..Limits::default() }
}

/// Whether an arm's loop is `audit`.
pub fn is_audit(arm: &Arm) -> bool {
    arm.loop_name == AUDIT.name
}

/// The method of an `audit` arm, or the method by which another arm's final work is audited.
pub fn method_of(arm: &Arm) -> Option<Method> {
    let option = if is_audit(arm) { METHOD.name } else { Arm::AUDIT };
    arm.options.get(option)?.as_str()?.parse().ok()
}
