//! Providers, sandboxes, disks and budgets that fail, none of which is a model's failure.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use loopyard_testkit::{Answer, ModelServer, RedisServer, eventually, free_port};
use serde_json::json;

use crate::project::{Project, SOLO, diligent, fields, providers};

/// A diligent model that, after its first answer, gives an error until it is fixed.
fn failing_with(error: Answer) -> (ModelServer, Arc<AtomicBool>) {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_fixed);
    let server = ModelServer::start(move |asked| {
        if asked.number == 0 || flag.load(Ordering::SeqCst) { diligent(asked).into() } else { error.clone() }
    });
    (server, is_fixed)
}

#[test]
fn a_missing_key_or_an_unreachable_provider_is_reported_before_anything_runs() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 1000", SOLO);

    project.0.write(
        "keyed.toml",
        project.0.read("sweep.toml").replace("retries = 0", "api_key_env = 'LAB_API_KEY'"),
    );
    project.run("run keyed.toml").expect(2).says("Set the environment variable LAB_API_KEY");
    project.set_sweep(&format!("http://127.0.0.1:{}/v1", free_port()), "repeats = 1000", SOLO);
    project
        .run("run sweep.toml")
        .expect(2)
        .says("the provider `lab` cannot be used: cannot reach http://127.0.0.1");

    assert_eq!((project.run("list --json").json(), server.calls()), (json!([]), 0));
}

#[test]
fn a_key_that_a_servers_worker_lacks_is_reported_at_once_and_nothing_is_scored() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", "");
    project.0.write("sweep.toml", format!("name = 'test'\ntasks = ['tasks/*']\nrepeats = 1000\n{SOLO}"));
    project.0.write(
        "providers.toml",
        providers(&server.url()).replace("retries = 0", "api_key_env = 'LAB_API_KEY'"),
    );
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address} --slots 2"));

    project
        .run(&format!("run sweep.toml --server {address}"))
        .expect(3)
        .says("Set the environment variable LAB_API_KEY");

    assert_eq!((project.rows("").len(), server.calls()), (0, 0));
}

#[test]
fn an_empty_account_pauses_its_provider_while_other_arms_go_on() {
    let (server, is_fixed) = failing_with(Answer::error(
        429,
        json!({"error": {"code": "insufficient_quota", "message": "Pay up."}}),
    ));
    let project =
        Project::new(&server, "repeats = 5\nconcurrency = 1", &format!("{SOLO}[[arms]]\nloop = 'idle'"));

    project
        .run("run sweep.toml")
        .expect(3)
        .says("The provider `lab` is paused: HTTP 429: Pay up (calling `lab/agent`)");
    assert_eq!(project.rows("").iter().map(|row| fields(row, "arm")).collect::<Vec<_>>(), ["idle"; 5]);
    assert_eq!(server.calls(), 2);

    is_fixed.store(true, Ordering::SeqCst);
    project.run("run sweep.toml").expect(0);
    let solo: Vec<_> =
        project.rows("").iter().step_by(2).map(|row| fields(row, "success attempts billed_usd")).collect();
    assert_eq!(solo, ["true 1 0.006"; 5]);
}

#[test]
fn faults_use_up_the_attempts_and_retry_goes_on_from_the_work_that_was_paid_for() {
    let (server, is_fixed) = failing_with(Answer::error(503, "Down."));
    let project = Project::new(&server, "", &format!("{SOLO}[[arms]]\nloop = 'idle'"));

    project.run("run sweep.toml").expect(3).says("loopyard retry");
    let before = project.rows("");
    assert_eq!(
        fields(&before[0], "verdict success stop attempts cost_usd billed_usd"),
        "null null error 3 null 0.003"
    );

    is_fixed.store(true, Ordering::SeqCst);
    project.run("retry test").expect(0);
    let after = project.rows("");
    assert_eq!(
        (fields(&after[0], "success attempts billed_usd"), &after[1]),
        ("true 4 0.006".into(), &before[1])
    );
}

#[test]
fn three_of_ten_sandboxes_that_cannot_start_are_three_errors_exported_as_null() {
    let project = Project::new(&ModelServer::start(diligent), "", "[[arms]]\nloop = 'reference'");
    (1..10).for_each(|task| project.add_task(&task.to_string()));
    for task in 1..=3 {
        // Nothing can be mounted among the host's read-only programs.
        project.0.write(
            &format!("tasks/{task}/task.toml"),
            "environment.workdir = '/usr/nowhere'\ntests.command = 'true'",
        );
    }

    let report =
        project.run("run sweep.toml --json").expect(3).says("the sandbox failed while starting").json();

    assert_eq!(
        fields(&report["arms"][0], "trials graded ssr ssr_worst stops"),
        r#"10 7 1.0 0.7 {"finished":7,"error":3}"#
    );
    assert_eq!(
        project
            .rows("")
            .iter()
            .filter(|row| fields(row, "success verdict stop") == "null null error")
            .count(),
        3
    );
    assert_eq!(project.run("export test --format csv").out.matches(",,error,").count(), 3);
    project.assert_clean();
}

#[test]
fn a_worker_on_a_nearly_full_disk_takes_no_trial_and_says_so() {
    let project = Project::new(&ModelServer::start(diligent), "", "");
    project.0.write("sweep.toml", "name = 'test'\ntasks = ['tasks/*']\n[[arms]]\nloop = 'idle'");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0");
    project.run(&format!("run sweep.toml --detach --server {address}")).expect(0);

    let mut full = project.start(&format!("worker --server {address} --min-free-disk 1000PB"));

    full.wait_to_say("the disk is nearly full");
    eventually("the sweep says that it waits", || {
        project.run(&format!("list --json --server {address}")).out.find("No worker is free")
    });
    assert_eq!(project.run("trials test --json").json(), json!([]));
}

#[test]
fn a_budget_is_never_passed_and_a_larger_one_finishes_the_same_trials() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 20\nconcurrency = 8\nbudget_usd = 0.05", SOLO);

    project.run("run sweep.toml").expect(3).says("The budget has").says("--budget-usd");
    assert!((10..=16).contains(&server.calls()), "{} calls at $0.003", server.calls());
    assert!(project.rows("").iter().all(|row| row["success"] == true));

    project.set_sweep(&server.url(), "repeats = 20", SOLO);
    project.run("run sweep.toml").expect(3).says("keeps its budget of $0.05");

    let report = project.run("resume test --budget-usd 1 --json").expect(0).json();
    assert_eq!((fields(&report["arms"][0], "successes billed_usd"), server.calls()), ("20 0.12".into(), 40));
}

#[test]
fn a_redis_that_another_home_is_leading_is_not_taken_over_by_mistake() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", SOLO);
    let (mut coordinator, _) = project.serve(&format!("--listen 127.0.0.1:0 --redis {}", redis.url()));

    project
        .run(&format!("run sweep.toml --home other --redis {}", redis.url()))
        .expect(2)
        .says("another coordinator is using this Redis");

    assert!(!coordinator.has_ended());
}
