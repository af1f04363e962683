//! Data that each format's first release wrote, in `tests/frozen/VERSION`. Every later one must open it whole.
//!
//! Its model was scripted. `answers.json` has what that release printed for it, with the journal in SQLite and in Redis.

mod studies;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use loopyard_core::JOURNAL_VERSION;
use loopyard_testkit::{Asked, Folder, ModelServer, RedisServer, Say, output_of};
use serde_json::{Value, json};

use crate::project::{CONTROLLED, Project, SOLO, diligent, fields, role};

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen");

const FIRST_RELEASED: u32 = 5;

/// Each journal has blobs of its own, as it would in use.
const SQLITE: &str = "--home home";

fn in_redis(redis: &RedisServer) -> String {
    format!("--home other --blobs redis/blobs --redis {}", redis.url())
}

fn answer(project: &Project, question: &str, place: &str) -> Value {
    let ran = project.run(&format!("{question} {place}")).expect(0);
    serde_json::Deserializer::from_str(&ran.out).into_iter::<Value>().map(Result::unwrap).collect()
}

/// A later release may add fields and reword a notice. One figure is corrected: 0.1.0 gave an import's unknown bill as $0.
#[track_caller]
fn assert_holds(found: &Value, frozen: &Value, path: &str) {
    match (found, frozen) {
        (Value::Object(_), Value::Object(frozen)) => {
            for (key, value) in frozen {
                let is_corrected =
                    key == "unpriced_calls" && frozen.get("name").is_some_and(|name| name == "imported");
                assert_holds(
                    &found[key],
                    if is_corrected { &frozen["trials"] } else { value },
                    &format!("{path}.{key}"),
                );
            }
        }
        (Value::String(_), Value::String(_)) if path.ends_with(".notices[]") => {}
        (Value::Array(found), Value::Array(frozen)) if found.len() == frozen.len() => {
            found
                .iter()
                .zip(frozen)
                .for_each(|(found, frozen)| assert_holds(found, frozen, &format!("{path}[]")));
        }
        _ => assert_eq!(found, frozen, "at {path}"),
    }
}

fn copy(from: &Path, to: &Path) {
    output_of(Command::new("cp").arg("-R").arg(from).arg(to));
}

/// The folder of each released format whose name ends so.
fn frozen(suffix: &str) -> impl Iterator<Item = PathBuf> {
    (FIRST_RELEASED..=JOURNAL_VERSION)
        .map(move |version| Path::new(FROZEN).join(format!("{version}{suffix}")))
}

#[test]
fn what_each_release_stored_is_read_as_it_was_and_can_be_led() {
    for version in frozen("") {
        let project = Project(Folder::with(&[]));
        copy(&version.join("."), project.0.path());
        let redis =
            RedisServer::start(&["--appendonly", "no", "--dir", &project.0.join("redis").to_string_lossy()]);
        let answers: Value = project.0.read("answers.json").parse().unwrap();

        for (store, place) in [("sqlite", SQLITE), ("redis", &in_redis(&redis))] {
            let check = |wanted: fn(&str) -> bool| {
                for (question, frozen) in
                    answers[store].as_object().unwrap().iter().filter(|(it, _)| wanted(it))
                {
                    assert_holds(&answer(&project, question, place), frozen, question);
                }
            };
            check(|_| true);

            // A leader migrates what it must, and `gc` must know every blob that the old events name.
            project.run(&format!("cancel waiting {place}")).expect(0);
            assert_eq!(fields(&answer(&project, "gc --json", place)[0], "removed recent"), "0 0");
            check(|question| !question.starts_with("list"));
        }
    }
}

fn scripted(asked: &Asked) -> Say {
    match role(asked) {
        "reporter" => Say::report("The answer is mended."),
        "controller" => Say::contract(if asked.turn() == 0 { "verify" } else { "stop" }, "Check it."),
        _ => diligent(asked),
    }
}

/// Removes the runs of controls, which are only a cache, so that `gc` finds nothing in what is frozen.
fn remove_garbage(project: &Project, place: &str) {
    output_of(Command::new("find").arg(project.0.path()).args([
        "-exec",
        "touch",
        "-h",
        "-d",
        "8 days ago",
        "{}",
        "+",
    ]));
    project.run(&format!("gc {place}")).expect(0);
}

/// Runs some sweeps, and returns what is printed about them.
fn fill(project: &Project, place: &str) -> Value {
    for line in ["run sweep.toml", "import results.csv --name imported", "run waiting.toml --detach"] {
        project.run(&format!("{line} {place}")).expect(0);
    }
    remove_garbage(project, place);
    let trials = answer(project, "export scripted", place);
    let shows = trials
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("show {} --transcript --json", fields(row, "trial")));
    let questions =
        ["list --json", "export scripted", "export imported", "watch scripted --from-start --json"];
    let questions = questions.map(String::from).into_iter().chain(shows);
    questions.map(|question| (question.clone(), answer(project, &question, place))).collect()
}

#[test]
#[ignore = "it writes into the checkout. Run it once for each new format"]
fn freeze_this_format() {
    let version = Path::new(FROZEN).join(JOURNAL_VERSION.to_string());
    assert!(!version.exists(), "a format that is frozen stays as it is");

    let (server, redis) = (ModelServer::start(scripted), RedisServer::start(&[]));
    let project = Project::new(
        &server,
        "labels.model = 'scripted'",
        &format!("{SOLO}{CONTROLLED}[[arms]]\nloop = 'idle'"),
    );
    project
        .0
        .write("tasks/one/task.toml", "environment.setup = 'touch /env/tool'\ntests.command = 'sh check.sh'");
    project.0.write("results.csv", "arm,task,success,cost_usd\nmade-up,one,true,0.5\nmade-up,two,false,\n");
    let sweep = project.0.read("sweep.toml");
    project.0.write("sweep.toml", sweep.replace("'test'", "'scripted'"));
    project.0.write("waiting.toml", sweep.replace("'test'", "'waiting'"));

    let answers = json!({"sqlite": fill(&project, SQLITE), "redis": fill(&project, &in_redis(&redis))});
    redis::cmd("SAVE").exec(&mut redis::Client::open(redis.url()).unwrap()).unwrap();

    fs::create_dir_all(version.join("home")).unwrap();
    for path in ["home/journal.sqlite", "home/blobs", "redis"] {
        copy(&project.0.join(path), &version.join(path));
    }
    copy(&redis.folder().join("dump.rdb"), &version.join("redis"));
    fs::write(version.join("answers.json"), format!("{answers:#}\n")).unwrap();
}
