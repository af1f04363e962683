//! `task mine git`, on histories that real git writes.

use std::{fs, process::Command};

use loopyard_testkit::output_of;

use super::*;
use crate::project::{SOLO, fields};

pub(super) fn git(project: &Project, line: &str) -> String {
    let mut command = Command::new("git");
    command.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]);
    output_of(command.args(line.split(' ')).current_dir(project.0.join("repo"))).trim().to_owned()
}

/// Commits some files to `repo/`, and returns the commit's id.
pub(super) fn commit(project: &Project, files: &[(&str, &str)]) -> String {
    for (path, text) in files {
        project.0.write(&format!("repo/{path}"), text);
    }
    for line in ["init --quiet", "add --all", "commit --quiet --message Change"] {
        git(project, line);
    }
    git(project, "rev-parse HEAD")
}

/// Commits a Python module of so many functions, with a test of each.
pub(super) fn commit_functions(project: &Project, count: usize) -> String {
    let module: String = (0..count).map(|it| format!("def f{it}():\n    return {it}\n")).collect();
    let tests: String =
        (0..count).map(|it| format!("def test_{it}():\n    assert lib.f{it}() == {it}\n")).collect();
    commit(project, &[("src/lib.py", &module), ("tests/test_lib.py", &format!("import lib\n{tests}"))])
}

fn every_file(project: &Project) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(project.0.join("repo")).sort_by_file_name().into_iter().flatten();
    entries.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).unwrap_or_default())).collect()
}

#[test]
fn each_span_falls_at_its_own_hurdle_and_the_one_that_is_left_is_a_sound_task_with_no_future() {
    let project = Project(Folder::with(&[]));
    let depend = |on: &str| commit(&project, &[("requirements.txt", on)]);
    let pad = |name: &str| commit(&project, &[(name, &"x = 1\n".repeat(9))]);
    commit(&project, &[("README", "A library.")]);
    pad("src/untested.py");
    depend("not a requirement");
    commit_functions(&project, 3);
    depend("six");
    pad("src/idle.py");
    depend("six>=1");
    commit(&project, &[("README", &"More words.\n".repeat(50))]);
    let base = commit(&project, &[("requirements.txt", "six"), (".gitignore", "*.log")]);
    let target = Vec::from_iter((4..10).map(|count| commit_functions(&project, count))).pop().unwrap();
    project.0.write("repo/src/lib.py", "Not committed yet.");
    let before = every_file(&project);

    let mine = "task mine git repo --min-lines 5 --min-gap 2 --stages 2";
    let funnel = project.run(&format!("{mine} --json")).expect(0).json();

    let spans = funnel["spans"].as_array().unwrap();
    let fates: Vec<_> = spans.iter().map(|span| fields(span, "fell_at")).collect();
    assert_eq!(fates, ["null", "change", "gap", "environment", "tests"]);
    assert_eq!(fields(&spans[0], "base target changed_lines"), format!("{base} {target} 12"));
    assert_eq!(fields(&spans[0]["task"], "required gap stages"), "9 6 2");
    assert_eq!(every_file(&project), before);
    assert_eq!(fs::read_dir(project.0.join("tasks")).unwrap().count(), 1);
    project.run("task check tasks --runs 1").expect(0);

    let server = ModelServer::start(|asked| match asked.turn() {
        0 => Say::bash("ls -A; git log --oneline --all; grep -r f8 . /env/lib/*/site-packages/lib.py"),
        _ => Say::text("Done."),
    });
    project.set_sweep(&server.url(), "", SOLO);
    project.only_row();
    let seen = server.asked()[1].last().to_owned();
    assert!(
        seen.contains("requirements.txt")
            && seen.matches("Initial commit").count() == 1
            && !seen.contains("Change")
            && !seen.contains("f8("),
        "{seen}"
    );

    project.set_sweep(&server.url(), "limits.rounds = 6", "[[arms]]\nloop = 'history'");
    let row = project.only_row();
    assert_eq!(fields(&row, "success passed_by_round"), "true [4,5,6,7,8,9]");
    assert!(!show(&project, &row, "--round 1 --diff").says("+def f3").out.contains("test_lib.py"));
}

#[test]
fn another_language_needs_only_its_test_command() {
    let project = Project(Folder::with(&[]));
    commit(&project, &[("src/lib.sh", &passing(1, 5)), ("tests/run.sh", RUNNER)]);
    commit(&project, &[("src/lib.sh", &passing(1, 20))]);
    project.run("task mine git repo").expect(2).says("cannot tell how").says("--test-command");

    let mine = || {
        let mut command = project.command("task mine git repo --min-lines 1 --test-command");
        crate::project::Ran::of(loopyard_testkit::Process::start(
            command.arg("sh tests/run.sh 20 $LOOPYARD_JUNIT"),
        ))
    };
    mine().expect(0).says("Wrote 1 task");

    project.run("task check tasks").expect(0);
    mine().expect(0).says("is already there");
}

