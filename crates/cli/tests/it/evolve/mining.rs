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
    assert!(seen.contains("requirements.txt") && !seen.contains(".git\n") && !seen.contains("f8("), "{seen}");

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
    project.run("task mine git repo").expect(2).says("not Python's").says("--test-command");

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
