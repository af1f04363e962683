//! `audit`: finds the silent decisions in a task's code. These are its keys; `loopyard-audit` has its methods.

use std::time::Duration;

use loopyard_audit::{PROMPTS, Speaker, VERSION};
use loopyard_core::{Arm, Limits, Method};
use serde::de::Error;

use crate::{Definition, Role, Switch, brief::AGENT};

/// A classifier is asked twice for each sentence and scenario, so this is room for 100 of each.
const TURNS: u32 = 20_000;

/// A check asserts one outcome, and one that takes longer has hung.
const CHECK_TIME: Duration = Duration::from_secs(30);

/// The time for one reply.
const CALL_TIME: Duration = Duration::from_secs(1800);

const METHOD: Switch = Switch {
    name: Arm::METHOD,
    expects: "verified, review, self-report, blind, sighted, traced or static",
    read: |value| Some(value.as_str()?.parse::<Method>().ok()?.as_str().into()),
};

/// The loop `audit`.
pub static AUDIT: Definition = Definition {
    name: Arm::AUDIT,
    version: VERSION,
    roles: &[
        AGENT,
        Role { name: Speaker::TRACER, default: Some(AGENT.name), needs: None },
        Role { name: Arm::JUDGE, default: None, needs: None },
    ],
    prompts: &PROMPTS,
    options: &[METHOD],
    sees_solution: false,
    evolves: None,
    restore: |_| {
        Err(serde_json::Error::custom("an audit is replayed from its record, and has no other state"))
    },
};

pub(crate) fn limits() -> Limits {
    Limits { turns: TURNS, time: CALL_TIME, command: CHECK_TIME, ..Limits::default() }
}
