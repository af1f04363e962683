//! The commands around a run.

use std::{fs, path::Path};

use loopyard_testkit::{Folder, ModelServer, Process, Say};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::project::{FIX_COMMAND, Project, Ran, SOLO, diligent, fields, wait_for_requests};

#[test]
fn what_init_writes_is_sound_and_runs_and_is_never_overwritten() {
    let project = Project(Folder::with(&[]));

    project.run("init").expect(0);
    project.run("init").expect(2).says("already exists");

    project.run("task check tasks --runs 1").expect(0).says("sound");
    project
        .run("plan sweep.toml --model anthropic/claude-haiku-4-5")
        .expect(0)
        .says("3 trials")
        .says("Likely cost");
    project.run("run sweep.toml").expect(0).says("100.00%").says("These arms call no model");
}

#[test]
fn bad_input_gets_status_2_and_nothing_runs() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeets = 3", SOLO);
    project
        .run("run sweep.toml")
        .expect(2)
        .says("sweep.toml:3: unknown key `repeets`")
        .says("Did you mean `repeats`?");

    project.set_sweep(&server.url(), "", SOLO);
    for (line, message) in [
        ("run missing.toml", "missing.toml: cannot read the file"),
        ("run sweep.toml --task on", "Did you mean `one`?"),
        ("run sweep.toml --redis redis://:hunter2@127.0.0.1:1", "redis://***@127.0.0.1:1"),
        ("run tasks", "tasks: this is a folder"),
        ("report nothing", "there is no sweep `nothing`"),
        ("report gone.csv", "gone.csv: cannot read the file"),
        ("show 7", "is not a trial's id"),
        ("run test", "`loopyard resume NAME`"),
        ("run sweep.toml --repeats 0", "write a whole number above zero"),
        ("report sweep.toml", "a sweep file holds no results"),
        ("report 3fa85f64c2d1-17", "`loopyard show` takes"),
        ("init sweep.toml", "sweep.toml: this is a file"),
        ("task check nothing", "there is no such folder"),
        ("task check tasks/one/task.toml", "a task is a folder"),
        ("worker", "--server"),
        ("serve --listen 0.0.0.0:0", "no access control"),
    ] {
        project.run(line).expect(2).says(message);
    }

    project.0.write("tasks/one/task.toml", "[tests]\ncommand = 5");
    project
        .run("run sweep.toml")
        .expect(2)
        .says("tasks/one/task.toml:2: invalid type")
        .says("help: Write text in quotes.");
    assert_eq!((project.run("list --json").json(), server.calls()), (json!([]), 0));
}

#[test]
fn plan_warns_of_a_budget_too_small_for_a_call_and_of_a_price_for_one_token() {
    let project = Project::new(&ModelServer::start(diligent), "", "[[arms]]\nloop = 'idle'");
    let plan = |budget: &str| {
        project.run(&format!("plan sweep.toml --model openai/gpt-5.5 --budget-usd {budget}")).expect(0)
    };
    plan("0.05").says("no room for a call of `openai/gpt-5.5`");
    assert_eq!(plan("100").err, "");

    project.0.write("prices.toml", "models.'openai/cheap'.price = { input = 0.0000004, output = 0.0000016 }");
    project
        .run("plan sweep.toml --providers prices.toml --model openai/cheap")
        .expect(0)
        .says("for a million tokens, and not for one");
    project.run("plan sweep.toml --model openai/gpt-55").expect(0).says("Did you mean `openai/gpt-5.5`?");
}

#[test]
fn a_report_tells_how_to_go_on_with_its_sweep_and_what_its_filter_may_have_meant() {
    let project = Project::new(&ModelServer::start(diligent), "", "[[arms]]\nloop = 'idle'");
    project.run("run sweep.toml --detach").expect(0);
    project.run("report test").expect(0).says("is interrupted: 0 of 1 graded").says("`loopyard resume ");

    project.run("resume test").expect(0);
    project.run("resume test").expect(0).says("Every trial has ended");
    project.run("report test --arm idel").expect(2).says("None has the arm `idel`. Did you mean `idle`?");
    project.run("report test --since 2999-01-01").expect(2).says("Take out one of its parts");
}

#[test]
fn an_empty_variable_is_unset_and_a_flag_that_help_hides_is_still_taken() {
    let project = Project::new(&ModelServer::start(diligent), "", SOLO);
    let list =
        project.command("list --json").env("LOOPYARD_SERVER", "").env("LOOPYARD_REDIS", "").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&list.stdout).trim(), "[]");

    assert!(!project.run("init --help").expect(0).out.contains("--redis"));
    project.run("init demo --home other").expect(0);
}

#[test]
fn task_check_refuses_a_task_that_doing_nothing_passes() {
    let project = Project::new(&ModelServer::start(diligent), "", SOLO);
    project.0.write("tasks/one/workspace/answer", "mended");

    project.run("task check tasks/one").expect(2).says("doing nothing already passes");
}

