//! What an outside agent meets on a long task: slow replies, calls side by side, other models and overflows.

use loopyard_testkit::{Answer, ModelServer, Say};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{OUTSIDE, program, project};
use crate::project::{FIX_COMMAND, Project, Ran, diligent, fields, wait_for_requests};

/// `call(text)` sends a request for a stream, and gives the connection.
const CLIENT: &str = r#"
import http.client, json, os
def call(text):
    connection = http.client.HTTPConnection(os.environ["LOOPYARD_GATEWAY"][7:])
    body = {"model": os.environ["LOOPYARD_MODEL"], "stream": True, "messages": [{"role": "user", "content": text}]}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), {"x-api-key": os.environ["LOOPYARD_KEY"]})
    return connection
"#;

/// A project whose agent runs this script, and then fixes the task.
fn scripted(server: &ModelServer, keys: &str, script: &str) -> Project {
    let start = format!("python3 - <<'END' && {FIX_COMMAND}{CLIENT}{script}\nEND");
    Project::new(server, keys, &format!("{OUTSIDE}[programs.own]\nstart = {}\n", json!(start)))
}

#[test]
fn a_slow_reply_is_kept_alive_and_is_bought_once_though_its_caller_hangs_up_and_asks_again() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| match asked.last() {
        "slow" => Say::text("At last.").after(&held),
        _ => {
            held.cancel();
            Say::text("Now.")
        }
    });
    let script = r#"
first = call("slow")
answer = first.getresponse()
assert answer.readline().startswith(b":")
answer.close(), first.close()
second = call("slow")
call("release").getresponse().read()
assert b"ast." in second.getresponse().read()"#;

    let row = scripted(&server, "", script).only_row();

    assert_eq!((fields(&row, "success turns"), server.calls()), ("true 2".into(), 2));
}

#[test]
fn calls_go_side_by_side_under_a_budget() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |_| Say::text("Done.").after(&held));
    let script =
        "for connection in [call(text) for text in 'abc']: assert connection.getresponse().status == 200";
    let project = scripted(&server, "budget_usd = 1", script);

    let run = project.start("run sweep.toml");
    wait_for_requests(&server, 3);
    gate.cancel();

    Ran::of(run).expect(0);
    assert_eq!(fields(&project.rows("")[0], "success turns billed_usd"), "true 3 0.009");
}

#[test]
fn a_call_for_another_model_gets_the_trials_own_and_the_result_says_so() {
    let server = ModelServer::start(diligent);
    let table = program("").replace("env = {", "env = { LOOPYARD_MODEL = 'dearer',");

    let row = Project::new(&server, "", &format!("{OUTSIDE}{table}")).only_row();

    assert!(row["success"] == true && fields(&row, "exceptions").contains("side model replaced"));
    assert!(server.asked().iter().all(|asked| asked.model() == "agent"));
}

#[test]
fn with_summarise_one_that_gives_up_on_an_overflow_goes_on_afresh() {
    let server =
        ModelServer::start(|asked| match (asked.mentions("conversation that is gone"), asked.turn()) {
            (false, 0) => Say::bash("touch begun").into(),
            (false, _) => Answer::error(400, "Input is too long for requested model."),
            (true, 0) => Say::bash(&format!("test -e begun && {FIX_COMMAND}")).into(),
            (true, _) => Say::text("Done.").into(),
        });

    let row = project(&server, "summarise = true", OUTSIDE).only_row();

    assert!(
        fields(&row, "success turns") == "true 3"
            && fields(&row, "exceptions").contains("conversation not continued")
    );
}
