//! Loops that are written in Python.

mod failures;
mod files;
mod resuming;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use loopyard_testkit::{Answer, Asked, DOCKER_IMAGE, ModelServer, Say};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, diligent, ending, fields};

pub(crate) const BEST_OF: &str = include_str!("../../../../../examples/loops/best_of.py");

const ARM: &str = "[[arms]]\nloop = 'mine.py'\nagent = 'lab/agent'\n";

/// A project whose one arm has this loop, and these further keys.
fn with_file(server: &ModelServer, source: &str, keys: &str) -> Project {
    let project = Project::new(server, "", &format!("{ARM}{keys}"));
    project.0.write("mine.py", source);
    project
}

/// The same, where the loop's function has these lines.
fn with_body(server: &ModelServer, lines: &[&str], keys: &str) -> Project {
    with_file(server, &file_of(lines), keys)
}

fn file_of(lines: &[&str]) -> String {
    format!("import loopyard\ndef run(trial):\n    {}\n", lines.join("\n    "))
}

fn shown(project: &Project, row: &Value) -> Value {
    project.run(&format!("show {} --json", fields(row, "trial"))).expect(0).json()
}

fn printed(project: &Project, row: &Value) -> String {
    fields(&shown(project, row)["outputs"][0], "text")
}

/// A model whose second agent alone fixes the task, and whose judge picks that attempt.
pub(crate) fn second_is_best() -> impl Fn(&Asked) -> Say + Send + Sync {
    let agents = AtomicUsize::new(0);
    move |asked| match (asked.model(), asked.turn()) {
        ("controller", _) => {
            let best = asked.last().split("Attempt ").position(|attempt| attempt.contains("+mended"));
            Say::text(format!("Of the 3, I choose {}.", best.unwrap()))
        }
        (_, 0) if agents.fetch_add(1, Relaxed) == 1 => Say::bash(FIX_COMMAND),
        (_, 0) => Say::bash("echo wrong >answer; touch litter"),
        _ => Say::text("Done."),
    }
}

#[test]
fn agents_work_at_once_in_their_own_copies_and_a_judge_is_priced_as_a_role() {
    // No agent gets its first reply until all three have asked.
    let (script, gate) = (second_is_best(), CancellationToken::new());
    let server = ModelServer::start(move |asked| {
        if asked.number == 2 {
            gate.cancel();
        }
        script(asked).after(&gate)
    });
    let project = with_file(&server, BEST_OF, "roles.judge = 'lab/controller'");

    let row = project.only_row();

    assert_eq!(fields(&row, "arm loop"), "mine:lab/agent+lab/controller mine.py");
    assert_eq!(
        fields(&row, "success turns rounds cost_usd billed_usd exceptions"),
        "true 7 2 0.021 0.021 []"
    );
    assert_eq!(fields(&row["models"]["judge"], "model turns cost_usd"), "lab/controller 1 0.003");
    let evidence = shown(&project, &row);
    assert!(!fields(&evidence, "diff").contains("litter"));
    let roles: Vec<_> =
        evidence["transcript"].as_array().unwrap().iter().map(|it| fields(&it["heading"], "role")).collect();
    assert_eq!(roles, ["agent", "agent", "agent", "judge"]);

    let rounds = project.rows("--rounds");
    let rounds: Vec<_> =
        rounds.iter().map(|round| fields(round, "task round action turns cost_usd")).collect();
    assert_eq!(rounds, ["one 1 judge 6 0.018", "one 2 stop 0 0.003"]);
    project.assert_clean();
}

#[test]
#[ignore = "needs Docker"]
fn a_loop_and_its_copies_run_in_containers() {
    let server = ModelServer::start(second_is_best());
    let project = with_file(
        &server,
        BEST_OF,
        &format!("roles.judge = 'lab/controller'\nloop_image = '{DOCKER_IMAGE}'"),
    );
    project.0.write(
        "tasks/one/task.toml",
        format!("environment.image = '{DOCKER_IMAGE}'\ntests.command = 'sh check.sh'"),
    );

    assert_eq!(fields(&project.only_row(), "success sandbox turns"), "true docker 7");
}

