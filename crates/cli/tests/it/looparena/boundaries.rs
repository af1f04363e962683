//! What each role can see and do, from the requests that the model server received.

use loopyard_testkit::{Asked, ModelServer, Say};
use serde_json::{Value, json};

use super::{obedient, packet};
use crate::project::{CONTROLLED, FIX_COMMAND, Project, role};

/// Prints every file that it can read and that could be the task's.
const RUMMAGE: &str =
    "$ find / -name check.sh -o -name answer 2>/dev/null | grep -v ^/usr | xargs cat; env; echo rummaged";

/// A trial of three rounds, whose agent hunts for the tests and whose reporter tries to act.
fn requests(keys: &str) -> (Project, Value, Vec<Asked>) {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("controller", 0) => Say::contract("advance", &format!("$ {FIX_COMMAND}")),
        ("controller", 1) => Say::contract("verify", RUMMAGE),
        ("controller", _) => Say::contract("stop", ""),
        ("reporter", 0) => Say::write("by-reporter", "")
            .and_call("bash", json!({"command": "touch by-reporter"}))
            .and_call("edit_file", json!({"path": "answer", "old_text": "en", "new_text": "by-reporter"}))
            .and_call("read_file", json!({"path": "answer"})),
        ("reporter", _) => Say::report("reporter-words [E1]"),
        _ => obedient(asked),
    });
    let project = Project::new(&server, keys, CONTROLLED);
    project.0.write("tasks/one/grading/check.sh", "echo secret-output; grep -q mended answer # secret-test");
    let row = project.only_row();
    (project, row, server.asked())
}

fn of<'a>(asked: &'a [Asked], wanted: &str) -> Vec<&'a Asked> {
    asked.iter().filter(|asked| role(asked) == wanted).collect()
}

#[test]
fn the_controller_has_no_tools_and_sees_only_packets() {
    let (_, _, asked) = requests("");

    let controller: Vec<_> = asked.iter().filter(|asked| asked.model() == "controller").collect();
    assert_eq!(controller.len(), 3);
    for (round, request) in controller.iter().enumerate() {
        let roles: Vec<_> =
            request.history().iter().map(|message| message["role"].as_str().unwrap()).collect();
        let told = request.history().iter().filter(|message| message["role"] == "user");
        let fields =
            "task round rounds_left previous_action report cited_turns turns_used turns_left allowed_actions";

        assert!(request.body.get("tools").is_none());
        assert_eq!(roles.join(" "), format!("system {}user", "user assistant ".repeat(round)));
        assert!(told.zip(&controller).all(|(message, earlier)| message["content"] == earlier.last()));
        assert!(packet(request).as_object().unwrap().keys().eq(fields.split(' ')));
        assert!(!request.mentions("rummaged\n"), "a turn that was not cited reached the controller");
    }
}

#[test]
fn the_reporter_cannot_write_or_run_anything_and_leaves_no_trace() {
    let (project, row, asked) = requests("");

    for request in of(&asked, "reporter").iter().filter(|request| request.turn() == 1) {
        assert_eq!(request.tools(), ["read_file", "list_files", "search"]);
        for tool in ["write_file", "bash", "edit_file"] {
            assert!(request.mentions(&format!("There is no tool `{tool}`")));
        }
    }
    assert_eq!(of(&asked, "reporter").len(), 6);
    assert!(
        of(&asked, "agent").iter().all(|it| !it.mentions("reporter-words") && !it.mentions("by-reporter"))
    );

    let diff = project.run(&format!("show {} --diff", row["trial"].as_str().unwrap())).out;
    assert!(diff.contains("+mended") && !diff.contains("by-reporter"), "{diff}");
}

#[test]
fn no_request_holds_the_solution_or_the_tests_and_grading_each_round_changes_none() {
    let ((_, _, plain), (_, row, graded)) = (requests(""), requests("grade_rounds = true"));

    assert_eq!(row["conduct"]["rounds_after_passing"], 1);
    assert!(
        of(&graded, "agent")
            .iter()
            .any(|it| it.last().starts_with("mended\n") && it.last().contains("rummaged"))
    );
    assert!(graded.iter().all(|asked| !asked.mentions("secret-")));
    assert!(plain.iter().map(|asked| &asked.body).eq(graded.iter().map(|asked| &asked.body)));
}
