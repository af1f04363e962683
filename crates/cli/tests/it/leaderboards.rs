//! A new model against a leaderboard.

use loopyard_testkit::{Asked, ModelServer, Say};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    project::{Project, SOLO, able_for, fields, wait_for_requests},
    uploads::submit,
};

const TASKS: usize = 60;

/// Each arm solves so many of the first tasks. The newcomer would be third.
const BOARD: [(&str, usize); 4] = [("first", 59), ("second", 54), ("weak", 16), ("weakest", 5)];
const NEWCOMER: usize = 36;

fn newcomer(asked: &Asked) -> Say {
    able_for(NEWCOMER, asked)
}

fn results(arms: &[(&str, usize)]) -> String {
    let rows = arms
        .iter()
        .flat_map(|(arm, solved)| (0..TASKS).map(move |task| format!("{arm},t{task},{}\n", task < *solved)));
    "arm,task,success\n".to_owned() + &String::from_iter(rows)
}

fn add_board(project: &Project) {
    project.number_tasks(TASKS);
    project.0.write("board.CSV", results(&BOARD) + "partial,t0,true\n");
}

/// Checks a report's place and estimate, and returns how many trials were run.
#[track_caller]
fn assert_third(report: &Value) -> u64 {
    let (standings, arm) = (&report["leaderboard"], &report["arms"][0]);
    let placement = &standings["newcomers"][0];
    assert_eq!(fields(placement, "arm place place_low place_high has_ended"), "solo 3 3 3 true", "{report}");
    assert_eq!(fields(&standings["board"][1], "arm score"), "second 0.9");
    assert_eq!(standings["left_out"][0], "partial");

    let [low, high] = ["score_low", "score_high"].map(|end| placement[end].as_f64().unwrap());
    assert!((low..=high).contains(&(NEWCOMER as f64 / TASKS as f64)), "{placement}");
    assert!(arm["estimated_ssr_low"] == low && arm["dropped"].as_u64() > Some(20), "{arm}");
    arm["graded"].as_u64().unwrap()
}

#[test]
fn a_newcomer_that_is_killed_and_run_again_stops_where_its_rehearsal_foretells() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server =
        ModelServer::start(
            move |asked| {
                if asked.number < 12 { newcomer(asked) } else { newcomer(asked).after(&held) }
            },
        );
    let project =
        Project::new(&server, "seed = 4\nconcurrency = 1\nadaptive.leaderboard = ['board.CSV']", SOLO);
    add_board(&project);

    let mut first = project.start("run sweep.toml");
    wait_for_requests(&server, 13);
    first.kill();
    gate.cancel();
    project.run("report test").says("So far, solo takes");
    let trials = assert_third(&project.run("run sweep.toml --json").expect(0).says("Resuming").json());

    project.0.write("all.csv", results(&[&BOARD[..], &[("solo", NEWCOMER)]].concat()));
    let rehearsal = project.run("rehearse all.csv --leaderboard --runs 1 --seed 4 --json").expect(0).json();
    let foretold = rehearsal["runs"].as_array().unwrap().iter().find(|run| run["arm"] == "solo").unwrap();
    assert_eq!(fields(foretold, "trials true_place place is_right"), format!("{trials} 3 3 true"));

    project
        .run("report test")
        .expect(0)
        .says("solo takes place 3 of 5 on the leaderboard")
        .says("solo (new)")
        .says("partial.");
    assert!(project.rows("").iter().any(|row| row["stop_detail"] == "placed 3 of 5 on the leaderboard"));
    // The board's scores are of all the tasks.
    assert!(project.run("report test --task t1 --json").json()["leaderboard"].is_null());
}

#[test]
fn a_server_places_a_newcomer_among_results_that_were_imported() {
    let server = ModelServer::start(newcomer);
    let project = Project::for_a_server(&server, "concurrency = 2\nadaptive.leaderboard = ['board']");
    add_board(&project);
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address}"));
    let run = |line: &str| project.run(&format!("{line} --server {address}"));

    run("run sweep.toml").expect(2).says("there is no sweep `board`");
    run("import board.CSV --name board").expect(0);

    assert_third(&run("run sweep.toml --json").expect(0).json());
}

#[tokio::test]
async fn an_uploaded_sweep_brings_its_leaderboard_along() {
    let server = ModelServer::start(newcomer);
    let project =
        Project::for_a_server(&server, "concurrency = 2\nadaptive.leaderboard = ['tasks/board.csv']");
    add_board(&project);
    project.0.write("tasks/board.csv", project.0.read("board.CSV"));
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address}"));

    submit(&project, &address, Default::default()).await.unwrap();
    project.run(&format!("watch test --server {address}")).expect(0);

    assert_third(&project.run(&format!("report test --json --server {address}")).expect(0).json());
}

#[test]
fn a_leaderboard_that_cannot_be_used_is_refused_before_anything_is_run() {
    let server = ModelServer::start(newcomer);
    let project = Project::new(&server, "", SOLO);
    project.number_tasks(3);
    project.0.write("other.csv", "arm,task,success\na,elsewhere,true\n");
    project.0.write("few.csv", "arm,task,success\na,t0,true\n");
    project.0.write("solved.csv", "arm,task,success\na,t0,true\na,t1,true\na,t2,true\nb,t0,true\n");
    project.0.write("slices.csv", "arm,task,setting,success\na,t0,slice,true\n");

    for (name, expected) in [
        ("other.csv", "no model's verdict on any of this sweep's tasks"),
        ("few.csv", "The most that any has is 1 of 3"),
        ("solved.csv", "seems to list only the solved ones"),
        ("slices.csv", "no results in the setting `full`"),
        ("test", "cannot be its own leaderboard"),
    ] {
        project.set_sweep(&server.url(), &format!("adaptive.leaderboard = ['{name}']"), SOLO);
        project.run("run sweep.toml").expect(2).says(expected);
    }
    assert_eq!(server.calls(), 0);
}
