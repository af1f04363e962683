//! Redis over TLS, blobs on S3, the archive, and `gc`.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use loopyard_testkit::{BUCKET, ModelServer, Process, RedisServer, S3Server, certify, eventually, free_port};
use redis::Commands;
use walkdir::WalkDir;

use crate::project::{Project, Ran, SOLO, diligent, fields};

#[test]
fn redis_is_reached_over_tls_with_a_password_that_no_error_shows() {
    let server = ModelServer::start(diligent);
    let (project, port) = (Project::new(&server, "", SOLO), free_port().to_string());
    certify(&project.0);
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| project.0.join(name).display().to_string());
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let _redis = RedisServer::start(&[&tls[..], &["--requirepass", "right/hunter2"]].concat());
    let at = |password: &str| format!("--redis rediss://:{password}%2Fhunter2@127.0.0.1:{port}");

    project.run(&format!("run sweep.toml {} --redis-ca-file ca.crt", at("right"))).expect(0);

    for (flags, reason) in [
        (format!("{} --redis-ca-file ca.crt", at("wrong")), "invalid username-password pair"),
        (at("right"), "certificate"),
    ] {
        assert!(!project.run(&format!("list {flags}")).expect(2).says(reason).err.contains("hunter2"));
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_finished_sweep_moves_from_redis_to_s3_and_can_still_be_queried_and_extended() {
    let s3 = S3Server::start("127.0.0.1");
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::for_a_server(&server, "repeats = 3");
    let stores = format!("--redis {} --blobs s3://{BUCKET}/team/a", redis.url());
    let start = |line: &str| Process::start(project.command(line).envs(s3.variables()));
    let serve = |flags: &str| {
        let mut coordinator =
            start(&format!("serve --listen 127.0.0.1:0 --providers providers.toml {stores} {flags}"));
        let at = format!("--server {}", coordinator.wait_to_say("listening on "));
        (project.start(&format!("worker {at}")), coordinator, at)
    };

    let first = serve("");
    project.run(&format!("run sweep.toml {}", first.2)).expect(0);
    let id = fields(&project.run(&format!("list --json {}", first.2)).json()[0], "sweep");
    let queries = [
        "list --json".into(),
        "export test".into(),
        "watch test --from-start --json".into(),
        format!("show {id}-1 --json"),
    ];
    let ask = |place: &str| {
        queries.clone().map(|query: String| Ran::of(start(&format!("{query} {place}"))).expect(0).out)
    };
    let before = ask(&first.2);
    drop(first);

    let mut client = redis::Client::open(redis.url()).unwrap();
    let mut wait_for_archive = || {
        eventually("Redis holds only the last entry, and no snapshot", || {
            let length: u64 = client.xlen(format!("loopyard:{{{id}}}:events")).unwrap();
            (length == 1 && !client.exists::<_, bool>(format!("loopyard:{{{id}}}:snapshot")).unwrap())
                .then_some(())
        })
    };
    let second = serve("--archive-after 1s");
    wait_for_archive();
    drop(second);

    let (_worker, _coordinator, at) = serve("--archive-after 1s");
    assert_eq!([&ask(&at), &ask(&stores)], [&before; 2]);
    project.run(&format!("resume test --repeats 4 {at}")).expect(0);
    wait_for_archive();
    assert_eq!(
        project
            .run(&format!("watch test --from-start --json {at}"))
            .out
            .matches(r#""kind":"result""#)
            .count(),
        4
    );

    // The first archive's index and snapshot are now garbage, as is a control's run, and still within their grace.
    assert_eq!(fields(&project.run(&format!("gc --json {at}")).expect(0).json(), "removed recent"), "0 3");
    project
        .run(&format!("list --redis {}", redis.url()))
        .expect(1)
        .says("Point --blobs at the coordinator's");
    assert!(!project.0.join("home/blobs/sweeps").exists());
}

pub(crate) fn age_blobs(project: &Project) {
    let then = SystemTime::now() - Duration::from_secs(8 * 86_400);
    for entry in WalkDir::new(project.0.join("home/blobs")).into_iter().map(Result::unwrap) {
        File::open(entry.path()).unwrap().set_modified(then).unwrap();
    }
}

#[test]
fn gc_removes_old_blobs_that_nothing_names_and_all_that_a_sweep_needs_is_left() {
    let server = ModelServer::start(diligent);
    let project =
        Project::new(&server, "", &SOLO.replace("loop = 'solo'", "loop = 'fixed'\nlimits.rounds = 2"));
    project.0.write(
        "tasks/one/task.toml",
        "[environment]\nsetup = 'touch /env/a'\n[tests]\ncommand = 'ls /env/a && sh check.sh'",
    );
    let trial = fields(&project.only_row(), "trial");
    let show = || project.run(&format!("show {trial} --transcript --json")).expect(0).out;
    let gc =
        |flags: &str| fields(&project.run(&format!("gc --json {flags}")).expect(0).json(), "removed recent");
    let before = show();
    // The run of the control in which nothing is done is only a cache.
    assert_eq!(gc(""), "0 1");

    project.add_task("two");
    project.0.write("tasks/two/workspace/own", "Only `task check` stores this tree.");
    project.run("task check tasks/two").expect(0);
    assert_eq!(gc(""), "0 4");
    age_blobs(&project);

    assert_eq!([gc("--grace 9d"), gc("--dry-run"), gc(""), gc("")], ["0 4", "4 0", "4 0", "0 0"]);
    assert_eq!(show(), before);
    project.run("resume test --repeats 2").expect(0);
    project.run("gc --grace 1h").expect(2).says("less than 2 hours");
}

#[test]
fn gc_with_the_wrong_journal_removes_nothing() {
    let (server, redis) = (ModelServer::start(diligent), RedisServer::start(&[]));
    let project = Project::new(&server, "", SOLO);
    project.run("gc").expect(2).says("this journal has no sweep");
    project.run("run sweep.toml").expect(0);
    project.run(&format!("run sweep.toml --redis {}", redis.url())).expect(0);
    age_blobs(&project);

    project.run("gc").expect(2).says("which is in another journal");
}
