//! Loops whose worker is killed.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use loopyard_testkit::{Asked, ModelServer, Say, eventually, output_of, processes_mentioning};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{BEST_OF, with_body, with_file};
use crate::project::{FIX_COMMAND, Project, diligent, fields};

/// A model that answers the first new request of each run of Loopyard, and holds back all the others.
#[derive(Default)]
struct OneAtATime {
    has_answered: bool,
    answered: usize,
}

/// The calls that the trial's latest stored record has.
fn stored_turns(project: &Project) -> usize {
    let Some(row) = project.rows("--all").pop() else { return 0 };
    let transcript =
        project.run(&format!("show {} --json", fields(&row, "trial"))).json()["transcript"].take();
    let messages = transcript.as_array().unwrap().iter().flat_map(|it| it["messages"].as_array().unwrap());
    messages.filter(|message| message.get("assistant").is_some()).count()
}

/// Runs an example whole, and again with `kill -9` after each of its calls. Both must end alike.
fn assert_survives_every_kill(source: &str, keys: &str, script: fn(&Asked) -> Say, calls: usize) {
    let start = |server: &ModelServer| {
        let project = with_file(server, source, keys);
        project
            .0
            .write("tasks/one/task.toml", "[tests]\ncommand = 'sh check.sh'\nvisible = 'grep mended answer'");
        project
    };
    let summary = |project: &Project, row: &Value| {
        let rounds = project
            .rows("--rounds")
            .iter()
            .map(|it| fields(it, "round action note cost_usd"))
            .collect::<Vec<_>>();
        let diff = project.run(&format!("show {} --diff", fields(row, "trial"))).out;
        (fields(row, "success stop turns rounds cost_usd billed_usd models"), rounds, diff)
    };
    let server = ModelServer::start(script);
    let whole = start(&server);
    let expected = whole.only_row();
    assert_eq!(fields(&expected, "success turns"), format!("true {calls}"));

    let (state, never) = (Arc::<Mutex<OneAtATime>>::default(), CancellationToken::new());
    let shared = Arc::clone(&state);
    let server = ModelServer::start(move |asked| {
        let mut state = shared.lock().unwrap();
        if std::mem::replace(&mut state.has_answered, true) {
            return script(asked).after(&never);
        }
        state.answered += 1;
        script(asked)
    });
    let project = start(&server);
    for call in 1..=calls {
        state.lock().unwrap().has_answered = false;
        let mut run = project.start("run sweep.toml");
        eventually("the call is stored", || {
            (server.calls() > 0 && stored_turns(&project) == call).then_some(())
        });
        run.kill();
    }
    if !project.rows("").iter().any(|row| row["success"] == true) {
        project.run("run sweep.toml").expect(0);
    }

    assert_eq!(summary(&project, &project.rows("")[0]), summary(&whole, &expected));
    assert_eq!(state.lock().unwrap().answered, calls);
}

#[test]
fn best_of_n_ends_with_the_same_result_and_bill_if_it_is_killed_after_each_call() {
    let script = |asked: &Asked| if asked.model() == "controller" { Say::text("2") } else { diligent(asked) };
    assert_survives_every_kill(BEST_OF, "roles.judge = 'lab/controller'\noptions.n = 2", script, 5);
}

#[test]
fn so_does_plan_then_execute() {
    let script = |asked: &Asked| match (asked.model(), asked.turn()) {
        ("controller", 0) => Say::bash("touch scribble"),
        ("controller", _) => Say::text("1. Mend it."),
        (_, 0) if asked.mentions("1. Mend it.") => Say::bash(&format!("test ! -e scribble && {FIX_COMMAND}")),
        _ => Say::text("Done."),
    };
    let source = include_str!("../../../../../examples/loops/plan_then_execute.py");
    assert_survives_every_kill(source, "roles.planner = 'lab/controller'", script, 4);
}

#[test]
fn so_does_until_green() {
    let script = |asked: &Asked| if asked.turn() == 2 { Say::bash(FIX_COMMAND) } else { Say::text("Done.") };
    assert_survives_every_kill(include_str!("../../../../../examples/loops/until_green.py"), "", script, 4);
}

