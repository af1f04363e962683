//! Which reward decides a verdict, and what a missing one means.

use loopyard_testkit::{Folder, ModelServer, Say};
use serde_json::{Value, json};

use super::{BASELINES, VERIFIER, project, rewards, saying};
use crate::project::{Project, SOLO, fields};

/// Gives a right answer nine tenths of one reward, and little of another, on which less is better.
const SEVERAL: &str = r#"grep -q mended answer; echo "{\"tests\": 0.$((9 * ($? == 0))), \"verbosity\": 0.2}" >/logs/verifier/reward.json"#;

#[test]
#[ignore = "needs Docker"]
fn a_sweep_is_asked_which_of_several_rewards_decides_before_a_model_is_called() {
    let server = saying(Vec::new());
    let project = project(&server, "", SEVERAL, SOLO);

    project.run("run sweep.toml").expect(3).says("`tests`, `verbosity`").says("Set `reward`");
    assert_eq!(server.calls(), 0);

    project.set_sweep(&server.url(), "reward = 'tests'\npass_at = 0.8", BASELINES);
    project.run("run sweep.toml").expect(0);
    assert_eq!(
        rewards(&project.rows("")),
        ["own idle 0.0 failed finished", "own reference 0.9 passed finished"]
    );

    let stricter = project.run("report test --pass-at 0.95 --arm reference --json").expect(0).json();
    assert_eq!(stricter["arms"][0]["ssr"], 0.0);
    project.run("report test --reward test").expect(2).says("`tests`");
}

#[test]
#[ignore = "needs Docker"]
fn where_the_solution_gets_its_reward_a_missing_one_is_a_failure() {
    let verifier = "set -e; grep -q mended answer; echo 1 >/logs/verifier/reward.txt";
    let project = project(&saying(Vec::new()), "", verifier, BASELINES);

    project.run("run sweep.toml").expect(0);

    assert_eq!(
        rewards(&project.rows("")),
        ["own idle 0.0 failed finished", "own reference 1.0 passed finished"]
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_tasks_own_time_is_the_default_and_a_sweep_may_cut_it() {
    let limits = loopyard_core::Limits::default();
    let long = limits.time * 3;
    assert_eq!(limits.time_for(Some(long)), long);

    let server = saying(vec![Say::bash("sleep 30")]);
    let project = project(&server, "[agent]\ntimeout_sec = 90000", VERIFIER, "");
    project.set_sweep(&server.url(), "limits.time = '1s'", SOLO);

    assert_eq!(fields(&project.only_row(), "stop stop_detail"), "limit time");
}

fn trial(task: &str, rewards: Value, exception: Option<&str>) -> String {
    let trial = json!({
        "task_name": task,
        "trial_name": task,
        "agent_info": {"name": "agent"},
        "verifier_result": {"rewards": rewards},
        "exception_info": exception.map(|kind| json!({"exception_type": kind, "exception_message": "So."})),
    });
    trial.to_string()
}

#[test]
fn a_job_with_several_rewards_is_scored_by_the_one_that_is_named() {
    let project = Project(Folder::with(&[
        ("job/a/result.json", &trial("a", json!({"tests": 1, "verbosity": 0.2}), None)),
        ("job/b/result.json", &trial("b", json!({"tests": 0.8, "verbosity": 1}), None)),
    ]));
    let ssr =
        |line: &str| project.run(&format!("report {line} --json")).expect(0).json()["arms"][0]["ssr"].clone();

    for line in [
        "report job",
        "import job",
        "compare job job",
        "import job --reward test",
        "report job --reward test",
    ] {
        project.run(line).expect(2).says("`tests`");
    }
    project.run("import job --reward tests").expect(0);

    assert_eq!([ssr("job --reward tests"), ssr("job --reward tests --pass-at 0.8")], [0.5, 1.0]);
    std::fs::remove_dir_all(project.0.join("job")).unwrap();
    assert_eq!(
        [ssr("job"), ssr("job --pass-at 0.8"), ssr("job --reward verbosity --pass-at 2")],
        [0.5, 1.0, 0.0]
    );
}

#[test]
fn in_a_job_a_missing_reward_is_a_failure_only_where_the_verifier_is_seen_to_work() {
    let missing = Some("RewardFileNotFoundError");
    let project = Project(Folder::with(&[
        ("job/1/result.json", &trial("a", json!({"reward": 1}), None)),
        ("job/2/result.json", &trial("a", Value::Null, missing)),
        ("job/3/result.json", &trial("b", Value::Null, missing)),
    ]));

    project.run("import job --name test").expect(0);

    assert_eq!(
        rewards(&project.rows("")),
        ["a agent 0.0 failed finished", "a agent 1.0 passed finished", "b agent null null error"]
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_race_on_rewards_stops_the_arm_that_earns_less_though_both_always_pass() {
    let server = ModelServer::start(|asked| match (asked.turn(), asked.model()) {
        (0, "agent") => Say::bash("echo 5 >answer"),
        (0, _) => Say::bash("echo 80 >answer"),
        _ => Say::text("Done."),
    });
    let verifier = "read -r it <answer; case $it in broken) it=-20 ;; mended) it=100 ;; esac; \
                    echo $it >/logs/verifier/reward.txt";
    let project = project(&server, "", verifier, "");
    let keys = "repeats = 8\nconcurrency = 1\nadaptive = { top = 1, metric = 'reward', stop_winners = true }";
    project.set_sweep(
        &server.url(),
        keys,
        "[[arms]]\nloop = 'solo'\nagent = ['lab/agent', 'lab/controller']\n",
    );

    let report = project.run("run sweep.toml --json").expect(0).json();

    assert_eq!(report["settings"][0]["ranked_by"], "reward");
    for (arm, expected, reward) in [(0, "lab/controller true 1.0", 80.0), (1, "lab/agent false 1.0", 5.0)] {
        let arm = &report["arms"][arm];
        let [low, high] =
            ["estimated_reward_low", "estimated_reward_high"].map(|end| arm[end].as_f64().unwrap());
        assert_eq!(fields(arm, "arm is_winner ssr"), expected);
        assert!(arm["dropped"].as_u64() > Some(1) && (low..=high).contains(&reward), "{arm}");
    }
}
