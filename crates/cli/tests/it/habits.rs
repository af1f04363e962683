//! The small form of `scripts/habits`: a project in each language is mined with no flag, and an agent with every
//! habit passes with the fix and fails without it.

use std::process::Command;

use loopyard_testkit::output_of;

fn right_verdicts(project: &str) -> String {
    let mut command = Command::new("python3");
    command.args(["-B", "-m", "habits", env!("CARGO_BIN_EXE_loopyard"), "--small", project]);
    let said =
        output_of(command.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/lib")));
    said.split(" verdicts").next().unwrap().into()
}

#[test]
fn python_with_a_c_extension_and_a_generated_version() {
    assert_eq!(right_verdicts("python"), "2 of 2");
}

#[test]
fn typescript() {
    assert_eq!(right_verdicts("typescript"), "2 of 2");
}

#[test]
fn rust() {
    assert_eq!(right_verdicts("rust"), "2 of 2");
}

#[test]
fn c() {
    assert_eq!(right_verdicts("c"), "2 of 2");
}

#[test]
fn go() {
    assert_eq!(right_verdicts("go"), "2 of 2");
}
