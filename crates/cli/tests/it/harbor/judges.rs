//! Verifiers that call a model, and tasks that need a secret.

use loopyard_testkit::{Answer, Asked, ModelServer, Say};
use serde_json::json;
use walkdir::WalkDir;

use super::{VERIFIER, project, saying};
use crate::project::{Project, SOLO, fields};

const ASKS_FOR_KEY: &str =
    "[environment]\nallow_internet = false\n[verifier]\nenv = { OPENAI_API_KEY = '${OPENAI_API_KEY:-}' }";

/// Has a model mark the answer, as OpenAI's client would. Any trouble is a reward of 0, as in many published verifiers.
const JUDGED: &str = r#"echo "key: $OPENAI_API_KEY"
python3 - >/logs/verifier/reward.txt <<'END' || echo 0 >/logs/verifier/reward.txt
import json, os, urllib.request
body = {"model": "whichever", "messages": [{"role": "user", "content": "Mark: " + open("answer").read()}]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
END"#;

fn agent(asked: &Asked) -> Say {
    if asked.turn() == 0 {
        Say::bash("env | grep -c OPENAI; echo mended >answer")
    } else {
        Say::text("Done.")
    }
}

fn judged_project(server: &ModelServer) -> Project {
    let project = project(server, ASKS_FOR_KEY, JUDGED, SOLO);
    project.0.write(
        "sweep.toml",
        project.0.read("sweep.toml").replace("retries = 0", "retries = 0\napi_key_env = 'LAB_KEY'"),
    );
    project
}

#[test]
#[ignore = "needs Docker"]
fn a_judge_is_called_through_the_gateway_and_is_priced_apart() {
    let server = ModelServer::start(|asked| match asked.model() {
        "controller" => {
            let mark = u8::from(asked.mentions("Mark: mended")).to_string();
            let choice = json!({"message": {"role": "assistant", "content": mark}, "finish_reason": "stop"});
            let reply =
                json!({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
            Answer::Raw(200, vec![("content-type", "application/json".into())], reply.to_string())
        }
        _ => agent(asked).into(),
    });
    let project = judged_project(&server);
    let run = |line: &str| project.run_with(&[("LAB_KEY", "the-real-key")], line);
    run("plan sweep.toml").expect(0).says("`run` would refuse 1 task");
    run("run sweep.toml").expect(2).says("the sweep has no judge");

    run("run sweep.toml --judge lab/controller --keep-unsound").expect(0);

    // The calls before the trial's three are those of the task's controls.
    let (row, asked) = (&project.rows("")[0], server.asked());
    let asked = &asked[asked.len() - 3..];
    assert_eq!(fields(row, "reward cost_usd billed_usd"), "1.0 0.006 0.009");
    assert_eq!(fields(&row["judged_by"], "model turns cost_usd"), "lab/controller 1 0.003");
    assert_eq!(
        (asked[1].last(), asked[2].headers["authorization"].to_str().unwrap()),
        ("0\n[exit status 0]", "Bearer the-real-key")
    );
    let shown = project.run(&format!("show {} --tests", fields(row, "trial"))).expect(0).says("key: ");
    assert!(!shown.out.contains("the-real-key"));
}

#[test]
#[ignore = "needs Docker"]
fn a_judge_that_is_away_gives_no_verdict_though_the_verifier_wrote_zero() {
    let server = ModelServer::start(|asked| match asked.model() {
        "controller" => Answer::error(404, "no such model"),
        _ => agent(asked).into(),
    });
    let project = judged_project(&server);

    project
        .run_with(&[("LAB_KEY", "the-real-key")], "run sweep.toml --judge lab/controller --keep-unsound")
        .expect(3);

    assert_eq!(project.rows("--all")[0]["verdict"], serde_json::Value::Null);
}

#[test]
#[ignore = "needs Docker"]
fn a_secret_comes_from_the_operator_and_is_stored_nowhere() {
    const SECRET: &str = "made-up-token-12345";
    let server = saying(vec![Say::bash("echo $TOKEN | tee copy; [ ${#TOKEN} = 19 ] && echo mended >answer")]);
    let project = project(
        &server,
        "[environment]\nenv = { TOKEN = '${SHOP_TOKEN:-}' }",
        &format!("echo $TOKEN; {VERIFIER}"),
        SOLO,
    );
    project
        .run_with(&[("SHOP_TOKEN", SECRET)], "run sweep.toml")
        .expect(2)
        .says("Set LOOPYARD_SECRET_SHOP_TOKEN");

    project.run_with(&[("LOOPYARD_SECRET_SHOP_TOKEN", SECRET)], "run sweep.toml").expect(0);

    let row = &project.rows("")[0];
    assert_eq!(
        (fields(row, "reward"), server.asked()[1].last()),
        ("1.0".into(), "*******************\n[exit status 0]")
    );
    assert!(
        !project.run(&format!("show {} --json", fields(row, "trial"))).says("+****").out.contains(SECRET)
    );
    for file in
        WalkDir::new(project.0.join("home")).into_iter().flatten().filter(|it| it.file_type().is_file())
    {
        let bytes = std::fs::read(file.path()).unwrap();
        let plain = zstd::decode_all(&bytes[..]).unwrap_or(bytes);
        assert!(!String::from_utf8_lossy(&plain).contains(SECRET), "{}", file.path().display());
    }
}
