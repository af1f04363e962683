//! Adaptive sweeps, and their rehearsal.

use loopyard_testkit::ModelServer;
use serde_json::{Value, json};

use crate::project::{Project, able_for, fields};

const ARMS: &str =
    "[[arms]]\nloop = 'solo'\nagent = ['lab/agent', 'lab/controller']\n[[arms]]\nloop = 'reference'\n";

#[test]
fn a_hopeless_arm_is_stopped_and_marked_and_a_rehearsal_foretells_the_trials() {
    let server = ModelServer::start(|asked| able_for(if asked.model() == "agent" { 22 } else { 2 }, asked));
    let project = Project::new(&server, "seed = 5\nconcurrency = 1\nadaptive.top = 1", ARMS);
    project.number_tasks(24);

    let report = project.run("run sweep.toml --json").expect(0).json();

    let arms: Vec<_> = report["arms"].as_array().unwrap().iter().map(|arm| fields(arm, "arm rank")).collect();
    assert_eq!(arms, ["reference null", "lab/agent 1", "lab/controller null"]);
    let (stopped, dropped) = (&report["arms"][2], report["savings"]["trials"].as_u64().unwrap());
    assert!(dropped >= 12 && stopped["dropped"] == dropped && stopped["graded"] == 24 - dropped, "{stopped}");
    assert!(report["savings"]["cost_usd"].as_f64().unwrap() >= 0.003 * dropped as f64);
    assert!(report["pairs"].as_array().unwrap().iter().all(|pair| !pair.to_string().contains("controller")));

    assert!(report["settings"][0]["always_solved"].as_array().unwrap().len() <= 2);

    // The mark survives an export, and each line that has the partial rate has the mark.
    project.0.write("rows.csv", project.run("export test --format csv").expect(0).out);
    let text = project.run("report rows.csv").expect(0).says("Stopping 1 arm early saved").out;
    let lines: Vec<_> = text.lines().filter(|line| line.contains("lab/controller")).collect();
    assert!(!lines.is_empty() && lines.iter().all(|line| line.contains("(stopped early)")), "{text}");
    project.run("rehearse rows.csv --top 1").expect(2).says("were stopped early");

    // Only the dropped trials are left to pay for.
    let calls = server.calls();
    project.set_sweep(&server.url(), "seed = 5", ARMS);
    project
        .run("run sweep.toml --reuse")
        .expect(0)
        .says(&format!("Reusing {} finished trials.", 72 - dropped));
    assert!((dropped..=dropped + 2).contains(&((server.calls() - calls) as u64)));

    let rehearsal = project.run("rehearse test --top 1 --runs 2 --seed 5 --json").expect(0).json();
    assert_eq!(
        fields(&rehearsal["runs"][0], "chosen trials"),
        format!("{} {}", json!(["lab/agent"]), 48 - dropped)
    );
}

#[test]
fn a_rehearsal_of_a_bare_results_file_counts_ties_as_right_and_refuses_what_cannot_be_raced() {
    let server = ModelServer::start(|asked| able_for(0, asked));
    let project = Project::new(&server, "", "");
    let row = |arm: usize, task: usize| {
        format!("arm{arm},t{task},{}\n", (task * 7 + arm) % 10 < [1, 8, 8, 2, 9][arm])
    };
    project.0.write(
        "all.csv",
        "arm,task,success\n".to_owned() + &String::from_iter((0..1000).map(|at| row(at % 5, at / 5))),
    );

    let rehearsal = project.run("rehearse all.csv --top 2 --runs 40 --json").expect(0).json();

    assert_eq!(rehearsal["best"], json!(["arm4", "arm1", "arm2"]));
    let runs = rehearsal["runs"].as_array().unwrap();
    let is_short =
        |run: &Value| run["chosen"].as_array().unwrap().len() == 2 && run["trials"].as_u64() < Some(700);
    assert!(
        runs.len() == 40 && runs.iter().all(is_short) && rehearsal["accuracy"].as_f64() >= Some(0.95),
        "{rehearsal}"
    );
    project.run("rehearse all.csv --top 5").expect(2).says("takes from 6 to");
    project.run("rehearse all.csv --top 1 --risk 0.5").expect(2).says("at most 0.05");
}
