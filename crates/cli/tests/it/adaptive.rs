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

    // It stays stopped under a filter by time, and gives no rate to a group.
    let recent = project.run("report test --since 2020-01-01 --json").expect(0).json();
    assert_eq!(recent["arms"], report["arms"]);
    let grouped = project.run("report test --by loop").expect(0).says("mixes a stopped arm").out;
    let line = grouped.lines().find(|line| line.contains("solo (stopped early)")).unwrap();
    assert!(!line.contains('%'), "{line}");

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

    // Pooled with the sweep that stopped it, the arm is whole.
    let pooled = project.run(&format!("report test {} --json", fields(&report, "sweep"))).expect(0).json();
    assert_eq!(fields(&pooled["arms"][2], "arm rank trials graded dropped"), "lab/controller 2 24 24 0");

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

/// Three arms, which solve the first 38, 24 and 21 of 40 tasks.
fn unequal(asked: &loopyard_testkit::Asked) -> loopyard_testkit::Say {
    let tasks = match asked.model() {
        "agent" => 38,
        "controller" => 24,
        _ => 21,
    };
    able_for(tasks, asked)
}

#[test]
fn a_history_puts_the_telling_tasks_first_and_the_winner_is_stopped_as_its_rehearsal_foretells() {
    const ARMS: &str = "[[arms]]\nloop = 'solo'\nagent = ['lab/agent', 'lab/controller', 'lab/weak']\n";
    let server = ModelServer::start(unequal);
    let project = Project::new(&server, "", ARMS);
    project.number_tasks(40);
    project.run("run sweep.toml").expect(0);
    project.0.write("earlier.csv", project.run("export test --format csv").expect(0).out);
    let rehearse =
        "rehearse earlier.csv --top 1 --runs 1 --seed 3 --history earlier.csv --stop-winners --json";
    let foretold = project.run(rehearse).expect(0).json()["runs"][0]["trials"].take();

    // The stored sweep, and its export, are the same history.
    for history in ["test", "earlier.csv"] {
        let keys = format!(
            "seed = 3\nconcurrency = 1\nadaptive = {{ top = 1, history = ['{history}'], stop_winners = true }}"
        );
        project.set_sweep(&server.url(), &keys, ARMS);
        let report = project.run("run sweep.toml --json").expect(0).json();

        let run: Vec<_> = project.rows("").into_iter().filter(|row| row["stop"] != "dropped").collect();
        let telling = run.iter().filter(|row| row["history_rate"].as_f64() < Some(0.8)).count();
        assert!(
            run.len() == foretold && run.len() < 60 && 3 * telling > 2 * run.len(),
            "{telling} of {}",
            run.len()
        );

        let winner = &report["arms"][0];
        assert_eq!(fields(winner, "arm is_winner rank"), "lab/agent true null");
        for (name, truth) in [("lab/agent", 0.95), ("lab/controller", 0.6), ("lab/weak", 0.525)] {
            let arm = report["arms"].as_array().unwrap().iter().find(|arm| arm["arm"] == name).unwrap();
            let [low, high] =
                ["estimated_ssr_low", "estimated_ssr_high"].map(|end| arm[end].as_f64().unwrap());
            assert!((low..=high).contains(&truth), "{name}: {low} to {high}");
        }
        project
            .run("report test")
            .expect(0)
            .says("lab/agent is among the best")
            .says("(one of the best)")
            .says("≈");
    }
}

#[test]
fn a_history_that_cannot_be_used_is_refused_before_anything_is_run() {
    let server = ModelServer::start(unequal);
    let project = Project::new(&server, "", ARMS);
    project.0.write("other.csv", "arm,task,success\na,elsewhere,true\n");

    for (keys, expected) in [
        ("history = ['absent.csv']", "absent.csv"),
        ("history = ['other.csv']", "no model's verdict on any of this sweep's tasks"),
        ("history = ['other.csv']", "such as `elsewhere`"),
        ("history = ['nightly']", "the history cannot be used: there is no sweep `nightly`"),
    ] {
        project.set_sweep(&server.url(), &format!("adaptive = {{ top = 1, {keys} }}"), ARMS);
        project.run("plan sweep.toml").expect(2).says(expected);
        project.run("run sweep.toml").expect(2).says(expected);
    }
    assert_eq!(server.calls(), 0);
}

