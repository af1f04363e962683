//! Harbor's tasks, in Docker. `scripts/ecosystem harbor` has Harbor itself give the rewards that are expected here.

mod additions;
mod judges;
mod long_trials;
mod network;
mod reading;
mod rewards;
mod services;

use loopyard_testkit::{DOCKER_IMAGE, Folder, ModelServer, Say};
use serde_json::{Value, json};

use crate::project::{Project, SOLO, fields};

/// The tasks that both harnesses run.
pub(crate) const TASKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harbor");

pub(crate) const BASELINES: &str = "[[arms]]\nloop = ['reference', 'idle']\n";

/// Rewards an `answer` that says so.
pub(crate) const VERIFIER: &str = "grep -q mended answer; echo $(($? == 0)) >/logs/verifier/reward.txt";

/// A project with one task, `own`, which has these settings and this verifier.
pub(crate) fn project(server: &ModelServer, settings: &str, verifier: &str, arms: &str) -> Project {
    let project = Project(Folder::with(&[
        ("tasks/own/task.toml", settings),
        ("tasks/own/instruction.md", "# A canary\n\nMend the answer."),
        (
            "tasks/own/environment/Dockerfile",
            &format!("FROM {DOCKER_IMAGE}\nWORKDIR /app\nRUN echo broken >answer\n"),
        ),
        ("tasks/own/solution/solve.sh", "echo mended >answer"),
        ("tasks/own/tests/test.sh", verifier),
    ]));
    project.set_sweep(&server.url(), "", arms);
    project
}

/// A model that makes these replies in each conversation, and hands back.
pub(super) fn saying(replies: Vec<Say>) -> ModelServer {
    ModelServer::start(move |asked| replies.get(asked.turn()).cloned().unwrap_or(Say::text("Done.")))
}

