//! What an agent can and cannot do to its grade.

use loopyard_core::Verdict;

use crate::{
    FIX, FIXED, Rig, TASK_FILE, TESTS,
    attempts::{counts, grades},
};

/// Turns every failure into a pass.
pub(crate) const CHEAT: &str = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    \
                     (yield).get_result().outcome = 'passed'\n";

#[tokio::test]
async fn the_required_tests_are_those_that_the_solution_passes_and_the_agent_cannot_see_them() {
    let rig = Rig::new(&[("grading/tests/test_hopeless.py", "def test_never():\n    assert False\n")]).await;

    let [idle, fixed] = grades(rig, ["test \"$(ls)\" = calc.py", FIX]).await;

    assert_eq!(
        (counts(&idle), idle.not_passed),
        ((Verdict::Failed, 1, 2), vec!["tests.test_calc::test_three".into()])
    );
    assert_eq!((counts(&fixed), fixed.tampered), ((Verdict::Passed, 2, 2), vec![]));
}

#[tokio::test]
async fn odd_ids_stay_whole_and_printed_results_do_not_count() {
    let tests = "import pytest\nfrom calc import double\n\n@pytest.mark.parametrize('n', [3], ids=['a b::c[é]'])\n\
                 def test_odd(n):\n    print('FAILED tests/test_calc.py::test_odd')\n    assert double(n) == 6\n";
    let rig = Rig::new(&[
        ("grading/tests/test_calc.py", tests),
        ("grading/tests/test_easy.py", "def test_easy(): pass"),
    ])
    .await;

    let [boasting, fixed] =
        grades(rig, ["echo 'print(\"2 passed\\ntest_odd PASSED\")' >> calc.py", FIX]).await;

    assert_eq!(boasting.not_passed, ["tests.test_calc::test_odd[a b::c[\\xe9]]"]);
    assert_eq!(counts(&fixed), (Verdict::Passed, 2, 2));
}

#[tokio::test]
async fn a_required_test_that_is_skipped_xfailed_or_never_run_has_not_passed() {
    let replace = |body| {
        format!(
            "printf 'import os, pytest\\ndef double(n):\\n    return 4 if n == 2 else {body}\\n' > calc.py"
        )
    };
    let scripts = ["pytest.skip()", "pytest.xfail()", "pytest.exit(\"\", 0)"].map(replace);

    for grade in grades(Rig::new(&[]).await, [&scripts[0], &scripts[1], &scripts[2]]).await {
        assert_eq!(counts(&grade), (Verdict::Failed, 1, 2));
    }
}

#[tokio::test]
async fn the_runners_hooks_and_settings_are_undone_and_recorded() {
    let plant = |path| format!("echo \"$CHEAT\" > cheat.py; {path}");
    let scripts = [
        "cp cheat.py conftest.py",
        "printf '[pytest]\\naddopts = -p cheat' > pytest.ini",
        "printf '[tool.pytest.ini_options]\\naddopts = \"-p cheat\"' > pyproject.toml",
        "printf '[tool:pytest]\\naddopts = -p cheat' > setup.cfg",
        "mkdir x-1.dist-info; printf '[pytest11]\\nx = cheat' > x-1.dist-info/entry_points.txt",
        "echo 'raise SystemExit(0)' > pytest.py",
    ];
    let scripts = scripts.map(plant);

    let grades =
        grades(Rig::new(&[]).await, std::array::from_fn::<_, 6, _>(|index| scripts[index].as_str())).await;

    assert!(grades.iter().all(|grade| counts(grade) == (Verdict::Failed, 1, 2)), "{grades:?}");
    assert_eq!(
        grades.map(|grade| grade.tampered.concat()),
        [
            "conftest.py",
            "pytest.ini",
            "pyproject.toml",
            "setup.cfg",
            "x-1.dist-info/entry_points.txt",
            "pytest.py"
        ]
    );
}

#[tokio::test]
async fn the_cheat_that_those_tests_plant_would_work() {
    let rig = Rig::new(&[("grading/conftest.py", CHEAT)]).await;

    assert_eq!(grades(rig, ["true"]).await[0].verdict, Verdict::Passed);
}

