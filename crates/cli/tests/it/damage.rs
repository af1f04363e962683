//! Homes and journals that are full, torn, damaged, read-only or newer. None loses what was acknowledged.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process::Command,
};

use loopyard_testkit::{ModelServer, Process, RedisServer, eventually};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::project::{Project, Ran, SOLO, diligent, fields, wait_for_requests};

/// A sweep of four trials, whose third waits for the gate before its last turn.
fn gated_project() -> (Project, ModelServer, CancellationToken) {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| match asked.number {
        ..5 => diligent(asked),
        _ => diligent(asked).after(&held),
    });
    (Project::new(&server, "repeats = 4\nconcurrency = 1", SOLO), server, gate)
}

fn finished_project() -> (Project, Value, ModelServer) {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let row = project.only_row();
    (project, row, server)
}

#[track_caller]
fn assert_all_succeed_and_the_first_are(rows: &[Value], acknowledged: &[Value]) {
    assert!(rows.len() == 4 && rows.iter().all(|row| row["success"] == true), "{rows:?}");
    assert_eq!(&rows[..2], &acknowledged[..2]);
}

#[test]
fn a_run_waits_out_a_full_disk_and_says_so() {
    let (project, server, gate) = gated_project();
    fs::create_dir(project.0.join("home")).unwrap();

    // A small disk, which only the processes that enter this one's namespaces can see.
    let mount = "mount -t tmpfs -o size=256m tmpfs home && echo mounted. >&2 && exec sleep infinity";
    let mut disk = Process::start(
        Command::new("unshare").args(["-Urm", "sh", "-c", mount]).current_dir(project.0.path()),
    );
    disk.wait_to_say("mounted");
    let inside = format!("nsenter --target {} --user --mount --preserve-credentials --wd", disk.id());
    let filler = format!("/proc/{}/cwd/home/filler", disk.id());
    let rows = || {
        project
            .run_under(&inside, "export test")
            .out
            .lines()
            .map(|it| it.parse().unwrap())
            .collect::<Vec<Value>>()
    };

    let mut run = Process::start(&mut project.command_under(&inside, "run sweep.toml"));
    wait_for_requests(&server, 6);
    let acknowledged = rows();
    let filling = io::copy(&mut io::repeat(1), &mut File::create(&filler).unwrap());
    assert_eq!(filling.unwrap_err().kind(), io::ErrorKind::StorageFull);
    gate.cancel();

    run.wait_to_say("disk is full");
    fs::remove_file(filler).unwrap();
    Ran::of(run).expect(0);
    assert_all_succeed_and_the_first_are(&rows(), &acknowledged);
}

/// Kills a run, adds to a file what a power cut would leave of a write, and runs the sweep again.
fn go_on_after_a_tear(flags: &str, tear: impl FnOnce(&Project)) {
    let (project, server, gate) = gated_project();
    let mut first = project.start(&format!("run sweep.toml {flags}"));
    wait_for_requests(&server, 6);
    let acknowledged = project.rows(flags);
    first.kill();
    gate.cancel();

    tear(&project);

    project.run(&format!("run sweep.toml {flags}")).expect(0).says("with 2 of 4 trials done");
    assert_all_succeed_and_the_first_are(&project.rows(flags), &acknowledged);
}

fn append(path: &Path, bytes: &[u8]) {
    File::options().append(true).open(path).unwrap().write_all(bytes).unwrap();
}

#[test]
fn a_write_that_was_torn_in_sqlite_is_dropped() {
    go_on_after_a_tear("", |project| {
        let log = project.0.join("home/journal.sqlite-wal");
        let written = fs::read(&log).unwrap();
        append(&log, &written[32..6000]);
    });
}

#[test]
fn so_is_one_in_redis() {
    let mut redis = RedisServer::start(&[]);
    go_on_after_a_tear(&format!("--redis {}", redis.url()), |_| {
        redis.kill();
        let half = b"*1\r\n$5\r\nMULTI\r\n*5\r\n$4\r\nXADD\r\n$25\r\nloopyard:{con";
        append(&redis.folder().join("appendonlydir/appendonly.aof.1.incr.aof"), half);
        redis.revive();
    });
}

#[test]
fn a_journal_that_is_cut_overwritten_or_newer_is_refused_and_left_as_it_is() {
    type Change = fn(&mut Vec<u8>);
    let changes: [(Change, &str); 3] = [
        (|file| file.truncate(file.len() / 2), "Restore the journal from a copy"),
        (|file| file[..16].fill(b'x'), "Restore the journal from a copy"),
        // The last byte of SQLite's `user_version`.
        (|file| file[63] += 1, "upgrade Loopyard"),
    ];
    let (project, row, _server) = finished_project();
    let journal = project.0.join("home/journal.sqlite");
    let sound = fs::read(&journal).unwrap();

    for (change, message) in changes {
        let mut changed = sound.clone();
        change(&mut changed);
        fs::write(&journal, &changed).unwrap();

        for line in ["list", "run sweep.toml", "gc"] {
            project.run(line).expect(1).says(message);
        }
        assert!(fs::read(&journal).unwrap() == changed, "{message}");
    }
    fs::write(&journal, sound).unwrap();
    assert_eq!(project.rows(""), [row]);
}

#[test]
fn a_damaged_blob_is_named_and_the_results_do_not_need_it() {
    let (project, row, _server) = finished_project();
    for blob in walkdir::WalkDir::new(project.0.join("home/blobs")).into_iter().map(Result::unwrap) {
        if blob.path().extension().is_some_and(|it| it == "zst") {
            File::options().write(true).open(blob.path()).unwrap().set_len(10).unwrap();
        }
    }

    project
        .run(&format!("show {}", fields(&row, "trial")))
        .expect(1)
        .says("is damaged")
        .says("Restore that file");

    assert_eq!(project.rows(""), [row]);
    // A task whose blobs are damaged is read and stored again.
    assert_eq!(project.only_row()["success"], true);
    fs::remove_dir_all(project.0.join("home/blobs")).unwrap();
    assert_eq!(project.only_row()["success"], true);
}

#[test]
fn a_read_only_home_can_be_read_and_a_run_in_it_is_refused() {
    let (project, row, _server) = finished_project();
    // As in a copy that has only the journal's own file.
    for log in ["wal", "shm"] {
        fs::remove_file(project.0.join(&format!("home/journal.sqlite-{log}"))).unwrap_or_default();
    }
    let read_only = format!("bwrap --dev-bind / / --ro-bind {0} {0}", project.0.join("home").display());

    project.run_under(&read_only, "run sweep.toml").expect(2).says("Read-only file system").says("--home");

    assert_eq!(project.run_under(&read_only, "export test").expect(0).json(), row);
    project.run_under(&read_only, &format!("show {}", fields(&row, "trial"))).expect(0).says("mended");
}

#[test]
fn a_second_run_on_a_home_is_refused_and_the_first_goes_on() {
    let (project, server, gate) = gated_project();
    let first = project.start("run sweep.toml");
    wait_for_requests(&server, 6);
    let acknowledged =
        eventually("two trials are done", || Some(project.rows("")).filter(|rows| rows.len() >= 2));

    project.run("run sweep.toml --new").expect(2).says("is using this home");

    gate.cancel();
    Ran::of(first).expect(0);
    assert_all_succeed_and_the_first_are(&project.rows(""), &acknowledged);
}
