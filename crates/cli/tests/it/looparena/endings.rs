//! Each way to break the protocol of `controlled`, and each limit, after an edit that passes the tests.

use std::collections::BTreeSet;

use loopyard_testkit::{Answer, Asked, Say};
use serde_json::json;

use super::{contract, overflow};
use crate::project::{CONTROLLED, after_a_good_edit, ending, role};

/// A table's further keys, the role that misbehaves, what it says each time, and how the trial then ends.
type Case = (&'static str, &'static str, Answer, &'static str);

fn assert_each_ends_its_own_way(cases: Vec<Case>) {
    let mut endings = BTreeSet::new();
    for (keys, culprit, answer, expected) in cases {
        let script = move |asked: &Asked| match role(asked) {
            role if role == culprit => answer.clone(),
            "agent" => Say::text("Done.").into(),
            "reporter" => Say::report("[E1]").into(),
            _ => Say::contract("stop", "").into(),
        };

        let ended = ending(&after_a_good_edit(&format!("{CONTROLLED}{keys}"), script).0);

        assert!(ended.starts_with(&format!("passed false 1 {expected}")), "{ended} is not {expected}");
        assert!(endings.insert(ended), "{expected} is not a reason of its own");
    }
}

#[test]
fn each_invalid_contract_is_its_own_violation() {
    let altered = |pointer: &str, value| {
        let mut contract = contract("advance", "Go on.");
        *contract.pointer_mut(pointer).unwrap() = value;
        Say::text(contract)
    };
    let invalid = |say: Say, why: &str| -> Case {
        (
            "",
            "controller",
            say.into(),
            format!("violation the controller's contract is not valid{why}").leak(),
        )
    };

    assert_each_ends_its_own_way(vec![
        invalid(Say::text("Stop."), ": it holds no JSON object"),
        invalid(Say::text("{\"action\": \"st").cut(), ", and was cut off at the token cap"),
        invalid(Say::text(json!({"action": "stop"})), ": missing field `rationale`"),
        invalid(Say::text(json!({"mood": "good"})), ": unknown field `mood`"),
        invalid(altered("/action", json!("retry")), ": unknown variant `retry`"),
        invalid(altered("/action", json!("stop")), ": `stop` takes a null instruction"),
        invalid(altered("/worker_instruction", json!(null)), ": only `stop` has no instruction"),
        invalid(altered("/worker_instruction/goal", json!(" ")), ": the goal is blank"),
        invalid(
            altered("/worker_instruction/completion_condition", json!("")),
            ": the completion condition is blank",
        ),
    ]);
}

#[test]
fn each_misuse_of_tools_is_its_own_violation() {
    let two = || Say::call("list_files", "{}").and_call("list_files", "{}").into();

    assert_each_ends_its_own_way(vec![
        ("", "controller", Say::bash("true").into(), "violation the controller called a tool"),
        ("one_tool_call = true", "agent", two(), "violation the agent made 2 tool calls"),
        ("one_tool_call = true", "reporter", two(), "violation the reporter made 2 tool calls"),
        ("", "agent", Say::call("bash", "{").into(), "violation the agent gave 5 unusable replies"),
        ("", "reporter", Say::bash("true").into(), "violation the reporter gave 5 unusable replies"),
    ]);
}

#[test]
fn each_limit_and_each_overflow_is_its_own_reason() {
    let endless = Answer::from(Say::call("search", json!({"pattern": "x"})));

    assert_each_ends_its_own_way(vec![
        ("limits.turns = 3", "agent", Say::bash("true").into(), "limit turns"),
        ("limits.time = 2", "agent", Say::bash("sleep 600").into(), "limit time"),
        ("limits.rounds = 2", "controller", Say::contract("verify", "Again.").into(), "limit rounds"),
        ("limits.cost_usd = 0.007", "agent", Say::bash("true").into(), "limit cost_usd"),
        ("limits.reporter_turns = 2", "reporter", Say::report("[E2-E1]").into(), "limit reporter_turns"),
        (
            "limits = { reporter_time = 0.2, reporter_turns = 100000 }",
            "reporter",
            endless,
            "limit reporter_time",
        ),
        ("", "agent", overflow(), "context agent"),
        ("", "reporter", overflow(), "context reporter"),
        ("", "controller", overflow(), "context controller"),
    ]);
}

#[test]
fn a_controller_that_takes_too_long_is_told_from_an_agent_that_does() {
    let (row, _) = after_a_good_edit(&format!("{CONTROLLED}limits.time = 5"), |asked| match role(asked) {
        "agent" => Say::text("Done."),
        "reporter" => Say::report("[E1]"),
        _ => {
            std::thread::sleep(std::time::Duration::from_secs(6));
            Say::contract("stop", "")
        }
    });

    assert_eq!(ending(&row), "passed false 1 limit time, of the controller");
}