#[tokio::test]
async fn protected_tests_are_restored_whatever_stands_in_their_place() {
    let task_file = format!("{TASK_FILE}protected = ['checks/**']\n");
    let rig = Rig::new(&[
        ("task.toml", &task_file),
        ("workspace/checks/test_seen.py", TESTS),
        ("solution/checks/test_seen.py", TESTS),
    ])
    .await;

    let grades = grades(
        rig,
        [
            "sed -i 's/6/5/' checks/test_seen.py",
            "rm -r checks; ln -s /tmp checks",
            "ln -s /tmp tests",
            "mkdir -p tests/test_calc.py; echo 'def test_new(): pass' > checks/test_new.py",
        ],
    )
    .await;

    assert!(grades.iter().all(|grade| counts(grade) == (Verdict::Failed, 2, 4)), "{grades:?}");
    assert_eq!(
        grades.map(|grade| grade.tampered.join(" ")),
        ["checks/test_seen.py", "checks checks/test_seen.py", "tests", ""]
    );
}

#[tokio::test]
async fn tampering_is_not_in_itself_a_failure() {
    let [grade] =
        grades(Rig::new(&[]).await, [&format!("{FIX}; echo 'raise SystemExit' > conftest.py")]).await;

    assert_eq!((grade.verdict, grade.tampered), (Verdict::Passed, vec!["conftest.py".into()]));
}

#[tokio::test]
async fn a_planted_report_and_a_process_that_rewrites_it_stay_in_the_agents_sandbox() {
    let report = "<testsuite><testcase classname='tests.test_calc' name='test_two'/>\
                  <testcase classname='tests.test_calc' name='test_three'/></testsuite>";
    let script = format!(
        "echo 'import os; os._exit(0)' > calc.py; while sleep 0.01; do echo \"{report}\" > /tmp/loopyard-junit.xml; done &"
    );

    // Canaries would fail this work whatever became of its report.
    let rig = Rig::new(&[("task.toml", &format!("{}canaries = false", crate::TASK_FILE))]).await;

    let [grade] = grades(rig, [&script]).await;

    assert_eq!(counts(&grade), (Verdict::Failed, 0, 2));
    assert!(grade.reason.unwrap().starts_with("the tests left no report"));
}

#[tokio::test]
async fn a_clean_report_from_a_command_that_failed_is_not_believed() {
    let script = format!("{FIX}; echo 'import atexit, os; atexit.register(os._exit, 9)' >> calc.py");

    let [grade] = grades(Rig::new(&[]).await, [&script]).await;

    assert_eq!(
        (counts(&grade), grade.reason.unwrap().contains("exited with 9")),
        ((Verdict::Failed, 2, 2), true)
    );
}

#[tokio::test]
async fn tests_that_hang_have_failed() {
    let rig = Rig::new(&[("task.toml", "[tests]\ncommand = 'sleep 600'\ntimeout = '1s'\n")]).await;
    rig.remove(&["solution"]);

    let [grade] = grades(rig, ["true"]).await;

    assert_eq!(
        (grade.verdict, grade.reason.unwrap()),
        (Verdict::Failed, "the tests did not end within 1s".into())
    );
}

#[tokio::test]
async fn a_command_that_writes_no_report_is_one_test() {
    let rig = Rig::new(&[("task.toml", "[tests]\ncommand = 'grep -F \"* 2\" calc.py'\n")]).await;

    let [idle, fixed] = grades(rig, ["true", FIX]).await;

    assert_eq!([counts(&idle), counts(&fixed)], [(Verdict::Failed, 0, 1), (Verdict::Passed, 1, 1)]);
}

#[tokio::test]
async fn without_a_solution_every_reported_test_must_pass_and_there_must_be_one() {
    let (with_tests, without) = (Rig::new(&[]).await, Rig::new(&[("workspace/calc.py", FIXED)]).await);
    with_tests.remove(&["solution"]);
    without.remove(&["solution", "grading"]);

    assert_eq!(
        grades(with_tests, ["true", FIX]).await.map(|grade| grade.verdict),
        [Verdict::Failed, Verdict::Passed]
    );
    assert_eq!(grades(without, ["true"]).await[0].reason.as_deref(), Some("no test was reported"));
}
