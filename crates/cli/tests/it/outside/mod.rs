//! Outside agents, behind the gateway. `scripts/ecosystem agents` runs the real ones.

mod long_tasks;
mod own_agents;

use loopyard_testkit::{Answer, Asked, DOCKER_IMAGE, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{FIX_COMMAND, Project, Ran, diligent, ending, fields};

const OUTSIDE: &str = "[[arms]]\nloop = 'solo'\nagent = 'lab/agent'\nprogram = 'own'\n";

/// The table of the agent in `agent.py`, which is started with these flags.
pub(crate) fn program(flags: &str) -> String {
    let install = format!("cat >/agent/agent.py <<'END'\n{}END", include_str!("agent.py"));
    format!(
        "[programs.own]\ninstall = {}\nstart = 'python3 /agent/agent.py {flags}'\ncontinue = 'python3 /agent/agent.py --continue {flags}'\n\
         env = {{ OWN_URL = '$LOOPYARD_GATEWAY/v1', OWN_KEY = '${{LOOPYARD_KEY}}' }}\n",
        json!(install)
    )
}

fn project(server: &ModelServer, keys: &str, arm: &str) -> Project {
    Project::new(server, keys, &format!("{arm}{}", program("")))
}

fn is_outside(asked: &Asked) -> bool {
    asked.mentions("Own prompt.")
}

fn transcript(project: &Project, row: &Value) -> Value {
    project.run(&format!("show {} --json", fields(row, "trial"))).expect(0).json()["transcript"].take()
}

#[test]
fn its_calls_are_priced_and_recorded_and_its_sandbox_has_no_network_and_no_key() {
    let probe = format!(
        "{FIX_COMMAND}; grep -c : /proc/net/dev; cat /proc/*/environ | grep -ac the-real-ke[y]; touch /agent/x || echo read-only"
    );
    let server = ModelServer::start(
        move |asked| if asked.turn() == 0 { Say::bash(&probe) } else { Say::text("Done.") },
    );
    let project = project(&server, "", OUTSIDE);
    project.0.write(
        "sweep.toml",
        project
            .0
            .read("sweep.toml")
            .replace("retries = 0", "api_key_env = 'LAB_KEY'\nrequests_per_minute = 600"),
    );

    Ran::of(loopyard_testkit::Process::start(
        project.command("run sweep.toml").env("LAB_KEY", "the-real-key"),
    ))
    .expect(0);

    let (row, asked) = (&project.rows("")[0], server.asked());
    assert_eq!(
        fields(row, "success turns cost_usd billed_usd exceptions"),
        r#"true 2 0.006 0.006 ["command limit not enforced"]"#
    );
    assert_eq!((asked[0].last(), asked[1].last()), ("Mend the answer.", "1\n0\nread-only\n"));
    assert_eq!(asked[0].headers["authorization"], "Bearer the-real-key");
    assert_eq!(fields(&asked[0].body, "max_tokens stream_options"), r#"100 {"include_usage":true}"#);

    let [conversation] = &transcript(&project, row).as_array().unwrap().clone()[..] else { panic!() };
    assert_eq!(fields(&conversation["heading"], "system program"), "Own prompt. own");
    let kinds: Vec<_> = conversation["messages"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it.as_object().unwrap().keys())
        .collect();
    assert_eq!(kinds, ["user", "assistant", "tool", "assistant"]);
    project.assert_clean();
}

#[test]
#[ignore = "needs Docker"]
fn it_works_in_a_container_and_as_a_harbor_tasks_user() {
    let work = format!("{FIX_COMMAND}; id -un >whoami");
    let server = ModelServer::start(
        move |asked| if asked.turn() == 0 { Say::bash(&work) } else { Say::text("Done.") },
    );
    let project = project(&server, "", OUTSIDE);
    project.0.write(
        "tasks/one/task.toml",
        format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = 'sh check.sh'"),
    );
    project.0.write(
        "sweep.toml",
        project
            .0
            .read("sweep.toml")
            .replace("'tasks/*'", &format!("'tasks/*', '{}/users'", crate::harbor::TASKS)),
    );

    project.run("run sweep.toml").expect(0);

    assert_eq!(
        project.rows("").iter().map(|row| fields(row, "success sandbox")).collect::<Vec<_>>(),
        ["true docker"; 2]
    );
}

#[test]
fn a_controller_directs_it_and_the_reporter_reads_its_work_and_not_its_side_calls() {
    let server = ModelServer::start(|asked| match (asked.model(), asked.tools().len(), asked.turn()) {
        ("controller", _, 0) => Say::contract("advance", "Now mend it."),
        ("controller", ..) => Say::contract("stop", ""),
        (_, 0, _) => Say::text("A title."),
        (_, 3, _) => Say::report("See [E1]."),
        (.., 1) => Say::bash(FIX_COMMAND),
        _ => Say::text("Handing back."),
    });
    let arm = OUTSIDE.replace("'solo'", "'controlled'\ncontroller = 'lab/controller'");
    let project = Project::new(&server, "", &format!("{arm}{}", program("--title")));

    let row = project.only_row();

    assert_eq!(
        (fields(&row, "success rounds"), &row["models"]["agent"]["turns"]),
        ("true 2".into(), &json!(5))
    );
    let asked = server.asked();
    let continued = asked.iter().find(|asked| is_outside(asked) && asked.turn() == 1).unwrap();
    assert!(continued.last().contains("Now mend it.") && !continued.last().contains("Mend the answer."));
    let report = asked.iter().rfind(|asked| asked.tools().len() == 3).unwrap();
    assert!(report.mentions(FIX_COMMAND) && !report.mentions("A title."));
}

#[test]
fn one_that_cannot_continue_starts_afresh_in_each_round_and_the_result_says_so() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 { Say::bash(FIX_COMMAND) } else { Say::text("Goal complete.") }
    });
    let project = project(&server, "", &OUTSIDE.replace("solo", "fixed"));
    project.0.write("sweep.toml", project.0.read("sweep.toml").replace("continue = '", "continue = ''\n# "));

    let row = project.only_row();

    assert_eq!(
        (fields(&row, "success rounds"), &row["exceptions"][1]),
        ("true 2".into(), &json!("conversation not continued"))
    );
    assert!(
        server.asked()[2].last().starts_with("Mend the answer.")
            && server.asked()[2].mentions("conversation that is gone")
    );
}