#[test]
fn rewards_in_a_file_are_rehearsed_and_a_race_on_them_is_ranked_by_them() {
    let server = ModelServer::start(unequal);
    let project = Project::new(&server, "", "");
    // The arm that succeeds most earns least, and every reward is below 0.
    let row = |at: usize| {
        let (arm, task) = (at % 3, at / 3);
        format!("arm{arm},t{task},{},{},reward\n", arm == 2, -10 * arm as i32 - ((task + arm) % 7) as i32 - 1)
    };
    project.0.write(
        "all.csv",
        "arm,task,success,reward,raced_on\n".to_owned() + &String::from_iter((0..210).map(row)),
    );
    project.0.write("bare.csv", "arm,task,success\na,t,true\nb,t,false\n");

    let rehearsal = project.run("rehearse all.csv --top 1 --metric reward --runs 20 --json").expect(0).json();
    assert_eq!(fields(&rehearsal, "best accuracy"), r#"["arm0"] 1.0"#);
    assert!(
        rehearsal["share_of_trials"].as_f64() < Some(0.6)
            && rehearsal["interval_coverage"].as_f64() > Some(0.93)
    );
    project.run("rehearse bare.csv --top 1 --metric reward").expect(2).says("by the metric `reward`");

    let report = project
        .run("report all.csv --json")
        .expect(0)
        .says("arm0 has the highest mean reward, -4.000")
        .json();
    let (best, pair) = (&report["arms"][0], &report["reward_pairs"][0]);
    assert_eq!(fields(best, "arm rank rank_high"), "arm0 1 1");
    assert!(best["mean_reward"]["low"].as_f64() < Some(-4.0), "{best}");
    assert!((pair["difference"].as_f64().unwrap() - 10.0).abs() < 1e-9, "{pair}");
}

#[test]
fn a_winner_that_later_results_overturn_is_not_named() {
    let project = Project::new(&ModelServer::start(unequal), "", "");
    let results = |kept_solves: usize| {
        let row = |arm: &str, solves: usize, reason: &str, task: usize| match task {
            0..40 => format!("{arm},t{task},{},finished,\n", task % 10 < solves),
            _ => format!("{arm},t{task},,dropped,{reason} 1\n"),
        };
        let rows = |task| {
            row("kept", kept_solves, "among the best", task) + &row("out", 7, "ruled out of the best", task)
        };
        "arm,task,success,stop,stop_detail\n".to_owned() + &String::from_iter((0..50).map(rows))
    };
    project.0.write("sound.csv", results(9));
    project.0.write("overturned.csv", results(2));

    let [sound, overturned] = ["sound", "overturned"]
        .map(|name| project.run(&format!("report {name}.csv --json")).expect(0).json());

    assert_eq!(
        (fields(&sound["arms"][0], "arm is_winner"), &sound["warnings"]),
        ("kept true".into(), &json!([]))
    );
    assert_eq!(fields(&overturned["arms"][0], "arm is_winner"), "out false");
    assert!(overturned["warnings"][0].as_str().unwrap().starts_with("out was ruled out"), "{overturned}");
    assert!(!overturned["headline"].to_string().contains("kept"), "{overturned}");
    let narrowed = project.run("report overturned.csv --arm kept --arm out --json").expect(0).json();
    assert_eq!(narrowed["warnings"], json!([]));
    project.run("compare sound.csv overturned.csv").says("stopped early, on either side");
    project.run("correlate sound.csv overturned.csv").expect(2).says("was stopped early");
}
