//! How each controller behaves, and the grading of each round behind that.

use loopyard_testkit::{ModelServer, Say, eventually, processes_mentioning};
use serde_json::{Value, json};

use super::obedient;
use crate::project::{FIX_COMMAND, Project, fields, role};

const ARMS: &str =
    "[[arms]]\nloop = 'controlled'\nagent = 'lab/agent'\ncontroller = ['lab/hasty', 'lab/wary']\n";

fn server() -> ModelServer {
    ModelServer::start(|asked| match (role(asked), asked.model(), asked.turn()) {
        ("controller", "wary", 0) => Say::contract("advance", &format!("$ {FIX_COMMAND}")),
        ("controller", "wary", 1) => Say::contract("verify", "$ cat answer"),
        ("controller", "wary", 2) => Say::contract("advance", "$ touch polished"),
        ("controller", ..) => Say::contract("stop", ""),
        _ => obedient(asked),
    })
}

/// Each controller's, the best first.
fn behaviours(report: &Value) -> Vec<String> {
    let names = "trials advance verify stop failing_stops unverified_stops rounds_after_passing";
    report["arms"].as_array().unwrap().iter().map(|arm| fields(&arm["behaviour"], names)).collect()
}

/// Of the wary controller's first trial.
fn passed_by_round(project: &Project) -> Value {
    let shown = project.run(&format!("show {} --json", fields(&project.rows("")[1], "trial"))).json();
    shown["round_results"].as_array().unwrap().iter().map(|round| round["tests_passed"].clone()).collect()
}

#[test]
fn a_report_counts_contracts_bad_stops_and_with_graded_rounds_those_after_the_work_passed() {
    let server = server();
    let project = Project::new(&server, "repeats = 2", ARMS);
    assert_eq!(
        behaviours(&project.run("run sweep.toml --json").json()),
        ["2 4 2 2 0 0 null", "2 0 0 2 2 2 null"]
    );

    project.set_sweep(&server.url(), "repeats = 2\ngrade_rounds = true", ARMS);
    assert_eq!(behaviours(&project.run("run sweep.toml --json").json()), ["2 4 2 2 0 0 4", "2 0 0 2 2 2 0"]);

    assert_eq!(passed_by_round(&project), json!([0, 1, 1, 1]));
    project.run("report test --full").says("2.00 a trial");
}

#[test]
fn a_regrade_grades_each_round_again() {
    let server = server();
    let project = Project::new(&server, "grade_rounds = true", ARMS);
    project.run("run sweep.toml").expect(0);
    let calls = server.calls();

    project.0.write("tasks/one/solution/polished", "");
    project.0.write("tasks/one/grading/check.sh", "test -f polished");
    let report = project.run("regrade test --json").expect(0).json();

    assert_eq!((behaviours(&report)[0].as_str(), server.calls()), ("1 2 1 1 0 0 0", calls));
    assert_eq!(passed_by_round(&project), json!([0, 0, 0, 1]));
}

#[test]
fn a_crash_while_a_round_is_graded_does_not_buy_that_round_again() {
    let server = server();
    let project = Project::new(&server, "grade_rounds = true", &ARMS.replace("'lab/hasty', ", ""));
    project.0.write("tasks/one/grading/check.sh", "grep -q mended answer || { sleep 2.017; exit 1; }");

    let mut run = project.start("run sweep.toml");
    eventually("the first round is being graded", || processes_mentioning("2.017").pop());
    let sweep = project.run("list --json").json()[0]["sweep"].as_str().unwrap().to_owned();
    eventually("its contract is stored", || {
        project.run(&format!("show {sweep}-0 --transcript")).out.contains("advance the work").then_some(())
    });
    run.kill();

    assert_eq!(behaviours(&project.run("run sweep.toml --json").json()), ["1 2 1 1 0 0 2"]);
    assert_eq!(
        server.asked().iter().filter(|asked| role(asked) == "controller" && asked.turn() == 0).count(),
        1
    );
    project.run(&format!("show {sweep}-0 --round 1 --tests")).says("0 of 1 required passed");
}
