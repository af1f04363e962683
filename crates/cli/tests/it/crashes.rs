//! Processes that are killed, interrupted or cut off.

use std::process::Command;

use loopyard_testkit::{
    DOCKER_IMAGE, ModelServer, RedisServer, Say, docker_host, eventually, free_port, processes_mentioning,
};
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, Ran, SOLO, diligent, fields, wait_for_requests};

/// A diligent model that answers so many requests, and then no more until the gate is opened.
fn stalling_after(requests: usize) -> (ModelServer, CancellationToken) {
    let gate = CancellationToken::new();
    let held = gate.clone();
    (
        ModelServer::start(move |asked| {
            if asked.number < requests { diligent(asked) } else { diligent(asked).after(&held) }
        }),
        gate,
    )
}

fn wait_until_billed(project: &Project, dollars: f64) {
    eventually("the calls are in the journal", || {
        (project.run("list --json").json()[0]["billed_usd"] == dollars).then_some(())
    });
}

fn containers(project: &Project) -> usize {
    let filter = format!("label=loopyard.installation={}", project.0.read("home/installation"));
    let listed = Command::new("docker")
        .args(["--host", &docker_host(), "ps", "-aq", "--filter", &filter])
        .output()
        .unwrap();
    assert!(listed.status.success());
    String::from_utf8_lossy(&listed.stdout).lines().count()
}

/// Kills a run during its fourth trial, runs it again, and looks at what is left in between.
fn kill_and_run_again(keys: &str, flags: &str, between: impl FnOnce(&Project)) -> Project {
    let (server, gate) = stalling_after(7);
    let project = Project::new(&server, &format!("repeats = 6\nconcurrency = 1\n{keys}"), SOLO);
    project.0.write(
        "tasks/one/task.toml",
        format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = 'sh check.sh'"),
    );

    let mut first = project.start(&format!("run sweep.toml {flags}"));
    wait_for_requests(&server, 8);
    eventually("the calls are in the journal", || {
        (project.run(&format!("list --json {flags}")).json()[0]["billed_usd"] == 0.021).then_some(())
    });
    first.kill();
    let finished = project.rows(flags);
    between(&project);

    gate.cancel();
    project.run(&format!("run sweep.toml {flags}")).expect(0).says("with 3 of 6 trials done");

    let rows = project.rows(flags);
    assert_eq!((finished.len(), &finished[..]), (3, &rows[..3]));
    let [usual, hit] = ["true 1 0.006 0.006 0", "true 2 0.006 0.009 1"];
    let found: Vec<_> =
        rows.iter().map(|row| fields(row, "success attempts cost_usd billed_usd unpriced_calls")).collect();
    assert_eq!(found, [usual, usual, usual, hit, usual, usual]);
    assert_eq!(server.calls(), 8 + 3 * 2);

    let news = project.run(&format!("watch test --from-start --json {flags}")).expect(0).out;
    assert_eq!(news.matches(r#""kind":"result""#).count(), 6);
    project.assert_clean();
    project
}

#[test]
fn after_kill_9_the_same_run_finishes_each_trial_once_and_leaves_nothing() {
    kill_and_run_again("", "", |project| {
        assert_eq!(project.run("list --json").json()[0]["phase"], "interrupted");
        assert_eq!(std::fs::read_dir(project.0.join("home/scratch")).unwrap().count(), 1);
    });
}

#[test]
fn so_it_does_with_redis() {
    let redis = RedisServer::start(&[]);
    kill_and_run_again("", &format!("--redis {}", redis.url()), |_| {});
}

#[test]
#[ignore = "needs Docker"]
fn so_it_does_with_docker() {
    let project = kill_and_run_again("sandbox = 'docker'", "", |project| assert!(containers(project) > 0));
    assert_eq!(containers(&project), 0);
}

#[test]
fn ctrl_c_stores_the_work_and_running_again_buys_no_turn_twice() {
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash(&format!("{FIX_COMMAND}; sleep 86413")),
        _ => Say::text("Done."),
    });
    let project = Project::new(&server, "", SOLO);

    let first = project.start("run sweep.toml");
    eventually("the command runs", || processes_mentioning("sleep\u{0}86413").pop());
    first.interrupt();
    Ran::of(first).expect(3).says("Run the same command again");
    project.assert_clean();

    assert_eq!(
        fields(&project.only_row(), "success attempts turns billed_usd exceptions"),
        r#"true 1 2 0.006 ["resumed"]"#
    );
    assert!(server.asked()[1].last().contains("interrupted by the harness"));
}

#[test]
fn another_port_resumes_and_another_prompt_is_a_new_sweep() {
    let (old, new) = (stalling_after(0).0, ModelServer::start(diligent));
    let project = Project::new(&old, "", SOLO);
    project.run("run sweep.toml --detach").expect(0);
    project.0.write("own.md", "Mine.");

    project.set_sweep(&new.url(), "", &format!("{SOLO}prompts.agent = 'own.md'"));
    project.run("run sweep.toml").expect(0).says("the prompts of the arm `solo` changed");
    project.set_sweep(&new.url(), "concurrency = 7", SOLO);
    project.run("run sweep.toml").expect(0).says("Resuming");

    let sweeps = project.run("list --json").json();
    assert_eq!(
        sweeps.as_array().unwrap().iter().map(|sweep| fields(sweep, "phase")).collect::<Vec<_>>(),
        ["finished"; 2]
    );
}

#[test]
fn a_worker_and_a_client_outlast_their_coordinator_and_its_redis() {
    let (server, gate) = stalling_after(1);
    let (project, mut redis) =
        (Project::for_a_server(&server, "repeats = 2\nconcurrency = 1"), RedisServer::start(&[]));
    let flags =
        format!("--listen 127.0.0.1:{} --providers providers.toml --redis {}", free_port(), redis.url());
    let (mut coordinator, address) = project.serve(&flags);
    let _worker = project.start(&format!("worker --server {address}"));
    let run = project.start(&format!("run sweep.toml --server {address}"));

    wait_for_requests(&server, 2);
    coordinator.kill();
    redis.kill();
    gate.cancel();
    redis.revive();
    let _coordinator = project.serve(&flags);

    Ran::of(run).expect(0);
    let rows: Vec<_> = project
        .rows(&format!("--server {address}"))
        .iter()
        .map(|row| fields(row, "success attempts billed_usd"))
        .collect();
    assert_eq!((rows, server.calls()), (vec!["true 1 0.006".to_owned(); 2], 4));
}

#[test]
fn a_worker_that_was_cut_off_loses_its_trial_and_still_pays_for_its_calls() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server =
        ModelServer::start(
            move |asked| if asked.number == 1 { Say::text("Late.").after(&held) } else { diligent(asked) },
        );
    let project = Project::for_a_server(&server, "");
    let (_coordinator, address) =
        project.serve("--listen 127.0.0.1:0 --providers providers.toml --lease-seconds 4");
    let cut_off = project.start(&format!("worker --server {address}"));
    let run = project.start(&format!("run sweep.toml --server {address}"));

    wait_for_requests(&server, 2);
    wait_until_billed(&project, 0.003);
    cut_off.freeze();
    gate.cancel();
    let _other = project.start(&format!("worker --server {address}"));
    Ran::of(run).expect(0);
    cut_off.thaw();

    wait_until_billed(&project, 0.012);
    assert_eq!(fields(&project.rows("")[0], "success attempts cost_usd billed_usd"), "true 2 0.006 0.012");
    assert_eq!(project.run("watch test --from-start --json").out.matches(r#""kind":"result""#).count(), 1);
}
