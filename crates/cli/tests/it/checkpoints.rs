//! What becomes of a trial's work and spending when its worker, or the way to the journal, is lost.

use std::time::Duration;

use loopyard_api::{
    Client,
    pb::{
        DeliverRequest, Fault, Offer, Progress, SandboxKind, TakeJobsRequest, Update, progress::Kind,
        worker_service_client::WorkerServiceClient,
    },
};
use loopyard_core::Usage;
use loopyard_studies::RUNNERS;
use loopyard_testkit::{
    Answer, Asked, ModelServer, Process, RedisServer, Say, eventually, free_port, processes_mentioning,
};
use redis::Commands;
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, Ran, SOLO, diligent, fields, wait_for_requests};

/// Mends the task on its fourth turn, if the first one's file is still there.
fn stepwise(asked: &Asked) -> Say {
    match asked.turn() {
        turn @ 0..3 => Say::bash(&format!("touch step-{turn}")),
        3 => Say::bash(&format!("test -e step-0 && {FIX_COMMAND}")),
        _ => Say::text("Done."),
    }
}

/// A model that holds back its answer to one request until the gate is opened.
fn holding(number: usize, script: fn(&Asked) -> Say) -> (ModelServer, CancellationToken) {
    let gate = CancellationToken::new();
    let held = gate.clone();
    (
        ModelServer::start(
            move |asked| if asked.number == number { script(asked).after(&held) } else { script(asked) },
        ),
        gate,
    )
}

/// A coordinator on Redis, with the project's sweep submitted.
struct Served {
    project: Project,
    redis: RedisServer,
    coordinator: Process,
    flags: String,
    at: String,
    id: String,
}

impl Served {
    fn start(project: Project, lease_seconds: u32) -> Self {
        let (redis, port) = (RedisServer::start(&[]), free_port());
        let flags = format!(
            "--listen 127.0.0.1:{port} --providers providers.toml --lease-seconds {lease_seconds} --redis {}",
            redis.url()
        );
        let (coordinator, address) = project.serve(&flags);
        let at = format!("--server {address}");
        let id = project.run(&format!("run sweep.toml --detach {at}")).expect(0).out.trim().into();
        Self { project, redis, coordinator, flags, at, id }
    }

    fn worker(&self, flags: &str) -> Process {
        self.project.start(&format!("worker {} {flags}", self.at))
    }

    fn count(&self, kind: &str) -> usize {
        let mut client = redis::Client::open(self.redis.url()).unwrap();
        let all: redis::streams::StreamRangeReply =
            client.xrange_all(format!("loopyard:{{{}}}:events", self.id)).unwrap();
        all.ids.iter().filter(|entry| entry.get::<String>("kind").unwrap() == kind).count()
    }

    fn wait_for(&self, count: usize, kind: &str) {
        eventually(&format!("the journal has {count} of {kind}"), || {
            (self.count(kind) >= count).then_some(())
        });
    }

    /// Some fields of the only result, once the sweep is over.
    fn result(&self, names: &str) -> String {
        self.wait_for(1, "finished");
        assert_eq!(self.count("result"), 1);
        fields(&self.project.rows(&self.at)[0], names)
    }
}

const EVERY_STEP: &str = "--checkpoint-every 1ns";

/// Kills a worker while it waits for its fourth turn, and has another finish.
fn after_kill_9(environment: &str) -> (String, Vec<usize>) {
    let (server, _gate) = holding(3, stepwise);
    let project = Project::for_a_server(&server, "");
    project.0.write(
        "tasks/one/task.toml",
        format!("[environment]\n{environment}\n[tests]\ncommand = 'sh check.sh'"),
    );
    let served = Served::start(project, 4);

    let mut first = served.worker(EVERY_STEP);
    wait_for_requests(&server, 4);
    served.wait_for(3, "checkpoint");
    first.kill();
    let _second = served.worker("");

    (
        served.result("success attempts turns rounds cost_usd billed_usd exceptions"),
        server.asked().iter().map(Asked::turn).collect(),
    )
}

