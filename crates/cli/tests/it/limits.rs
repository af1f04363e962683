//! Input that is past a limit, or has no end. Each is refused by a process that has little memory and time.

use std::{convert::Infallible, fs::File, io::Write, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    routing::get,
};
use flate2::{Compression, write::GzEncoder};
use loopyard_api::{Client, MAX_MESSAGE_BYTES};
use loopyard_core::{Digest, Row};
use loopyard_store::{Blobs, RemoteBlobs};
use loopyard_testkit::{HttpServer, ModelServer, Process, Say};
use tar::{EntryType, Header};
use tonic::Code;

use crate::project::{Project, SOLO, diligent, fields};

/// A gigabyte, and a minute of CPU. They are soft limits, so that a sandbox can set its own.
const CAPPED: &str = "prlimit --data=1000000000: --cpu=60:";

const IDLE: &str = "[[arms]]\nloop = 'idle'\n";

fn idle_project() -> Project {
    Project::new(&ModelServer::start(diligent), "", IDLE)
}

/// A file that takes no room on the disk.
fn write_zeros(project: &Project, path: &str, bytes: u64) {
    File::create(project.0.join(path)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn a_file_or_folder_that_is_too_large_or_has_no_end_is_refused() {
    let project = idle_project();
    let refuses = |line: &str, message: &str| drop(project.run_under(CAPPED, line).expect(2).says(message));
    write_zeros(&project, "vast.jsonl", 100 << 30);

    refuses("plan /dev/zero", "it holds more than 64 MiB");
    refuses("plan sweep.toml --predictions vast.jsonl", "it holds more than 1 GiB");
    refuses("report vast.jsonl", "vast.jsonl:1: the line is longer than 256 MiB");
    refuses("plan sweep.toml --repeats 4000000000", "the most is 100000000");

    write_zeros(&project, "tasks/one/workspace/data", 100 << 30);
    refuses("plan sweep.toml", "the folder holds more than 16 GiB");
}

#[test]
fn tasks_that_together_hold_more_than_memory_does_are_run_and_stored_once() {
    let project = idle_project();
    project.number_tasks(4);
    for task in 0..4 {
        write_zeros(&project, &format!("tasks/t{task}/workspace/data"), 100 << 20);
    }

    project.run_under("prlimit --data=300000000:", "run sweep.toml").expect(0);

    let stored = walkdir::WalkDir::new(project.0.join("home/blobs")).into_iter().flatten();
    assert!(
        stored.filter(|it| it.file_type().is_file()).map(|it| it.metadata().unwrap().len()).sum::<u64>()
            < 100_000
    );
}

#[test]
fn a_sweep_that_nests_or_multiplies_past_a_limit_is_refused() {
    let project = idle_project();
    let list = format!("{:?}", (0..200).map(|number| format!("lab/{number}")).collect::<Vec<_>>());
    for (keys, message) in [
        (format!("seed = {}\n{IDLE}", "[".repeat(1_000_000)), "sweep.toml:2"),
        (format!("name = '{}'\n{IDLE}", "a".repeat(201)), "at most 200 bytes"),
        (format!("[[arms]]\nloop = 'controlled'\nagent = {list}\ncontroller = {list}"), "more than 10,000"),
        (format!("{IDLE}[[arms]]\nloop = 'history'\nlimits.rounds = 4000000000"), "at most 10000 rounds"),
    ] {
        project.0.write("sweep.toml", format!("tasks = ['tasks/*']\n{keys}"));
        project.run_under(CAPPED, "plan sweep.toml").expect(2).says(message);
    }
}

/// A gzipped tar of one entry, whose header is as given and which holds so many mebibytes of zeros.
fn archive(kind: EntryType, name: &str, mebibytes: usize) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size((mebibytes << 20) as u64);
    header.set_cksum();

    // Gzip's members may follow one another, so the zeros are compressed only once.
    let member = |bytes: &[u8]| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(bytes).unwrap();
        gzip.finish().unwrap()
    };
    [member(header.as_bytes()), member(&vec![0; 1 << 20]).repeat(mebibytes + 1)].concat()
}

fn endless(start: &'static str, piece: &str) -> Body {
    let piece = Bytes::from(piece.repeat((1 << 20) / piece.len()));
    Body::from_stream(futures::stream::iter(
        [start.into()].into_iter().chain(std::iter::repeat(piece)).map(Ok::<_, Infallible>),
    ))
}

#[test]
fn an_archive_that_expands_without_end_or_leaves_its_folder_is_refused_and_nothing_is_written() {
    let project = idle_project();
    for (archive, message) in [
        (archive(EntryType::Regular, "bomb/zeros", 10_000), "it unpacks to more than 1 GiB"),
        (archive(EntryType::GNULongName, "././@LongLink", 10_000), "it unpacks to more than 1 GiB"),
        (archive(EntryType::Regular, "bomb/../../escaped", 1), "is not a plain relative path"),
    ] {
        let page = r#"<a href="/bomb-1.tar.gz"></a><a href="/bomb-2.tar.gz"></a>"#;
        let router = Router::new().route("/bomb/", get(async move || page)).fallback(async move || archive);
        let index = HttpServer::start("127.0.0.1", router);

        let line = format!("task mine pypi bomb 1..2 --out mined/tasks --index-url http://{}", index.address);
        project.run_under(CAPPED, &line).expect(2).says(message);
        assert!(["mined", "escaped"].iter().all(|path| !project.0.join(path).exists()));
    }
}

