//! A budget and a provider's limits, held by several workers together.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use loopyard_testkit::{Answer, ModelServer, Process, RedisServer, Say, eventually};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, Ran, SOLO, diligent, fields, providers, wait_for_requests};

/// What the model server's own price list charges for each of its replies.
const CALL_USD: f64 = 0.003;

fn workers(project: &Project, address: &str, count: usize, slots: usize) -> Vec<Process> {
    let start = |index| {
        project
            .start(&format!("worker --server {address} --slots {slots} --sandbox local --home worker{index}"))
    };
    (0..count).map(start).collect()
}

fn status(project: &Project, address: &str) -> Value {
    project.run(&format!("list --json --server {address}")).expect(0).json()[0].take()
}

#[test]
fn two_hundred_trials_on_four_workers_stay_within_a_budget_though_one_is_killed_and_resume_to_the_same_results()
 {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| {
        let say = match asked.turn() {
            0 | 1 => Say::bash("echo step >> steps"),
            2 if asked.mentions("[t0]") => Say::bash(&format!("test $(wc -l < steps) = 2 && {FIX_COMMAND}")),
            _ => Say::text("Done."),
        };
        say.after(&held)
    });
    let (project, redis) = (Project::for_a_server(&server, "repeats = 100"), RedisServer::start(&[]));
    project.number_tasks(2);
    // The most that a call is assumed to cost is then near what it does, so the budget is really approached.
    let prices = providers(&server.url()).replace("input = 2, output = 10", "input = 0, output = 30");
    project.0.write("providers.toml", prices);
    let (_coordinator, address) = project.serve(&format!(
        "--listen 127.0.0.1:0 --providers providers.toml --lease-seconds 10 --redis {}",
        redis.url()
    ));
    let mut workers = workers(&project, &address, 4, 50);

    let run = project.start(&format!("run sweep.toml --budget-usd 1.8 --server {address}"));
    wait_for_requests(&server, 200);
    assert_eq!(status(&project, &address)["running"], 200);
    workers[0].kill();
    gate.cancel();

    Ran::of(run).expect(3).says("--budget-usd");
    let (tally, paused) = (server.calls() as f64 * CALL_USD, status(&project, &address));
    assert!((1.2..=1.8 + 1e-9).contains(&tally), "the model server has charged ${tally}");
    assert!(
        fields(&paused, "phase ungraded") == "paused 0"
            && paused["charged_usd"].as_f64() >= Some(tally - 1e-9),
        "{paused}"
    );

    let results = || {
        let rows = project.rows(&format!("--server {address}"));
        rows.iter()
            .map(|row| fields(row, "task repeat trial_key verdict stop success turns cost_usd"))
            .collect::<Vec<_>>()
    };
    project.run(&format!("resume test --budget-usd 5 --server {address}")).expect(0);
    let resumed = results();
    project.run(&format!("run sweep.toml --server {address}")).expect(0);
    assert_eq!((resumed, status(&project, &address)["successes"].as_u64()), (results(), Some(100)));
}

#[test]
fn workers_and_sweeps_share_a_providers_calls_and_a_killed_worker_gives_its_own_back() {
    let (gate, is_open) = (CancellationToken::new(), Arc::new(AtomicBool::new(false)));
    let (held, seen) = (gate.clone(), Arc::clone(&is_open));
    let server = ModelServer::start(move |asked| {
        assert!(
            asked.number < 3 || seen.load(Ordering::SeqCst),
            "a fourth call came while three were under way"
        );
        diligent(asked).after(&held)
    });
    let project = Project::for_a_server(&server, "repeats = 4");
    project.0.write(
        "providers.toml",
        providers(&server.url()).replace("retries = 0", "retries = 0\nconcurrent_calls = 3"),
    );
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _runs = [(); 2].map(|()| project.start(&format!("run sweep.toml --new --server {address}")));

    let mut first = workers(&project, &address, 1, 3);
    wait_for_requests(&server, 3);
    let _second =
        project.start(&format!("worker --server {address} --slots 8 --sandbox local --home second"));
    eventually("the second worker's calls wait", || {
        project
            .run(&format!("list --json --server {address}"))
            .out
            .contains("Calls are waiting for `lab/agent`")
            .then_some(())
    });
    assert_eq!(server.calls(), 3);

    is_open.store(true, Ordering::SeqCst);
    first[0].kill();
    wait_for_requests(&server, 6);
    assert_eq!(server.calls(), 6);
}

#[test]
fn a_throttled_provider_does_not_hold_up_the_arms_on_another() {
    let (slow, quick) = (ModelServer::start(diligent), ModelServer::start(diligent));
    let elsewhere = format!("[providers.slow]\nbase_url = '{}'\nrequests_per_minute = 1\n", slow.url());
    let arms =
        format!("[[arms]]\nname = 'throttled'\nloop = 'solo'\nagent = 'slow/agent'\n{SOLO}{elsewhere}");
    let project = Project::new(&quick, "repeats = 12\nconcurrency = 4", &arms);

    let _run = project.start("run sweep.toml");
    wait_for_requests(&quick, 24);

    assert!(slow.calls() <= 3, "{} calls at one a minute", slow.calls());
}

#[test]
fn with_no_limit_set_refusals_narrow_the_calls_and_no_trial_is_lost_to_them() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| match asked.number {
        2..8 => Answer::Raw(429, vec![("retry-after-ms", "1".into())], "Rate limit reached".into()),
        _ => diligent(asked).after(&held).into(),
    });
    let project = Project::new(&server, "repeats = 8\nconcurrency = 8", SOLO);
    project.0.write("sweep.toml", project.0.read("sweep.toml").replace("retries = 0", "retries = 8"));

    // The two that were let in fill the window, so no other call is sent until they end.
    let mut run = project.start("run sweep.toml");
    run.wait_to_say("Calls are waiting for `lab/agent`");
    assert!(server.calls() <= 8, "{} calls", server.calls());
    gate.cancel();

    Ran::of(run).expect(0);
    assert!(project.rows("").iter().all(|row| fields(row, "success attempts") == "true 1"));
}