/// The result of a loop that is interrupted while its second call is under way, and then resumed.
fn after_an_interrupt(lines: &[&str]) -> (Value, usize) {
    let never = CancellationToken::new();
    let server = ModelServer::start(move |asked| match asked.number {
        1 => Say::text("Late.").after(&never),
        _ => Say::text("Well."),
    });
    let project = with_body(&server, lines, "");
    let mut run = project.start("run sweep.toml");
    eventually("the first call is stored", || {
        (server.calls() == 2 && stored_turns(&project) == 1).then_some(())
    });
    run.kill();

    // Whatever the record does not name is removed.
    let mut age = Command::new("find");
    output_of(age.arg(project.0.join("home/blobs")).args(["-exec", "touch", "-d", "30 days ago", "{}", "+"]));
    project.run("gc").expect(0);
    project.run("run sweep.toml");
    (project.rows("").remove(0), server.calls())
}

#[test]
fn seeded_chance_the_order_of_sets_and_the_output_of_commands_are_the_same_in_a_replay() {
    let (row, calls) = after_an_interrupt(&[
        "import random",
        "trial.run('echo mended >answer; head -c 99999 /dev/urandom >large')",
        "saved, chance = trial.snapshot(), trial.run('rm answer large; echo $RANDOM$RANDOM')",
        "trial.ask('agent', f'{random.random()} {set(\"abcdefgh\")} {chance}')",
        "trial.ask('agent', 'And then?')",
        "trial.restore(saved)",
    ]);

    assert_eq!((fields(&row, "success stop_detail turns").as_str(), calls), ("true null 2", 3));
}

#[test]
fn what_a_loops_commands_left_beside_the_work_is_there_after_a_crash() {
    let (row, _) = after_an_interrupt(&[
        "trial.run('echo mended >answer; cp answer /tmp/best; git commit -qam best; echo once >>log')",
        "trial.run('echo broken >answer')",
        "trial.ask('agent', 'Well?'), trial.ask('agent', 'And then?')",
        "assert trial.run('cat answer log /tmp/best').output == 'broken\\nonce\\nmended\\n'",
        "trial.run('git checkout answer')",
    ]);

    assert_eq!(fields(&row, "success stop_detail exceptions"), r#"true null ["resumed"]"#);
}

#[test]
fn a_reply_is_not_bought_again_if_the_crash_comes_while_its_command_runs() {
    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash(&format!("sleep 5; {FIX_COMMAND}")),
        _ => Say::text("Done."),
    });
    let project = with_body(&server, &["trial.agent().work('Go.')"], "");
    let mut run = project.start("run sweep.toml");
    eventually("the reply is stored", || (server.calls() > 0 && stored_turns(&project) > 0).then_some(()));
    run.kill();

    assert_eq!(fields(&project.only_row(), "success turns billed_usd"), "true 2 0.006");
}

#[test]
fn a_command_that_was_interrupted_is_run_again_without_its_half_finished_changes() {
    let server = ModelServer::start(|_| Say::text("Well."));
    let command = "echo 1 >>log; sh -c 'sleep 6; true' \"interrupted-$(cat answer)\"; echo 2 >>log";
    let lines =
        ["trial.ask('agent', 'Well?')", &format!("trial.run({command:?})"), "print(trial.run('cat log'))"];
    let project = with_body(&server, &lines, "");
    let mut run = project.start("run sweep.toml");
    eventually("the command runs", || processes_mentioning("interrupted-broken").pop());
    run.interrupt();
    run.wait();

    assert_eq!(printed_last(&project, &project.only_row()), "1\n2\n\n");
}

fn printed_last(project: &Project, row: &Value) -> String {
    let outputs = super::shown(project, row)["outputs"].take();
    fields(outputs.as_array().unwrap().iter().rfind(|output| output["program"] == "mine.py").unwrap(), "text")
}

#[test]
fn a_loop_that_asks_for_something_else_in_a_replay_is_an_error_that_says_where() {
    let lines = [
        "import time",
        "trial.diff()",
        "trial.ask('agent', f'It is {time.time()}')",
        "trial.ask('agent', 'And?')",
    ];

    let (row, calls) = after_an_interrupt(&lines);

    let detail = fields(&row, "stop_detail");
    assert_eq!((fields(&row, "verdict stop").as_str(), calls), ("null error", 2));
    assert!(
        detail.contains("its step 2 is not the same. At line 5 it asked for ask(\"agent\", \"It is "),
        "{detail}"
    );
}
