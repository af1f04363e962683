//! What a loop asks of its worker, and what it is told. `host.py` is the other side.

use std::collections::BTreeSet;

use loopyard_core::{Arm, Ending, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most agents that work at once. `loop.py` splits a longer list.
const MAX_AGENTS_AT_ONCE: usize = 8;

/// The longest action of a round, in bytes.
const ACTION_BYTES: usize = 40;

/// How much of an argument is quoted in an error, in bytes.
const QUOTED_BYTES: usize = 80;

#[derive(Deserialize)]
pub(crate) struct Request {
    /// Where in its file the loop is, in words.
    pub(crate) place: String,
    pub(crate) call: Call,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Call {
    Work(Assignment),
    WorkInParallel {
        assignments: Vec<Assignment>,
    },
    Ask {
        role: String,
        text: String,
        system: String,
    },
    Run {
        command: String,
        timeout: Option<f64>,
    },
    Diff,
    Snapshot,
    Restore {
        snapshot: usize,
    },
    EndRound {
        action: String,
        note: String,
    },
    /// The function `run` has returned.
    Return {
        note: String,
    },
    /// It has not caught an `AgentStopped`.
    GiveUp(Ending),
    /// It has not caught some other exception.
    Raise {
        /// Its type and its message.
        summary: String,
        traceback: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The number that the loop has given the agent.
    pub(crate) agent: u32,
    pub(crate) role: String,
    pub(crate) system: Option<String>,
    pub(crate) text: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Value(Value),
    /// The loop has made a mistake, which is raised in it.
    Invalid(String),
    /// A model cannot go on, which is raised too.
    Stopped(Ending),
}

impl Call {
    /// The call as the loop's author would know it, in short.
    pub(crate) fn in_words(&self) -> String {
        let quoted = |argument: &str| format!("{:?}", text::shorten(argument, QUOTED_BYTES));
        match self {
            Self::Work(Assignment { text, .. }) => format!("work({})", quoted(text)),
            Self::WorkInParallel { assignments } => {
                format!("work_in_parallel({})", text::count(assignments.len(), "agent"))
            }
            Self::Ask { role, text, .. } => format!("ask({}, {})", quoted(role), quoted(text)),
            Self::Run { command, .. } => format!("run({})", quoted(command)),
            Self::Diff => "diff()".into(),
            Self::Snapshot => "snapshot()".into(),
            Self::Restore { snapshot } => format!("restore(Snapshot({snapshot}))"),
            Self::EndRound { action, note } => format!("end_round({}, {})", quoted(action), quoted(note)),
            Self::Return { .. } | Self::GiveUp(_) | Self::Raise { .. } => "nothing".into(),
        }
    }

    /// What is wrong with its arguments, if anything is.
    pub(crate) fn mistake(&self, arm: &Arm) -> Option<String> {
        let of_role = |role: &str| {
            let roles: Vec<_> =
                arm.models.keys().map(String::as_str).filter(|own| *own != Arm::AUDITOR).collect();
            let (asked, known) = (text::shorten(role, QUOTED_BYTES), roles.join(", "));
            (!roles.contains(&role))
                .then(|| format!("the arm has no role {asked:?}. It has: {known}. `roles.NAME` adds one"))
        };
        match self {
            Self::Work(Assignment { role, .. }) | Self::Ask { role, .. } => of_role(role),
            Self::WorkInParallel { assignments } => {
                let agents: BTreeSet<_> = assignments.iter().map(|assignment| assignment.agent).collect();
                if agents.len() < assignments.len() || agents.len() > MAX_AGENTS_AT_ONCE {
                    return Some(
                        "an agent can work in only one copy at a time. Call trial.agent() for each".into(),
                    );
                }
                assignments.iter().find_map(|assignment| of_role(&assignment.role))
            }
            Self::Run { timeout: Some(..=0.0), .. } => {
                Some("a timeout is a number of seconds above 0".into())
            }
            Self::EndRound { action, .. } if action.trim().is_empty() || action.len() > ACTION_BYTES => {
                Some(format!("an action is a word of up to {ACTION_BYTES} bytes. Put the rest in `note`"))
            }
            _ => None,
        }
    }
}

/// What a model is sent for a text. Some providers refuse an empty one, and a loop may pass on a model's empty reply.
pub(crate) fn message(text: &str) -> String {
    if text.trim().is_empty() { "(empty)" } else { text }.into()
}

impl Answer {
    /// The answer in short, as the end of a line.
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::Value(Value::Null) => String::new(),
            Self::Value(value) => format!(" -> {}", text::shorten(&value.to_string(), QUOTED_BYTES)),
            Self::Invalid(mistake) => format!(" raised ValueError: {mistake}"),
            Self::Stopped(ending) => format!(" raised AgentStopped: {}", ending.stop),
        }
    }
}