#[test]
fn a_models_answer_that_has_no_end_is_an_error_and_no_verdict() {
    for (kind, start, piece, message) in [
        ("text/event-stream", "data: ", "a", "an event of the answer is longer than 32 MiB"),
        ("application/json", "[", "0,", "the answer is longer than 32 MiB"),
        (
            "text/event-stream",
            "",
            &format!(":{}\n", " ".repeat(100_000)),
            "the answer is longer than 256 MiB",
        ),
    ] {
        let piece = piece.to_owned();
        let answer = async move || ([("content-type", kind)], endless(start, &piece));
        let (server, project) =
            (HttpServer::start("127.0.0.1", Router::new().fallback(answer)), idle_project());
        project.set_sweep(&format!("http://{}", server.address), "", SOLO);

        project.run_under(CAPPED, "run sweep.toml").expect(3).says(message);

        assert_eq!(fields(&project.rows("")[0], "verdict stop"), "null error");
    }
}

#[test]
fn a_test_report_that_is_vast_nests_or_expands_fails_its_trial_and_says_why() {
    let entities: String =
        (1..30).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10))).collect();
    let cases = "<testcase name='t'/>".repeat(100_000);
    for (report, message) in [
        (None, "the limit is 268435456"),
        (Some("<testsuite>".repeat(100_000)), "it nests too deeply"),
        (
            Some(format!("<!DOCTYPE a [<!ENTITY e0 'a'>{entities}]><testsuite name='&e29;'/>")),
            "a bad `name` attribute",
        ),
        (
            Some(format!("<testsuite name='{}'>{cases}</testsuite>", "a".repeat(1 << 20))),
            "ids take more than",
        ),
    ] {
        let project = idle_project();
        let command = if report.is_some() { "cp report.xml" } else { "truncate --size 100G" };
        project.0.write("tasks/one/task.toml", format!("tests.command = '{command} $LOOPYARD_JUNIT'"));
        project.0.write("tasks/one/workspace/report.xml", report.unwrap_or_default());
        std::fs::remove_dir_all(project.0.join("tasks/one/solution")).unwrap();

        project.run_under(CAPPED, "run sweep.toml").expect(0);

        let row = &project.rows("")[0];
        assert_eq!(row["verdict"], "failed");
        project.run(&format!("show {}", fields(row, "trial"))).says(message);
    }
}

#[test]
fn a_file_that_is_too_large_to_store_is_left_out_and_the_work_is_graded() {
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash("truncate --size 100G vast; echo mended >answer"),
        _ => Say::text("Done."),
    });
    let project = Project::new(&server, "", SOLO);

    project.run_under(CAPPED, "run sweep.toml").expect(0);

    let row = &project.rows("")[0];
    assert_eq!(fields(row, "success exceptions"), r#"true ["files left out"]"#);
    project.run(&format!("show {}", fields(row, "trial"))).says("Too large to store: vast");
}

#[tokio::test]
async fn a_message_or_query_past_a_limit_is_refused_and_the_coordinator_goes_on() {
    let project = idle_project();
    let mut server = Process::start(&mut project.command_under(CAPPED, "serve --listen 127.0.0.1:0"));
    let address = server.wait_to_say("listening on ");
    let client = Client::to(&address).unwrap();
    let row = Row { arm: "a".into(), task: "t".into(), success: Some(true), ..Row::default() };
    client.import("1".into(), "fine".into(), vec![row.clone()]).await.unwrap();

    let long = client.sweep(&"a".repeat(MAX_MESSAGE_BYTES / 8)).await.unwrap_err();
    assert!(long.code() == Code::NotFound && long.message().len() < 1000);

    let vast = client.sweep(&"a".repeat(MAX_MESSAGE_BYTES)).await.unwrap_err();
    assert_eq!(vast.code(), Code::OutOfRange, "{vast}");

    let endless = Row { initial_passed: Some(0), target_passed: Some(1), max_rounds: Some(u32::MAX), ..row };
    let refusal = client.import("2".into(), "endless".into(), vec![endless]).await.unwrap_err();
    assert_eq!(refusal.message(), "row 1: `max_rounds` is above 10000");

    let report =
        |sweeps: usize| project.run(&format!("report {} --server {address}", "fine ".repeat(sweeps)));
    report(1001).expect(2).says("from 1 to 1000 sweeps");
    report(1).expect(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn large_blobs_that_arrive_together_on_one_connection_take_turns_in_a_coordinators_memory() {
    let project = idle_project();
    let mut server = Process::start(&mut project.command_under(CAPPED, "serve --listen 127.0.0.1:0"));
    let client = Client::to(&server.wait_to_say("listening on ")).unwrap();
    let blobs = Blobs::new(RemoteBlobs::new(&client, Duration::ZERO));
    let noise: Vec<u8> =
        (0..(20 << 20) / 32_u32).flat_map(|number| Digest::of(number.to_le_bytes()).bytes()).collect();

    let puts = (0..30).map(|number| blobs.put([&[number], &noise[..]].concat()));
    let stored = futures::future::try_join_all(puts).await.unwrap();

    assert_eq!(blobs.store().missing(&stored).await.unwrap(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blob_that_unpacks_to_more_than_a_coordinators_memory_is_checked_as_it_unpacks() {
    let project = idle_project();
    let mut server = Process::start(&mut project.command_under(CAPPED, "serve --listen 127.0.0.1:0"));
    let client = Client::to(&server.wait_to_say("listening on ")).unwrap();
    let blobs = Blobs::new(RemoteBlobs::new(&client, Duration::ZERO));

    let stored = blobs.put(vec![0; 600 << 20]).await.unwrap();
    blobs.store().flush().await.unwrap();

    assert_eq!(blobs.store().missing(&[stored]).await.unwrap(), []);
}