#[test]
fn what_cannot_be_mined_is_refused_with_its_cause() {
    let project = Project(Folder::with(&[]));
    commit(&project, &[("lib.py", "x = 1")]);
    project.run("task mine git repo").expect(2).says("has no tests");

    commit_functions(&project, 1);
    git(&project, &format!("clone --quiet --depth=1 file://{} ../shallow", project.0.join("repo").display()));
    project.run("task mine git shallow").expect(2).says("shallow clone").says("--unshallow");
    project.run("task mine git repo --test-command make").expect(2).says("does not name the report");
    project.run("task mine git tasks").expect(2).says("cannot clone");
    project.run("task mine git repo --until nowhere").expect(2).says("no commit at `nowhere`");
    project.run("task mine git https://token@localhost/repo").expect(2).says("password");
    project.run("task mine git repo").expect(2).says("no span became a task").says("--min-lines");
}

/// Commits what has been written under another author, with a message.
fn amend(project: &Project, author: &str, message: &str) {
    project.0.write("message", message);
    git(project, &format!("commit --quiet --amend --file ../message --author {author}<a@example.invalid>"));
}

fn instructions(project: &Project) -> Vec<String> {
    let files = walkdir::WalkDir::new(project.0.join("tasks")).sort_by_file_name().into_iter().flatten();
    files
        .filter(|it| it.file_name() == "instruction.md")
        .map(|it| fs::read_to_string(it.path()).unwrap())
        .collect()
}

const NO_SETUP: &str = "task mine git repo --setup true";

#[test]
fn each_fix_since_a_revision_is_a_task_that_names_its_new_symbols_and_what_no_test_needs() {
    let project = Project(Folder::with(&[]));
    commit_functions(&project, 1);
    let since = commit_functions(&project, 2);
    commit(
        &project,
        &[("src/lib.py", &format!("{}# No test changes.\n", project.0.read("repo/src/lib.py")))],
    );
    commit(
        &project,
        &[
            ("src/fees.py", "# Round upward.\ndef _round_fee(): return 1\ndef unused_helper(): pass\n"),
            ("src/native.c", "int never_built;\n"),
            (
                "tests/test_fees.py",
                "import fees, pytest\n# Round upward.\ndef test_fee(): assert fees._round_fee()\ndef test_native(): pytest.skip()\n",
            ),
        ],
    );
    amend(&project, "someone", "Add fees\n\nThey are rounded.\n\nSigned-off-by: someone");

    let mined = project.run(&format!("{NO_SETUP} --fixes --since {since}")).expect(0).says("Wrote 1 task");

    mined.says("skips 1 test (tests.test_fees::test_native)").says("change to 1 file (src/native.c)");
    let [instruction] = instructions(&project).try_into().unwrap();
    assert!(
        instruction.contains("They are rounded.") && instruction.contains("`_round_fee`, in src/fees.py"),
        "{instruction}"
    );
    assert!(
        ["unused_helper", "upward", "Signed"].iter().all(|word| !instruction.contains(word)),
        "{instruction}"
    );
    project.run(&format!("{NO_SETUP} --since 2999-01-01")).expect(2).says("no commit since");
    project.run(&format!("{NO_SETUP} --since nowhere")).expect(2).says("neither a date nor a revision");
}

#[test]
fn an_instruction_leaves_out_the_commits_of_bots() {
    let project = Project(Folder::with(&[]));
    commit_functions(&project, 1);
    commit(&project, &[("ci.yml", "")]);
    amend(&project, "helper[bot]", "Bump an action");
    commit_functions(&project, 2);
    amend(&project, "Abbott", "Add a function");

    project.run(&format!("{NO_SETUP} --min-lines 1 --min-gap 1")).expect(0);

    let [instruction] = instructions(&project).try_into().unwrap();
    assert!(instruction.contains("- Add a function") && !instruction.contains("Bump"), "{instruction}");
}

#[test]
fn after_ctrl_c_the_finished_tasks_stay_and_the_fates_so_far_are_printed() {
    let project = Project(Folder::with(&[]));
    commit(&project, &[("tests/conftest.py", "import time; time.sleep(600)")]);
    commit_functions(&project, 1);
    commit(&project, &[("tests/conftest.py", "")]);
    commit_functions(&project, 2);

    let miner = project.start(&format!("{NO_SETUP} --fixes --json"));
    loopyard_testkit::eventually("the second span is being tested", || {
        (miner.stderr().matches("Testing").count() == 2).then_some(())
    });
    miner.interrupt();

    let funnel = crate::project::Ran::of(miner).says("Wrote repo-").says("interrupted").json();
    assert_eq!(funnel["spans"][0]["task"]["gap"], 1);
    assert_eq!(fs::read_dir(project.0.join("tasks")).unwrap().count(), 1);
}