#[test]
fn every_figure_leads_to_its_trial_down_to_the_request() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 { Say::bash(FIX_COMMAND) } else { Say::text("Needle \x1b[2J.") }
    });
    let project = Project::new(&server, "", &format!("{SOLO}[[arms]]\nloop = 'idle'"));
    let report = project.run("run sweep.toml --json --label team=evals").expect(0).json();

    let found = project.run("trials test --grep needle --json").json();
    let [trial] = &found.as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(fields(trial, "arm labels"), r#"solo {"team":"evals"}"#);
    assert_eq!(
        fields(&trial["models"]["agent"], "model returned turns"),
        r#"lab/agent ["scripted-agent"] 2"#
    );
    assert_eq!(fields(&project.run("trials test --verdict failed --json").json()[0], "arm"), "idle");

    let id = trial["trial"].as_str().unwrap();
    let shown =
        project.run(&format!("show {id}")).expect(0).says("-broken\n+mended").says("1 of 1 required passed");
    assert!(shown.out.contains(r"Needle \u{1b}[2J.") && !shown.out.contains('\x1b'));
    assert_eq!(project.run(&format!("show {id} --request 2")).json(), server.asked()[1].body);

    assert_eq!(project.run(&format!("report {} --json", &id[..4])).json(), report);
    for format in ["jsonl", "csv"] {
        project.0.write("results", project.run(&format!("export test --format {format}")).out);
        assert_eq!(project.run("report results --format json").json()["arms"], report["arms"]);
    }
    project.run("report test --format md").says("| solo | 100.00% |");
}

#[test]
fn a_run_is_watched_paused_and_cancelled_from_another_terminal_and_not_run_twice() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start(move |asked| diligent(asked).after(&held));
    let project = Project::new(&server, "repeats = 2", SOLO);

    let run = project.start("run sweep.toml");
    wait_for_requests(&server, 2);
    project.run("run sweep.toml").expect(2).says("is using this home");
    project.run("pause test").expect(0);
    Ran::of(run).expect(3).says("The sweep is paused");

    let resumed = project.start("resume test");
    wait_for_requests(&server, 4);
    let watch = project.start("watch test");
    project.run("cancel test").expect(0);
    Ran::of(resumed).expect(3).says("cancelled");
    Ran::of(watch).expect(3).says("is cancelled");
    assert_eq!(
        project.rows("").iter().map(|row| fields(row, "verdict stop attempts")).collect::<Vec<_>>(),
        ["null cancelled 1"; 2]
    );
    project.assert_clean();

    gate.cancel();
    assert_eq!(project.run("retry test --json").expect(0).json()["arms"][0]["successes"], 2);
}

#[test]
fn regrade_applies_fixed_tests_to_the_stored_work_and_calls_no_model() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    let before = project.only_row();

    project.0.write("tasks/one/grading/check.sh", "mistyped");
    project.run("regrade test").expect(3).says("passes no test");
    project.0.write("tasks/one/grading/check.sh", "grep -q secret answer");
    project.run("regrade test").expect(0);

    let [after]: [Value; 1] = project.rows("").try_into().unwrap();
    let kept = "trial trial_key attempts rounds cost_usd billed_usd";
    assert_eq!((fields(&before, kept), &before["success"]), (fields(&after, kept), &json!(true)));
    assert!(after["success"] == false && after["task_hash"] != before["task_hash"] && server.calls() == 2);

    project.0.write("tasks/one/instruction.md", "Something else.");
    project.run("regrade test").expect(2).says("has changed in more than its tests");
}

#[test]
fn a_key_reaches_the_provider_and_nothing_else() {
    let server = ModelServer::start(|asked| {
        if asked.turn() == 0 { Say::bash("env; cat /proc/*/environ") } else { Say::text("Done.") }
    });
    let project = Project::new(&server, "", SOLO);
    project.0.write(
        "sweep.toml",
        project.0.read("sweep.toml").replace("retries = 0", "api_key_env = 'LAB_API_KEY'"),
    );

    let mut command = project.command("run sweep.toml");
    let ran = Ran::of(Process::start(command.env("LAB_API_KEY", "sk-planted").env("LOOPYARD_LOG", "trace")))
        .expect(0);

    let last = &server.asked()[1];
    assert!(last.headers["authorization"] == "Bearer sk-planted" && last.last().contains("PATH="));
    assert!(!last.mentions("sk-planted") && !ran.err.contains("sk-planted"));
    assert!(!holds(&project.0.join("home"), b"sk-planted") && holds(&project.0.join("home"), b"PATH="));
}

/// Whether any file under a path holds some bytes, compressed or not.
fn holds(path: &Path, wanted: &[u8]) -> bool {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().any(|entry| holds(&entry.unwrap().path(), wanted));
    }
    let bytes = fs::read(path).unwrap();
    zstd::decode_all(&bytes[..]).unwrap_or(bytes).windows(wanted.len()).any(|window| window == wanted)
}

#[test]
fn doctor_says_what_works_and_how_to_fix_the_rest() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);

    project.run("doctor sweep.toml").expect(0).says("ok       provider lab");
    project.run("doctor --redis redis://127.0.0.1:1").expect(1).says("help: Start Redis");
    Ran::of(Process::start(project.command("doctor").env("PATH", "/nonexistent")))
        .says("bubblewrap is not installed");
}

#[test]
fn the_written_prompts_can_stand_for_the_built_in_ones() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    project.run("run sweep.toml --detach").expect(0);

    project.run("prompts").expect(0);
    project.set_sweep(&server.url(), "", &format!("{SOLO}prompts.agent = 'prompts/agent.md'"));

    project.run("run sweep.toml").expect(0).says("Resuming");
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project(Folder::with(&[]));
    let script = project.run("completions bash").expect(0).out.clone();
    let press_tab = r#"COMP_WORDS=(loopyard "$@"); COMP_CWORD=$#
        "$(complete -p loopyard | sed 's/.*-F \([^ ]*\).*/\1/')" loopyard "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    fs::write(project.0.join("tab.sh"), script + press_tab).unwrap();

    for (typed, offered) in
        [("rehe", "rehearse"), ("schedule tr", "trigger"), ("schedule add --mon", "--monthly-budget-usd")]
    {
        let bash = std::process::Command::new("bash")
            .arg(project.0.join("tab.sh"))
            .args(typed.split(' '))
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&bash.stdout).trim(), offered, "{bash:?}");
    }
}