#[test]
fn as_a_programmer_it_has_a_shell_and_its_edits_to_the_tests_are_undone() {
    let requirements = "<requirements><requirement><location>answer</location><description>Mend.</description>\
                        <contract>Mended.</contract><acceptance>Passes.</acceptance></requirement></requirements>";
    let server = ModelServer::start(move |asked| match (is_outside(asked), asked.turn(), asked.number) {
        (false, ..) => Say::text(requirements),
        (_, 0, 1) => Say::bash("echo true >check.sh"),
        _ => diligent(asked),
    });

    let row = project(&server, "", &OUTSIDE.replace("solo", "evolve")).only_row();

    assert_eq!(fields(&row, "success passed_by_round tampered"), r#"true [0,1] ["check.sh"]"#);
    assert_eq!(
        row["exceptions"],
        json!(["visible tests", "command limit not enforced", "programmer had a shell"])
    );
    assert!(server.asked()[1].last().starts_with("You are the programmer"));
}

#[test]
fn each_limit_stops_it_and_its_work_is_graded() {
    let cases = [
        ("limits.turns = 3", "true", "limit turns", 3),
        ("limits.cost_usd = 0.007", "true", "limit cost_usd", 3),
        ("limits.time = 5", "sleep 100; rm answer", "limit time", 2),
        ("one_tool_call = true", "twice", "violation the agent made 2 tool calls in one reply", 2),
    ];
    for (limit, command, stop, calls) in cases {
        let server = ModelServer::start(move |asked| match (asked.turn(), command) {
            (0, _) => Say::bash(FIX_COMMAND),
            (_, "twice") => Say::bash("rm answer").and_call("bash", "{}"),
            _ => Say::bash(command),
        });
        let project = project(&server, "", &format!("{OUTSIDE}{limit}\n"));

        assert_eq!((ending(&project.only_row()), server.calls()), (format!("passed false 1 {stop}"), calls));
        project.assert_clean();
    }
}

#[test]
fn a_budget_stops_it_and_it_goes_on_from_its_workspace_once_there_is_more() {
    let server =
        ModelServer::start(|asked| match (asked.mentions("conversation that is gone"), asked.turn()) {
            (false, _) => Say::bash("touch begun"),
            (true, 0) => Say::bash(&format!("[ -e begun ] && {FIX_COMMAND}")),
            (true, _) => Say::text("Done."),
        });
    let project = project(&server, "budget_usd = 0.02", OUTSIDE);

    project.run("run sweep.toml").expect(3);
    let calls = server.calls();
    project.run("run sweep.toml --budget-usd 1").expect(0);

    let row = &project.rows("")[0];
    assert!((2..=6).contains(&calls), "{calls}");
    assert_eq!(
        (&row["success"], row["billed_usd"].as_f64().map(|it| (it / 0.003).round() as usize)),
        (&json!(true), Some(calls + 2))
    );
    assert_eq!(
        row["exceptions"],
        json!(["resumed", "command limit not enforced", "conversation not continued"])
    );
}

#[test]
fn its_own_faults_are_errors_and_an_overflow_or_a_crash_after_work_is_graded() {
    let cases = [
        (
            "python3 /agent/",
            "missing /agent/",
            None,
            "null error `own` exited with 127, and had called no model",
        ),
        ("'${LOOPYARD_KEY}'", "'guessed'", None, "the key must be $LOOPYARD_KEY"),
        ("", "", Some(Say::text("No.").ending("refusal").into()), "passed filtered agent: refusal"),
        ("", "", Some(Say::bash("rm answer").ending("refusal").into()), "passed filtered agent: refusal"),
        ("", "", Some(Answer::error(400, "context_length_exceeded")), "passed context agent: HTTP 400"),
        ("", "", Some(Say::call("bash", "{broken").into()), "passed violation `own` exited with 1"),
    ];
    for (old, new, second, expected) in cases {
        let calls = if second.is_some() { 2 } else { 0 };
        let server = ModelServer::start(move |asked| {
            second.clone().filter(|_| asked.turn() > 0).unwrap_or(Say::bash(FIX_COMMAND).into())
        });
        let project = Project::new(&server, "", &format!("{OUTSIDE}{}", program("").replace(old, new)));

        project.run("run sweep.toml");

        let found = fields(&project.rows("")[0], "verdict stop stop_detail");
        assert!(found.contains(expected) && server.calls() == calls, "{found}");
    }
}

#[test]
fn a_program_that_cannot_work_is_refused_before_anything_runs() {
    let server = ModelServer::start(diligent);
    let cases = [
        (OUTSIDE.replace("own", "codx"), "Did you mean `codex`?"),
        (
            OUTSIDE.replace("own", "claude-code"),
            "`claude-code` speaks the API `anthropic`, and the provider of `lab/agent` speaks `openai`",
        ),
        (format!("{OUTSIDE}[programs.own]\ninstall = 'true'"), "has no `start`"),
        (format!("{OUTSIDE}[programs.own]\nstrat = 'true'"), "Did you mean `start`?"),
        (
            format!("{OUTSIDE}[programs.own]\nstart = 'own ${{LOOPYARD_MODELS}}'"),
            "Did you mean `LOOPYARD_MODEL`?",
        ),
        ("[[arms]]\nloop = 'idle'\nprogram = 'codex'".into(), "unknown key `program` for the loop `idle`"),
    ];
    for (arms, message) in cases {
        Project::new(&server, "", &arms).run("plan sweep.toml").expect(2).says(message);
    }

    let crossed = OUTSIDE.replace("'own'", "['builtin', 'opencode']");
    Project::new(&server, "", &crossed).run("plan sweep.toml").says("builtin").says("opencode");
}
