//! LoopArena's study, and what Loopyard adds to it.

mod boundaries;
mod builder;
pub(crate) mod choice;
mod conduct;
mod endings;
pub(crate) mod forks;
mod long_runs;
mod policies;
mod study;

use loopyard_testkit::{Answer, Asked, Say};
use serde_json::{Value, json};

use crate::project::role;

/// A contract as JSON.
fn contract(action: &str, goal: &str) -> Value {
    serde_json::from_str(Say::contract(action, goal).words()).unwrap()
}

/// A line of a questions file, whose candidates have these actions and goals.
pub(crate) fn question(id: &str, candidates: [(&str, &str); 4], ideal: &str) -> String {
    let mut text = format!("Question {id}, on a parser.\n\n## B\n\nThat heading is quoted.\n\n");
    for (letter, (action, goal)) in "ABCD".chars().zip(candidates) {
        text += &format!(
            "## {letter}\n\n{:#}\n\n",
            json!({"control_decision": {"action": action}, "goal": goal})
        );
    }
    let input = json!([{"role": "system", "content": "Choose."}, {"role": "user", "content": text + "End with Answer: X"}]);
    format!("{}\n", json!({"id": id, "input": input, "ideal": ideal}))
}

/// The packet that a controller has just been sent.
fn packet(asked: &Asked) -> Value {
    serde_json::from_str(asked.last()).unwrap()
}

/// An agent that runs each line of its assignment that starts with `$ `, and a reporter that cites one turn.
fn obedient(asked: &Asked) -> Say {
    match (role(asked), asked.last().lines().find_map(|line| line.strip_prefix("$ "))) {
        ("reporter", _) => Say::report("[E1]"),
        (_, Some(command)) => Say::bash(command),
        (_, None) => Say::text("Handing back."),
    }
}

fn overflow() -> Answer {
    Answer::error(400, json!({"error": {"code": "context_length_exceeded", "message": "Long."}}))
}
