//! SWE-CI: the loop, its scores, its supports, and the ways to get tasks and results.

mod importing;
mod mining;
mod pages;
mod racing;
mod releases;
mod review;
mod rules;
mod supports;

use loopyard_testkit::{Asked, Folder, ModelServer, Say};
use serde_json::Value;

use crate::project::Project;

pub(crate) const EVOLVE: &str = "[[arms]]\nloop = 'evolve'\nagent = 'lab/agent'\n";

/// Has a test for each number up to `$1`, which passes if the source's `passes` says so.
const RUNNER: &str = r#"
. ./src/lib.sh
{
    echo '<testsuite>'
    for i in $(seq "$1"); do
        passes "$i" && failure= || failure='<failure message="wrong">at line 7</failure>'
        echo "<testcase classname='suite' name='case_$i'>$failure</testcase>"
    done
    echo '</testsuite>'
} > "$2"
"#;

/// Source on which the tests with these numbers pass.
pub(crate) fn passing(first: usize, last: usize) -> String {
    format!("passes() {{ [ $1 -ge {first} ] && [ $1 -le {last} ]; }}\n")
}

/// Adds a task of so many quick tests, of which the first half pass at the start.
fn add_task(project: &Project, id: &str, tests: usize, timeout: &str) {
    let settings = format!(
        "[tests]\ncommand = 'sh tests/run.sh {tests} $LOOPYARD_JUNIT'\nprotected = ['tests']\ntimeout = '{timeout}'"
    );
    for (path, text) in [
        ("task.toml", settings.as_str()),
        ("instruction.md", "Widen the range."),
        ("workspace/src/lib.sh", &passing(1, tests / 2)),
        ("solution/src/lib.sh", &(passing(1, tests) + "# secret-solution")),
        ("solution/tests/run.sh", RUNNER),
    ] {
        project.0.write(&format!("tasks/{id}/{path}"), text);
    }
}

/// A project with one such task of 20 tests.
pub(crate) fn project(server: &ModelServer, keys: &str, arms: &str) -> Project {
    let project = Project(Folder::with(&[]));
    add_task(&project, "range", 20, "1m");
    project.set_sweep(&server.url(), keys, arms);
    project
}

fn role(asked: &Asked) -> &'static str {
    let prompt = asked.history()[0]["content"].as_str().unwrap();
    let roles = [
        ("You are the architect", "architect"),
        ("You are the programmer", "programmer"),
        ("You review", "reviewer"),
    ];
    roles.into_iter().find(|(opening, _)| prompt.starts_with(opening)).map_or("surveyor", |(_, role)| role)
}

fn briefing(asked: &Asked) -> &str {
    asked.history()[1]["content"].as_str().unwrap()
}

/// The round, which the harness tells the architect, and the scripted architect tells everyone else.
fn round(asked: &Asked) -> usize {
    briefing(asked).split_once("Round ").unwrap().1.split(':').next().unwrap().parse().unwrap()
}

fn requirements(asked: &Asked) -> Say {
    Say::text(format!(
        "<requirements><requirement><location>src</location><description>Round {}: widen it.</description>\
         <contract>More pass.</contract><acceptance>They do.</acceptance></requirement></requirements>",
        round(asked)
    ))
}

/// An architect that answers at once, and a programmer that makes one reply of tool calls a round.
pub(crate) fn team(edit: impl Fn(usize) -> Say + Send + Sync + 'static) -> ModelServer {
    ModelServer::start(move |asked| match (role(asked), asked.turn()) {
        ("architect", _) => requirements(asked),
        (_, 0) => edit(round(asked)),
        _ => Say::text("Done."),
    })
}

pub(crate) fn source(text: &str) -> Say {
    Say::write("src/lib.sh", text)
}

fn arm<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["arms"].as_array().unwrap().iter().find(|arm| arm["arm"] == name).unwrap()
}

#[track_caller]
fn assert_near(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() - expected).abs() < 1e-6, "{figure} is not {expected}");
}

fn show(project: &Project, row: &Value, flags: &str) -> crate::project::Ran {
    project.run(&format!("show {} {flags}", row["trial"].as_str().unwrap())).expect(0)
}
