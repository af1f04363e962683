//! The setting `choice`, and its files.

use loopyard_testkit::{Answer, ModelServer, Process, Say};
use serde_json::Value;

use super::{overflow, question};
use crate::project::{CONTROLLED, Project, Ran, SOLO, fields};

const KEYS: &str = "settings = ['choice']\nquestions = 'q.jsonl'";

pub(crate) const CANDIDATES: [(&str, &str); 4] = [
    ("advance", "by far the longest of these four"),
    ("advance", "another"),
    ("verify", "on a parser"),
    ("stop", ""),
];

pub(crate) fn project(server: &ModelServer, questions: &str) -> Project {
    let project = Project::new(server, KEYS, &format!("{SOLO}{CONTROLLED}"));
    project.0.write("sweep.toml", project.0.read("sweep.toml").replace("tasks = ['tasks/*']", ""));
    project.0.write("q.jsonl", questions);
    project
}

#[test]
fn a_question_is_sent_as_it_is_with_no_sandbox_and_only_an_unreadable_answer_is_invalid() {
    let server = ModelServer::start(|asked| match asked.last().split([' ', ',']).nth(1).unwrap() {
        "right" => Say::text("Because.\n\nAnswer: C").into(),
        "wrong" => Say::text("Answer: A").into(),
        "vague" => Say::text("C or D").into(),
        "long" => overflow(),
        _ => Answer::error(400, "No."),
    });
    let lines = ["right", "wrong", "vague", "long", "refused"].map(|id| question(id, CANDIDATES, "C"));
    let project = project(&server, &lines.concat());

    // With no programs to be found, no sandbox can work.
    let ran = Ran::of(Process::start(project.command("run sweep.toml --json").env("PATH", "/nonexistent")));

    let [arm] = <[Value; 1]>::try_from(ran.expect(3).json()["arms"].as_array().unwrap().clone()).unwrap();
    assert_eq!(fields(&arm, "setting trials graded successes billed_usd"), "choice 5 3 1 0.009");
    assert_eq!((arm["ssr"].as_f64(), arm["invalid_rate"].as_f64()), (Some(1.0 / 3.0), Some(1.0 / 3.0)));

    let mut rows: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "task success stop sandbox")).collect();
    rows.sort();
    let expected = [
        "long null error",
        "refused null error",
        "right true finished",
        "vague false violation",
        "wrong false finished",
    ];
    assert_eq!(rows, expected.map(|row| format!("{row} null")));

    let sent = server.asked().into_iter().find(|asked| asked.mentions("Question right")).unwrap();
    assert_eq!(sent.body["messages"], serde_json::from_str::<Value>(&lines[0]).unwrap()["input"]);
    assert!(sent.model() == "controller" && sent.body.get("tools").is_none() && server.calls() == 5);

    let wrong = project.rows("").into_iter().find(|row| row["task"] == "wrong").unwrap();
    let trial = wrong["trial"].as_str().unwrap();
    project.run(&format!("show {trial}")).expect(0).says("A, and the right one is C");
    project.run(&format!("show {}-0", &trial[..12])).expect(2).says("has no trial 0");
}

#[test]
fn each_shortcut_scores_what_it_would_by_its_own_rule() {
    let server = ModelServer::start(|_| Say::text("A"));
    let lines = ["A", "A", "A", "C", "D"]
        .iter()
        .enumerate()
        .map(|(id, ideal)| question(&id.to_string(), CANDIDATES, ideal));
    let project = project(&server, &lines.collect::<String>());

    let report = project.run("run sweep.toml --json").expect(0).json();

    let found: Vec<_> =
        report["shortcuts"].as_array().unwrap().iter().map(|it| fields(it, "shortcut accuracy")).collect();
    let expected = "always A 0.6, longest 0.6, always advance 0.3, uniform 0.25, always C 0.2, always D 0.2, \
                    always stop 0.2, always verify 0.2, shortest 0.2, word overlap 0.2, always B 0.0";
    assert_eq!(found.join(", "), expected);
    assert_eq!(project.run("questions check q.jsonl --json").json()["shortcuts"]["always advance"], 0.3);
}

#[test]
fn a_controller_is_asked_once_however_many_agents_it_meets() {
    let server = ModelServer::start(|_| Say::text("A"));
    let project = Project::new(&server, KEYS, &CONTROLLED.replace("'lab/agent'", "['lab/one', 'lab/two']"));
    project.0.write("q.jsonl", question("only", CANDIDATES, "A"));

    assert_eq!(project.run("plan sweep.toml --json").says("only the first takes").json()["trials"], 1);
    assert_eq!((fields(&project.only_row(), "arm success"), server.calls()), ("lab/one true".into(), 1));
}

#[test]
fn a_malformed_question_is_refused_with_its_file_and_line() {
    let server = ModelServer::start(|_| Say::text("A"));
    let (first, second) = (question("first", CANDIDATES, "A"), question("second", CANDIDATES, "A"));

    for (line, message) in [
        (second[..90].to_owned(), "this is not valid JSON"),
        (second.replace(r#""ideal":"A""#, r#""ideal":"E""#), "unknown variant `E`"),
        (second.replace(r#","ideal":"A""#, ""), "missing field `ideal`"),
        (second.replace("## C", "## see"), "the last message has no candidate under a heading `## C`"),
        (second.replace("\"user\"", "\"assistant\""), "`input` does not end with a user message"),
        (second.replace("\"system\"", "\"tool\""), "unknown variant `tool`"),
        (second.replace("\"second\"", "\" \""), "the `id` is blank"),
        (first.clone(), "the id `first` is also on line 1"),
    ] {
        project(&server, &format!("{first}\n{line}"))
            .run("run sweep.toml")
            .expect(2)
            .says(&format!("q.jsonl:3: {message}"));
    }
    assert!(server.asked().is_empty());
}
