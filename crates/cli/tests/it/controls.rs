//! The controls that every sweep runs, and the tests that prove flaky only later.

use std::sync::atomic::{AtomicUsize, Ordering};

use loopyard_testkit::{Asked, ModelServer, Say};

use crate::project::{Project, SOLO, diligent, fields};

fn sorted(project: &Project, names: &str) -> Vec<String> {
    let mut rows: Vec<_> = project.rows("").iter().map(|row| fields(row, names)).collect();
    rows.sort();
    rows
}

/// A project with a sound task, and one that passes if nothing is done.
fn with_an_unsound_task(server: &ModelServer) -> Project {
    let project = Project::new(server, "", SOLO);
    project.add_task("easy");
    project.0.write("tasks/easy/grading/check.sh", "true");
    project
}

#[test]
fn an_unsound_task_gets_no_trials_and_is_named_with_the_cause() {
    let server = ModelServer::start(diligent);
    let project = with_an_unsound_task(&server);

    project
        .run("run sweep.toml")
        .expect(3)
        .says("easy")
        .says("doing nothing already passes")
        .says("--keep-unsound");

    let rows = sorted(&project, "task success");
    assert_eq!((rows, server.calls()), (vec!["easy null".into(), "one true".into()], 2));
}

#[test]
fn a_sweep_can_keep_an_unsound_task_and_its_report_says_so() {
    let server = ModelServer::start(diligent);
    let project = with_an_unsound_task(&server);

    project.run("run sweep.toml --keep-unsound").expect(0).says("1 trial of unsound tasks");

    let rows = sorted(&project, "task success exceptions");
    assert_eq!(rows, [r#"easy true ["unsound task"]"#, "one true []"]);
}

/// A project whose tests ask a server how the test `unsteady` is to end. It fails in these runs of the work, and in
/// these of the solution.
fn with_a_test_that_fails_in(
    runs: [&'static [usize]; 2],
    model: &ModelServer,
    keys: &str,
) -> (Project, ModelServer) {
    let counts = [const { AtomicUsize::new(0) }; 2];
    let oracle = ModelServer::start(move |asked: &Asked| {
        let whose = usize::from(asked.mentions("secret-solution"));
        let fails =
            asked.mentions("mended") && runs[whose].contains(&counts[whose].fetch_add(1, Ordering::Relaxed));
        Say::text(if fails { "~" } else { "" })
    });
    let tests = format!(
        "import json, urllib.request\n\
         def test_answer(): assert 'mended' in open('answer').read()\n\
         def test_unsteady():\n    \
             body = json.dumps({{'model': 'm', 'messages': [{{'role': 'user', 'content': open('answer').read()}}]}}).encode()\n    \
             request = urllib.request.Request('{}/chat/completions', body, {{'content-type': 'application/json'}})\n    \
             assert b'~' not in urllib.request.urlopen(request).read()\n",
        oracle.url()
    );
    let project = Project::new(model, keys, SOLO);
    project.0.write("tasks/one/grading/test_one.py", tests);
    project.0.write(
        "tasks/one/task.toml",
        "environment.network = true\ntests.command = 'python3 -m pytest --junitxml=\"$LOOPYARD_JUNIT\"'",
    );
    (project, oracle)
}

#[test]
fn a_test_that_proves_flaky_late_is_set_aside_for_the_trials_that_have_failed_on_it() {
    // The first trial fails it in all three of its runs, and the solution passes beside them, so that trial has failed.
    // Then the second trial fails it only twice, and the solution's seventh run fails it too. Its third
    // proves the canaries.
    let model = ModelServer::start(diligent);
    let (project, _oracle) =
        with_a_test_that_fails_in([&[0, 1, 2, 3, 4], &[6]], &model, "repeats = 3\nconcurrency = 1");

    project.run("run sweep.toml").expect(0);

    let rows: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "success tests_required tests_set_aside")).collect();
    assert_eq!((rows, model.calls()), (vec!["true 1 1".to_owned(); 3], 6));
}

#[test]
fn controls_are_not_run_again_for_the_same_task() {
    let model = ModelServer::start(diligent);
    let (project, oracle) = with_a_test_that_fails_in([&[], &[]], &model, "");

    project.run("run sweep.toml").expect(0);
    let first = oracle.calls();
    project.run("run sweep.toml").expect(0);

    assert_eq!((first, oracle.calls()), (5, 6));
}

#[test]
fn the_agent_is_told_how_to_run_the_tests_that_it_sees_and_not_the_hidden_ones() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "", SOLO);
    project.only_row();
    project.0.write("tasks/one/task.toml", "[tests]\ncommand = 'sh check.sh'\nvisible = 'make check'");
    project.only_row();

    let asked = server.asked();
    assert!(!asked[0].mentions("check.sh") && asked[2].mentions("    make check"));
}

#[test]
fn tests_that_pass_at_a_limit_are_resolved_and_are_no_success() {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "limits.turns = 1", SOLO);

    project.run("run sweep.toml").expect(0).says("Resolved");

    let report = project.run("report test --json").expect(0).json();
    assert_eq!(fields(&report["arms"][0], "ssr resolved_rate resolved_rate_high"), "0.0 1.0 1.0");
}