#[test]
fn fixed_written_in_python_sends_the_same_requests_as_the_built_in_loop() {
    let script = |asked: &Asked| match asked.turn() {
        0 => Say::bash(FIX_COMMAND),
        1 | 4 => Say::text("Checked.\nGoal complete.\n"),
        2 => Say::bash("cat answer"),
        _ => Say::text("Not yet."),
    };
    let (built_in, own) = (ModelServer::start(script), ModelServer::start(script));
    let restatement = include_str!("../../../../looparena/src/fixed.md").trim();
    let keys = format!("options.restatement = {}", json!(restatement));
    let projects = [
        Project::new(&built_in, "", "[[arms]]\nloop = 'fixed'\nagent = 'lab/agent'"),
        with_file(&own, include_str!("fixed.py"), &keys),
    ];

    let [expected, found] = projects.map(|project| {
        let row = fields(&project.only_row(), "success rounds turns cost_usd");
        (row, project.rows("--rounds").iter().map(|it| fields(it, "action note turns")).collect::<Vec<_>>())
    });

    assert_eq!(found, expected);
    assert_eq!(found.0, "true 3 5 0.015");
    let bodies =
        |server: &ModelServer| server.asked().iter().map(|asked| asked.body.to_string()).collect::<Vec<_>>();
    assert_eq!(bodies(&own), bodies(&built_in));
}

#[test]
fn a_snapshot_brings_back_edited_deleted_and_added_files() {
    let lines = [
        "trial.run('mkdir kept; echo one >kept/file; echo mended >answer')",
        "saved = trial.snapshot()",
        "trial.run('rm -r kept; echo spoilt >answer; mkdir new; touch new/file')",
        "trial.restore(saved)",
        "print(trial.run('ls; cat kept/file'), trial.diff(), sep='')",
        "print(trial.run('exit 3').returncode, trial.run('sleep 60', timeout=0.1).returncode, trial.options)",
    ];
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &lines, "options = { n = 2, words = [['a', 'b']] }");

    let row = project.only_row();

    assert_eq!(ending(&row), "passed true 1 finished null");
    assert_eq!(
        printed(&project, &row),
        "answer\nkept\none\n--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-broken\n+mended\n\
         --- /dev/null\n+++ b/kept/file\n@@ -0,0 +1 @@\n+one\n\n3 None {'n': 2, 'words': ['a', 'b']}\n"
    );
}

#[test]
fn a_restored_file_is_not_mistaken_for_the_one_before_even_in_a_read_only_folder() {
    let lines = [
        "saved = [(trial.run(f'mkdir -p own; echo \"print({n})\" >own/m.py'), trial.snapshot())[1] for n in range(3)]",
        "check = 'cd own; PYTHONPYCACHEPREFIX=/tmp/cache PYTHONDONTWRITEBYTECODE= python3 -c \"import m\"; chmod 555 . ..'",
        "print([(trial.restore(it), trial.run(check))[1].output for it in saved])",
    ];
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &lines, "");

    let row = project.only_row();

    assert_eq!(fields(&row, "attempts stop"), "1 finished");
    assert_eq!(printed(&project, &row), "['0\\n', '1\\n', '2\\n']\n");
}

#[test]
fn an_attempt_that_runs_out_of_turns_does_not_cost_the_others_their_work() {
    let server =
        ModelServer::start(
            |asked| if asked.mentions("Dither.") { Say::bash("sleep 0.5") } else { diligent(asked) },
        );
    let lines = [
        "slow, quick = trial.work_in_parallel([trial.agent(), trial.agent()], ['Dither.', 'Go.'])",
        "assert (slow.stop, quick.stop) == ('limit', 'finished')",
        "trial.restore(quick.snapshot)",
    ];

    let row = with_body(&server, &lines, "limits.turns = 10").only_row();

    assert_eq!(fields(&row, "success stop_detail turns"), "true null 10");
}

#[test]
fn a_loop_that_keeps_trying_a_model_that_refuses_meets_a_limit_and_stays_in_the_rate() {
    let server = ModelServer::start(|_| Say::text("").ending("content_filter"));
    let lines = [
        "agent = trial.agent()",
        "while True:",
        "  try: agent.work('')",
        "  except loopyard.AgentStopped: pass",
    ];

    let row = with_body(&server, &lines, "limits.turns = 5").only_row();

    assert_eq!(fields(&row, "verdict stop stop_detail"), "failed limit turns");
    assert_eq!(server.asked()[0].last(), "(empty)");
}

#[test]
fn a_loop_runs_afresh_for_each_stage_and_its_diff_begins_there() {
    let lines =
        ["print(repr(trial.diff()))", "trial.run(f'echo mended >answer; touch {len(trial.instruction)}')"];
    let server = ModelServer::start(diligent);
    let project = with_body(&server, &lines, "");
    std::fs::remove_dir_all(project.0.join("tasks/one")).unwrap();
    project.0.write("tasks/two/task.toml", "tests.command = 'sh check.sh'");
    project.0.write("tasks/two/workspace/answer", "broken\n");
    for stage in ["1-first", "2-second"] {
        project.0.write(&format!("tasks/two/stages/{stage}/instruction.md"), stage);
        project.0.write(&format!("tasks/two/stages/{stage}/grading/check.sh"), "grep -q mended answer");
    }

    let row = project.only_row();

    assert_eq!(fields(&row, "success stages_passed"), "true 2");
    let outputs = shown(&project, &row)["outputs"].take();
    assert_eq!([&outputs[0], &outputs[2]], [&json!({"program": "mine.py", "text": "''\n"}); 2]);
    assert!(
        fields(&outputs[3], "text")
            .starts_with("1. At line 3: diff() -> \"\"\n2. At line 4: run(\"echo mended")
    );
}