#[test]
fn another_worker_goes_on_from_inside_a_round_and_buys_no_finished_turn_again() {
    assert_eq!(after_kill_9(""), (r#"true 2 5 1 0.015 0.015 ["resumed"]"#.into(), vec![0, 1, 2, 3, 3, 4]));
}

#[test]
fn a_task_that_asks_to_restart_does_and_is_billed_for_both_tries() {
    let turns = vec![0, 1, 2, 3, 0, 1, 2, 3, 4];
    assert_eq!(after_kill_9("restart = true"), (r#"true 2 5 1 0.015 0.024 ["restarted"]"#.into(), turns));
}

#[test]
fn sigterm_stores_the_work_and_hands_the_lease_back_at_no_cost_in_attempts() {
    let (server, _gate) = holding(3, stepwise);
    let served = Served::start(Project::for_a_server(&server, ""), 3600);
    let mut first = served.worker("");
    wait_for_requests(&server, 4);

    first.terminate();
    assert_eq!(first.wait(), 0);
    let _second = served.worker("");

    assert_eq!(served.result("success attempts billed_usd exceptions"), r#"true 1 0.015 ["resumed"]"#);
}

#[test]
fn a_worker_keeps_its_work_and_buys_no_more_while_the_coordinator_is_away() {
    let (server, gate) = holding(0, stepwise);
    let mut served = Served::start(Project::for_a_server(&server, ""), 30);
    let mut worker = served.worker(EVERY_STEP);
    wait_for_requests(&server, 1);

    served.coordinator.kill();
    gate.cancel();
    worker.wait_to_say("cannot reach the coordinator");
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(server.calls(), 1);
    served.coordinator = served.project.serve(&served.flags).0;

    assert_eq!(served.result("success attempts billed_usd exceptions"), "true 1 0.015 []");
    served
        .project
        .run(&format!("show {}-0 --transcript {}", served.id, served.at))
        .expect(0)
        .says("touch step-2");
}

#[test]
fn a_dollar_then_a_crash_then_two_more_is_three_billed() {
    let dollar =
        |asked: &Asked| diligent(asked).using(Usage { input: 499_500, output: 100, ..Usage::default() });
    let (server, _gate) = holding(1, dollar);
    let served = Served::start(Project::for_a_server(&server, ""), 4);
    let mut first = served.worker("");
    wait_for_requests(&server, 2);
    served.wait_for(1, "call");

    first.kill();
    let _second = served.worker("");

    assert_eq!(served.result("success cost_usd billed_usd unpriced_calls"), "true 2.0 3.0 1");
}

/// The worker here is the test itself, which is the only way to stop one at just that point.
#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_dies_between_its_result_and_the_acknowledgement_leaves_one_result() {
    let server = ModelServer::start(diligent);
    let served = Served::start(Project::for_a_server(&server, ""), 4);
    let mut doomed =
        WorkerServiceClient::new(Client::to(served.at.trim_start_matches("--server ")).unwrap().channel());
    let offer = Offer {
        worker: "doomed".into(),
        sandbox: SandboxKind::Local.into(),
        loops: RUNNERS.loops.iter().map(|it| (it.name.into(), it.version)).collect(),
        slots: 1,
        ..Default::default()
    };
    let request = TakeJobsRequest { version: loopyard_core::VERSION.into(), offer: Some(offer) };
    let lease = doomed.take_jobs(request).await.unwrap().into_inner().assignments.remove(0).lease;

    // The result is on its way to a frozen Redis when its sender goes.
    let fault = Fault { reason: "its last words".into(), lasting: true };
    let update = Update { lease, number: 1, progress: Some(Progress { kind: Some(Kind::Fault(fault)) }) };
    served.redis.freeze();
    let request = DeliverRequest { updates: vec![update] };
    assert!(tokio::time::timeout(Duration::from_secs(1), doomed.deliver(request.clone())).await.is_err());
    served.redis.thaw();

    served.wait_for(1, "result");
    doomed.deliver(request).await.unwrap();
    assert!(served.result("stop_detail").ends_with("its last words") && served.count("fault") == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_of_another_release_is_given_no_job_and_is_told_why() {
    let server = ModelServer::start(diligent);
    let served = Served::start(Project::for_a_server(&server, ""), 4);
    let client = Client::to(served.at.trim_start_matches("--server ")).unwrap();
    let offer =
        Offer { worker: "other".into(), sandbox: SandboxKind::Local.into(), slots: 1, ..Default::default() };

    for version in ["0.0.1", "99.0.0"] {
        let request = TakeJobsRequest { version: version.into(), offer: Some(offer.clone()) };
        let refusal = WorkerServiceClient::new(client.channel()).take_jobs(request).await.unwrap_err();
        assert!(refusal.message().starts_with(&format!("the worker runs version {version} of Loopyard")));
    }
}

#[test]
fn a_task_that_kills_every_worker_ends_in_an_error_and_so_does_not_hold_up_its_sweep() {
    let server = ModelServer::start(|_| Say::bash("sleep 86417"));
    let served = Served::start(Project::for_a_server(&server, ""), 2);

    for _ in 0..8 {
        let mut worker = served.worker("");
        eventually("the command runs", || processes_mentioning("sleep\u{0}86417").pop());
        worker.kill();
        eventually("its sandbox ends", || processes_mentioning("sleep\u{0}86417").is_empty().then_some(()));
    }

    let _reaper = served.worker("");
    assert_eq!(
        served.result("verdict stop attempts stop_detail"),
        "null error 8 8 workers vanished while they ran it"
    );
}

#[test]
fn a_trial_that_restarts_does_not_buy_its_work_without_end_and_a_retry_starts_afresh() {
    // Its second turn meets an account with no credit, until the sixth try.
    let server = ModelServer::start(|asked| match asked.turn() {
        1 if asked.number < 10 => Answer::error(402, "no credit"),
        _ => diligent(asked).into(),
    });
    let project = Project::new(&server, "", SOLO);
    project.0.write("tasks/one/task.toml", "[environment]\nrestart = true\n[tests]\ncommand = 'sh check.sh'");

    for _ in 0..5 {
        project.run("run sweep.toml").expect(3).says("Fix the provider");
    }
    project.run("run sweep.toml").expect(3).says("after starting afresh 4 times");
    assert_eq!(server.calls(), 10);

    project.run("retry test").expect(0);
    assert_eq!(fields(&project.rows("")[0], "success exceptions"), r#"true ["restarted"]"#);
}

#[test]
fn a_blob_store_that_fails_is_told_of_and_loses_nothing() {
    let (server, gate) = holding(1, diligent);
    let served = Served::start(Project::for_a_server(&server, ""), 30);
    let _worker = served.worker("");
    wait_for_requests(&server, 2);

    let (blobs, aside) = (served.project.0.join("home/blobs"), served.project.0.join("home/aside"));
    std::fs::rename(&blobs, &aside).unwrap();
    std::fs::write(&blobs, "").unwrap();
    gate.cancel();
    eventually("the sweep says why it stands still", || {
        served
            .project
            .run(&format!("list --json {}", served.at))
            .out
            .contains("results are held back")
            .then_some(())
    });
    std::fs::remove_file(&blobs).unwrap();
    std::fs::rename(&aside, &blobs).unwrap();

    assert_eq!(served.result("success attempts billed_usd"), "true 1 0.006");
}

#[test]
fn a_name_that_two_unfinished_sweeps_have_is_never_guessed_and_another_user_resumes_neither() {
    let server = ModelServer::start(diligent);
    let project = Project::for_a_server(&server, "");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let at = format!("--server {address}");
    let submit = |user| {
        let mut command = project.command(&format!("run sweep.toml --detach {at}"));
        Ran::of(Process::start(command.env("USER", user))).expect(0).out.trim().to_owned()
    };

    let [first, second, again] = ["one", "another", "one"].map(submit);

    assert!(first != second && first == again);
    project
        .run(&format!("cancel test {at}"))
        .expect(2)
        .says("2 unfinished sweeps are named `test`")
        .says(&first);
    project.run(&format!("cancel {second} {at}")).expect(0);
}

#[test]
fn a_watch_that_begins_in_an_outage_waits_for_its_end() {
    let server = ModelServer::start(diligent);
    let mut served = Served::start(Project::for_a_server(&server, ""), 30);
    let _worker = served.worker("");
    served.wait_for(1, "finished");

    served.coordinator.kill();
    let mut watch = served.project.start(&format!("watch test {}", served.at));
    std::thread::sleep(Duration::from_secs(1));
    served.coordinator = served.project.serve(&served.flags).0;

    assert_eq!(watch.wait(), 0);
}
