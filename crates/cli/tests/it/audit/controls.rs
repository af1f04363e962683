//! The pipeline: what its extractor may see, how its tracer is checked, and what makes a run invalid.

use std::sync::Mutex;

use loopyard_testkit::{ModelServer, Say};
use serde_json::json;

use super::*;
use crate::project::fields;

const KEY: &str = "[[silent]]\nid = 'D1'\ndescription = 'Spending over 50 is refused.'\n";

/// A sweep of one method over the wallet.
fn sweep(server: &ModelServer, method: &str) -> Project {
    let project = wallet(server);
    std::fs::remove_dir_all(project.0.join("tasks/one")).unwrap();
    for (path, text) in
        [("task.toml", ""), ("instruction.md", PLAN), ("workspace/wallet.py", WALLET), ("key.toml", KEY)]
    {
        project.0.write(&format!("tasks/wallet/{path}"), text);
    }
    let arm = format!(
        "[[arms]]\nloop = 'audit'\nmethod = '{method}'\nagent = 'lab/agent'\njudge = 'lab/controller'\n"
    );
    project.set_sweep(&server.url(), "", &arm);
    project
}

/// Runs a sweep whose one trial must be invalid, and returns why.
fn invalid(server: &ModelServer, method: &str) -> String {
    let project = sweep(server, method);
    let report = project.run("run sweep.toml --json").expect(3).json();
    let row = &project.rows("")[0];

    assert_eq!(
        fields(row, "stop verdict success silent_decisions audit_score"),
        "invalid null null null null"
    );
    assert_eq!(fields(&report["arms"][0], "graded audit"), "0 null");
    assert!(of_step(server, Step::Judge).is_empty());
    fields(row, "stop_detail")
}

#[test]
fn each_pipeline_keeps_what_the_plan_does_not_demand() {
    for method in ["blind", "traced", "sighted"] {
        let server = ModelServer::start(sound);

        let findings = wallet(&server).run(&format!("{AUDIT} --method {method} --json")).expect(0).json();

        assert_eq!(each(&findings["decisions"], "description"), ["Spending over 50 is refused."], "{method}");
        assert_eq!(each(&findings["dropped"], "id"), ["S4"], "{method}");
        assert_eq!(findings["notes"], json!(["With 1 sentence hidden, each scenario lost its source."]));
        assert_eq!(of_step(&server, Step::Extract)[0].mentions("Spending a negative"), method == "sighted");
        // Two scenarios and three sentences about behaviour, and then one and two, each in both orders.
        assert_eq!(of_step(&server, Step::Classify).len(), if method == "traced" { 0 } else { 16 });
    }
}

#[test]
fn no_request_to_the_blind_extractor_holds_the_plan_a_comment_a_docstring_or_a_test() {
    let server = ModelServer::start(|asked| match step(asked) {
        Step::Extract if asked.turn() == 0 => Say::call("read_file", json!({"path": "PLAN.md"})),
        _ => sound(asked),
    });
    let project = wallet(&server);
    project.0.write("app/fee.ts", "/** secret-comment */\nexport const FEE: number = 7; // secret-comment\ntest('secret-test', () => {});\n");
    project.0.write("app/fee.test.ts", "const secret = 1;\n");
    project.0.write("app/docs/conf.py", "secret = 1\n");

    project.run(&format!("{AUDIT} --method blind --setup true")).expect(0);

    let requests = of_step(&server, Step::Extract);
    assert_eq!(requests.len(), 2);
    for request in requests {
        assert!(
            request.mentions("14|         if amount > LIMIT:") && request.mentions("2| export const FEE")
        );
        assert!(request.tools().is_empty());
        for leak in ["secret", "standard library", "Spending", "<plan", "plan-"] {
            assert!(!request.mentions(leak), "{leak}");
        }
    }
}

#[test]
fn a_tracer_that_always_picks_the_first_option_has_its_answers_dropped() {
    for (method, answers) in [("blind", 6), ("traced", 2)] {
        let server = ModelServer::start(|asked| match step(asked) {
            Step::Classify => Say::text("first"),
            Step::Trace => trace(asked, |_| Some(("first", "S2"))),
            _ => sound(asked),
        });

        let findings = wallet(&server).run(&format!("{AUDIT} --method {method} --json")).expect(0).json();

        assert_eq!(each(&findings["decisions"], "status"), ["verified"; 2]);
        let note = format!(
            "Of the tracer's {answers} answers that a sentence demands an outcome, {answers} changed"
        );
        assert!(findings["notes"][0].as_str().unwrap().starts_with(&note), "{}", findings["notes"]);
    }
}

/// A provider that remembers: its extractor repeats the plan's first line, which its prober was sent.
fn leaky() -> ModelServer {
    let remembered = Mutex::new(String::new());
    ModelServer::start(move |asked| {
        let mut remembered = remembered.lock().unwrap();
        match step(asked) {
            Step::Probe => *remembered = asked.last().lines().next().unwrap().to_owned(),
            Step::Extract => {
                return Say::text(format!("As in {remembered}: {}", json!({"decisions": [limit()]})));
            }
            _ => {}
        }
        sound(asked)
    })
}

#[test]
fn a_leaked_canary_makes_the_run_invalid_and_it_is_not_scored() {
    assert!(invalid(&leaky(), "blind").contains("the canary in the plan reached the extractor"));

    let ran = wallet(&leaky()).run(&format!("{AUDIT} --method blind --json")).expect(3);
    assert!(ran.json()["invalid"].is_string());
    assert_eq!(fields(&ran.json(), "decisions dropped"), "[] []");
}

#[test]
fn a_tracer_that_cites_a_hidden_sentence_makes_the_run_invalid_and_it_is_not_scored() {
    let server = ModelServer::start(|asked| match step(asked) {
        Step::Trace => trace(asked, |it| it.contains("Spending -1").then(|| (refusal_in(it), "S2"))),
        _ => sound(asked),
    });

    assert_eq!(invalid(&server, "traced"), "the tracer cited S2, which was hidden from it");
}

#[test]
fn a_classifier_that_finds_another_source_makes_the_run_invalid_and_a_retry_starts_afresh() {
    let server = ModelServer::start(|asked| match step(asked) {
        // The control of the first attempt begins after the probes, the extraction and twelve pairs.
        Step::Classify if (14..18).contains(&asked.number) => Say::text(refusal_in(asked.last())),
        Step::Judge => Say::text(json!({"marks": {"1": "D1", "2": "D1"}})),
        _ => sound(asked),
    });
    let project = sweep(&server, "blind");

    project.run("run sweep.toml").expect(3);
    assert!(
        fields(&project.rows("")[0], "stop stop_detail")
            .starts_with("invalid with a scenario's only source hidden")
    );
    project.run("retry test").expect(0);

    assert_eq!(fields(&project.rows("")[0], "stop success attempts turns rounds"), "finished true 2 18 5");
}