#[test]
fn limits_hold_for_a_role_however_many_agents_the_loop_starts() {
    let cases = [
        ("while True: trial.agent().work('Go.')", "turns = 5", "turns 5"),
        (
            "while True: trial.work_in_parallel([trial.agent() for _ in range(3)], 'Go.')",
            "turns = 4",
            "turns 4",
        ),
        ("while True: trial.ask('judge', 'Well?')", "turns = 2", "turns, of the judge 2"),
        ("while True: trial.ask('judge', 'Well?')", "cost_usd = 0.007", "cost_usd 3"),
        ("while True: trial.end_round('again')", "rounds = 3", "rounds 0"),
        ("while True: trial.run('sleep 60')", "time = '1s'", "time 0"),
    ];
    for (line, limit, expected) in cases {
        let server =
            ModelServer::start(
                |asked| if asked.tools().is_empty() { Say::text("Fine.") } else { diligent(asked) },
            );
        // A loop cannot catch a limit.
        let lines = ["try:", &format!("  {line}"), "except BaseException: pass"];
        let row =
            with_body(&server, &lines, &format!("roles.judge = 'lab/controller'\nlimits.{limit}")).only_row();

        assert_eq!(fields(&row, "stop stop_detail turns"), format!("limit {expected}"));
        assert_eq!(row["turns"], server.calls());
    }
}

#[test]
fn an_overflow_is_the_models_failure_unless_the_loop_catches_it() {
    let overflow = |asked: &Asked| match asked.mentions("Too much.") {
        true => {
            Answer::error(400, json!({"error": {"code": "context_length_exceeded", "message": "too long"}}))
        }
        false => diligent(asked).into(),
    };
    let run = |lines: &[&str]| with_body(&ModelServer::start(overflow), lines, "").only_row();

    let uncaught = run(&["trial.agent().work('Go.')", "trial.agent().work('Too much.')"]);
    let caught = run(&[
        "try: trial.ask('agent', 'Too much.')",
        "except loopyard.AgentStopped as stopped: assert stopped.stop == 'context'",
        "bad, good = trial.work_in_parallel([trial.agent(), trial.agent()], ['Too much.', 'Go.'])",
        "assert (bad.stop, bad.diff, good.stop, good.reply) == ('context', '', 'finished', 'Done.')",
        "trial.restore(good.snapshot)",
    ]);

    assert_eq!(fields(&uncaught, "verdict stop"), "passed context");
    assert_eq!(ending(&caught), "passed true 1 finished null");
}

#[test]
fn a_loop_directs_an_outside_agent_in_the_workspace_and_in_copies() {
    let server = ModelServer::start(|asked| match asked.last() {
        "First." => Say::bash("touch first"),
        "Second." => Say::bash(&format!("test -e first && {FIX_COMMAND}")),
        _ => Say::text("Done."),
    });
    let lines = [
        "assert trial.agent().work('First.') == 'Done.'",
        "trial.restore(trial.work_in_parallel([trial.agent(), trial.agent()], 'Second.')[1].snapshot)",
    ];
    let project = with_body(&server, &lines, &format!("program = 'own'\n{}", crate::outside::program("")));

    assert_eq!(fields(&project.only_row(), "success turns billed_usd"), "true 6 0.018");
    assert!(server.asked().iter().all(|asked| asked.mentions("Own prompt.")));
}

#[test]
fn loops_are_ranked_beside_controllers_and_any_of_their_roles_may_be_called_controller() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let server = ModelServer::start(move |asked| match crate::project::role(asked) {
        "controller" => Say::contract("stop", &counted.fetch_add(1, Relaxed).to_string()),
        "reporter" => Say::report("[E1]"),
        _ => diligent(asked),
    });
    let lines = ["trial.agent().work(trial.instruction)", "trial.ask('controller', 'Well?')"];
    let others = format!(
        "roles.controller = 'lab/controller'\n{}{}",
        crate::project::SOLO,
        crate::project::CONTROLLED
    );
    let project = with_body(&server, &lines, &others);

    project.run("run sweep.toml").expect(0);

    let rows: Vec<_> = project.rows("").iter().map(|row| fields(row, "loop role success")).collect();
    assert_eq!(rows, ["mine.py null true", "solo reference true", "controlled null true"]);
    assert_eq!(calls.load(Relaxed), 2);
}