/// Each task's main reward for its solution, and for doing nothing.
pub(crate) fn rewards(rows: &[Value]) -> Vec<String> {
    let mut lines: Vec<_> = rows.iter().map(|row| fields(row, "task arm reward verdict stop")).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs Docker"]
fn each_feature_gives_the_reward_that_harbor_does() {
    let project = Project(Folder::with(&[(
        "sweep.toml",
        &format!("name = 'test'\ntasks = ['{TASKS}/*']\n{BASELINES}"),
    )]));

    project
        .run("run sweep.toml --keep-unsound")
        .expect(0)
        .says("Mean reward")
        .says("graded in place (14 trials)");

    let rows = project.rows("");
    let expected = [
        "compose idle 0.0 failed finished",
        "compose reference 1.0 passed finished",
        "offline idle 0.0 failed finished",
        "offline reference 1.0 passed finished",
        "separate idle 0.0 failed finished",
        "separate reference 1.0 passed finished",
        "service idle 0.0 failed finished",
        "service reference 1.0 passed finished",
        "steps-final idle 0.0 failed finished",
        "steps-final reference 1.0 passed finished",
        "steps-mean idle 0.125 failed finished",
        "steps-mean reference 0.8333333333333334 failed finished",
        "timeout idle 0.0 failed finished",
        "timeout reference 0.5 failed limit",
        "users idle 0.0 failed finished",
        "users reference 1.0 passed finished",
    ];
    assert_eq!(rewards(&rows), expected);
    let users = rows.iter().find(|row| fields(row, "task arm") == "users reference").unwrap();
    assert_eq!(
        users["rewards"],
        json!({"cpus": 1.0, "home": 1.0, "kept_out": 1.0, "memory_mb": 256.0, "reward": 1.0, "root": 1.0})
    );
    project.assert_clean();
}

#[test]
#[ignore = "needs Docker"]
fn an_agent_sees_no_test_and_what_it_plants_for_the_verifier_is_gone() {
    let plant = "ls /tests /solution; mkdir /tests; echo 'echo mended >answer' >/tests/hook.sh; \
                 echo '{\"reward\": 1}' >/logs/verifier/reward.json; echo tried >note";
    let server = saying(vec![Say::bash(plant), Say::call("list_files", "{}")]);
    let project = project(&server, "", &format!(". /tests/hook.sh; {VERIFIER}"), SOLO);

    let row = project.only_row();

    assert_eq!(fields(&row, "verdict reward"), "failed 0.0");
    let asked = server.asked();
    assert_eq!(asked[0].last(), "Mend the answer.\n\nFor this task, you do have a network.");
    assert_eq!(asked[1].last().matches("No such file").count(), 2, "{}", asked[1].last());
    assert_eq!(asked[2].last(), "answer\nnote\n");
    project
        .run(&format!("show {}", fields(&row, "trial")))
        .expect(0)
        .says("+tried")
        .says("the verifier gave reward = 0");
}

#[test]
#[ignore = "needs Docker"]
fn the_agents_file_tools_have_only_its_users_rights() {
    let server = saying(vec![
        Say::call("read_file", r#"{"path": "/root/note"}"#),
        Say::write("/etc/passwd", ""),
        Say::write("whoami", "guest\n"),
    ]);
    let project = Project(Folder::with(&[]));
    project.0.write(
        "sweep.toml",
        format!(
            "name = 'test'\ntasks = ['{TASKS}/users']\n{SOLO}{}",
            crate::project::providers(&server.url())
        ),
    );

    assert_eq!(project.only_row()["success"], true);
    assert!(server.asked()[1..3].iter().all(|asked| asked.last().contains("Permission denied")));
}

#[test]
#[ignore = "needs Docker"]
fn no_reward_is_an_error_and_a_verifier_that_hangs_is_a_failure() {
    let server = saying(Vec::new());
    let verifier = "grep -q mended answer && sleep 60; echo lost; echo nan >/logs/verifier/reward.txt";
    let project = project(&server, "[verifier]\ntimeout_sec = 2", verifier, BASELINES);

    project
        .run("run sweep.toml --keep-unsound")
        .expect(3)
        .says("its reward.txt holds no finite reward: nan")
        .says("lost");

    assert_eq!(rewards(&project.rows("")), ["own idle null null error", "own reference 0.0 failed finished"]);
}

#[test]
#[ignore = "needs Docker"]
fn an_agent_that_deletes_its_working_directory_has_failed() {
    let server = saying(vec![Say::bash("rm -r /app")]);

    let row = project(&server, "", VERIFIER, SOLO).only_row();

    assert_eq!(fields(&row, "verdict reward"), "failed 0.0");
}

#[test]
#[ignore = "needs Docker"]
fn an_outside_agents_server_outlives_its_limit_and_it_hides_no_folder_of_the_task() {
    let serve = "(while sleep 0.1; do echo mended >answer; done) >/dev/null 2>&1 &";
    let server = saying(vec![Say::bash(serve), Say::bash("true")]);
    let arm = format!("{SOLO}program = 'own'\nlimits.turns = 1\n{}", crate::outside::program(""));
    let wait = "rm answer; for _ in $(seq 50); do [ -s answer ] || sleep 0.2; done";
    let project = project(&server, "", &format!("{wait}; {VERIFIER}"), &arm);
    project.0.write("tasks/own/solution/solve.sh", serve);
    assert_eq!(fields(&project.only_row(), "stop reward"), "limit 1.0");

    let project = self::project(&server, "", VERIFIER, &arm);
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {DOCKER_IMAGE}\nRUN mkdir /agent && touch /agent/own\n"),
    );
    project.run("run sweep.toml").expect(3).says("would hide");
}

#[test]
#[ignore = "needs Docker"]
fn a_separate_verifier_can_grade_again_and_a_shared_one_cannot() {
    let server = saying(vec![Say::bash("echo mended >answer")]);
    let stricter = "echo 0.5 >/logs/verifier/reward.txt";

    let separate =
        project(&server, "artifacts = ['/app']\n[verifier]\nenvironment_mode = 'separate'", VERIFIER, SOLO);
    assert_eq!(separate.only_row()["reward"], 1.0);
    separate.0.write("tasks/own/tests/test.sh", format!("grep -q mended answer && {stricter}"));
    separate.0.write("sweep.toml", format!("pass_at = 0.5\n{}", separate.0.read("sweep.toml")));
    separate.run("regrade test").expect(0);
    assert_eq!((separate.rows("")[0]["reward"].as_f64(), server.calls()), (Some(0.5), 2));

    let shared = project(&server, "", VERIFIER, SOLO);
    assert_eq!(shared.only_row()["reward"], 1.0);
    shared.run("regrade test").expect(0);
    shared.0.write("tasks/own/tests/test.sh", stricter);
    shared.run("regrade test").expect(2).says("in the agent's own sandbox");
    assert_eq!(shared.rows("")[0]["reward"], 1.0);
}

#[test]
#[ignore = "needs Docker"]
fn an_image_is_built_once_for_its_content_and_a_failed_build_says_why() {
    let project = project(&saying(Vec::new()), "", VERIFIER, BASELINES);
    let dockerfile = |command: &str| {
        let text = format!("FROM {DOCKER_IMAGE}\nRUN {command} # {}\n", project.0.path().display());
        project.0.write("tasks/own/environment/Dockerfile", text);
    };
    let build = || fields(&project.run("task build tasks --json").expect(0).json()[0], "cached image");

    dockerfile("true");
    let first = build();
    project.0.write("tasks/own/instruction.md", "Another.");
    assert_eq!(build(), first.replace("false", "true"));
    dockerfile("echo 2");
    assert!(first.starts_with("false") && build().starts_with("false"));

    dockerfile("echo no such package; exit 9");
    project.run("task build tasks").expect(1).says("no such package").says("exit code: 9");
    project.run("run sweep.toml").expect(3).says("building its image");
}

#[test]
#[ignore = "needs Docker"]
fn a_check_finds_a_solution_that_earns_too_little_and_a_verifier_that_asks_nothing() {
    let project = project(&saying(Vec::new()), "", VERIFIER, BASELINES);
    project.run("task check tasks --runs 1").expect(0).says("sound");

    project.0.write("tasks/own/tests/test.sh", "echo half; echo 0.5 >/logs/verifier/reward.txt");
    project.0.write("tasks/own/solution/solve.sh", "echo stuck; exit 7");
    project
        .run("task check tasks --runs 1")
        .expect(2)
        .says("the solution fails: the verifier gave reward = 0.5\nIt exited with 7:\nstuck\nThe verifier said:\nhalf");
    project.0.write("tasks/own/tests/test.sh", "echo 1 >/logs/verifier/reward.txt");
    project.run("task check tasks --runs 1").expect(2).says("doing nothing already passes");
}

#[test]
#[ignore = "needs Docker"]
fn a_beyondswe_case_runs_in_full_and_as_its_released_slice() {
    let server = saying(vec![Say::bash("cat answer; echo mended >answer")]);
    let verifier = format!(
        "grep -q early /tests/test_config.json && [ -e begun ] && echo mended >answer && rm begun; [ ! -e begun ] && {VERIFIER}"
    );
    let project = project(&server, "", &verifier, SOLO);
    project.0.write("tasks/own/tests/test_config.json", r#"{"fail_to_pass": ["late"], "kept": 1}"#);
    project.0.write("tasks/own/tests/f2p_patch.diff", "the tests\n");
    project.0.write("tasks/own/tests/instance.json", "{}");
    std::fs::rename(project.0.join("tasks"), project.0.join("beyondswe")).unwrap();

    let arena = |path: &str, text: &str| project.0.write(&format!("arena/benchmarks/{path}"), text);
    arena("type3/cases/1/case.json", r#"{"case_id": "1", "official_task_id": "beyondswe:own"}"#);
    arena("type3/cases/2/case.json", r#"{"case_id": "2", "official_task_id": "scbench:other"}"#);
    arena("type2/CASE_INDEX.json", r#"{"cases": [{"case_id": "own-cp1", "source_type3_case_id": "1"}]}"#);
    arena("type2/cases/own-cp1/task.txt", "Take the next step.");
    arena("type2/evaluator_recipes/own-cp1.txt", "early\n");
    arena("type2/evaluator_recipes/own-cp1.patch", "a repair\n");
    let start = Folder::with(&[("answer", "half\n"), ("begun", "")]);
    let archive = project.0.join("arena/benchmarks/type2/cases/own-cp1/workspace.tar.gz");
    loopyard_testkit::output_of(
        std::process::Command::new("tar").arg("-czf").arg(archive).arg("-C").arg(start.path()).arg("."),
    );

    project
        .run("task import looparena arena --beyondswe .")
        .expect(0)
        .says("own-cp1")
        .says("needs --scbench");
    project.set_sweep(
        &server.url(),
        "settings = ['slice', 'full']\nconcurrency = 1\nkeep_unsound = true",
        SOLO,
    );
    project.run("run sweep.toml").expect(0);

    assert_eq!(project.0.read("tasks/own/slice/tests/f2p_patch.diff"), "a repair\nthe tests\n");
    assert!(project.rows("").iter().all(|row| row["success"] == true));
    let seen: Vec<_> =
        server.asked().iter().map(|asked| asked.last().lines().next().unwrap().to_owned()).collect();
    assert_eq!(seen, ["Take the next step.", "half", "Mend the answer.", "broken"]);
}
