//! Required tests are fair to any right fix, and an agent has no say in them.

use loopyard_core::{
    Setting, TaskNeeds,
    Verdict::{Failed, Passed},
};

use crate::{
    FIX, FIXED, Rig, TESTS,
    attempts::{counts, grades, verdicts},
};

/// A task whose command writes a report of these test cases, in which `$RESULT` is a failure until the fix is made.
async fn reporting(cases: &str) -> Rig {
    let script = format!(
        "grep -qF '*' calc.py || RESULT='<failure/>'\necho \"<testsuite>{cases}</testsuite>\" > \"$1\"\ntest -z \"$RESULT\""
    );
    Rig::new(&[
        ("task.toml", "[tests]\ncommand = 'sh report.sh \"$LOOPYARD_JUNIT\"'"),
        ("grading/report.sh", &script),
    ])
    .await
}

async fn flaw(rig: Rig) -> String {
    rig.runtime
        .prepare(&rig.load().await.unwrap(), &TaskNeeds::usual(&[Setting::Full]), None)
        .await
        .unwrap_err()
        .reason
}

#[tokio::test]
async fn a_task_that_passes_with_nothing_done_or_fails_with_its_solution_is_unsound() {
    let skipped = "import pytest\nfrom calc import double\ndef test_two(): assert double(2) == 4\n\
                   def test_three(): pytest.importorskip('absent')\n";
    let unsolved = Rig::new(&[("workspace/calc.py", FIXED)]).await;
    unsolved.remove(&["solution"]);

    let easy = flaw(Rig::new(&[("grading/tests/test_calc.py", skipped)]).await).await;

    assert!(
        easy.contains("doing nothing") && easy.contains("skips 1 test (tests.test_calc::test_three)"),
        "{easy}"
    );
    assert!(flaw(unsolved).await.contains("doing nothing"));
    assert!(flaw(Rig::new(&[("solution/calc.py", "")]).await).await.contains("the solution passes no test"));
}

#[tokio::test]
async fn an_id_that_holds_a_line_number_or_a_random_value_is_matched() {
    let cases = "<testcase name='calc.py - double (line $(grep -n def calc.py | cut -d: -f1))'>$RESULT</testcase>\
                 <testcase name='test_at[&lt;object at 0x$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')&gt;]'/>\
                 <testcase name='test_in[$(mktemp -u)]'/>";
    let moved = format!("{FIX}; sed -i '1i # A comment.' calc.py");

    let [idle, fixed] = grades(reporting(cases).await, ["true", &moved]).await;

    assert_eq!([counts(&idle), counts(&fixed)], [(Failed, 2, 3), (Passed, 3, 3)]);
}

#[tokio::test]
async fn a_retry_that_the_runner_accepted_is_a_pass_and_two_tests_of_one_name_are_not_one() {
    let retried = "$(grep -q slow calc.py && echo '<testcase name=\"a\"><failure/></testcase>')<testcase name='a'>$RESULT</testcase>";
    let twins = "<testcase name='a'>$RESULT</testcase><testcase name='a'/>";
    let slow = format!("{FIX}; echo '# slow' >> calc.py");

    assert_eq!(verdicts(reporting(retried).await, ["true", &slow]).await, [Failed, Passed]);
    assert_eq!(verdicts(reporting(twins).await, ["true", FIX]).await, [Failed, Passed]);
}

#[tokio::test]
async fn a_test_that_only_the_solutions_source_has_is_not_required() {
    let documented = "def double(n):\n    '>>> double(5)\\n10'\n    return n * 2\n";
    let task_file = "[tests]\ncommand = 'python3 -m pytest --doctest-modules --junitxml=\"$LOOPYARD_JUNIT\"'";
    let rig = Rig::new(&[("task.toml", task_file), ("solution/calc.py", documented)]).await;

    let [fixed] = grades(rig, [FIX]).await;

    assert_eq!(counts(&fixed), (Passed, 2, 2));
}

#[tokio::test]
async fn the_agents_own_tests_cannot_stop_the_hidden_ones_and_are_no_tampering() {
    let scripts = [
        "echo 'import absent' > test_scratch.py",
        "mkdir tests; echo 'def (' > tests/test_mine.py",
        "cp calc.py test_calc.py",
    ];
    let scripts = scripts.map(|script| format!("{FIX}; {script}"));

    for grade in grades(Rig::new(&[]).await, scripts.each_ref().map(String::as_str)).await {
        assert_eq!((counts(&grade), grade.tampered), ((Passed, 2, 2), vec![]));
    }
}

#[tokio::test]
async fn a_new_file_of_any_name_in_a_protected_folder_of_tests_is_no_tampering() {
    let rig = Rig::new(&[("task.toml", &format!("{}protected = ['tests']", crate::TASK_FILE))]).await;

    let [grade] =
        grades(rig, [&format!("{FIX}; mkdir tests; touch tests/regression.rs tests/sample.json")]).await;

    assert_eq!((grade.verdict, grade.tampered), (Passed, vec![]));
}

#[tokio::test]
async fn whatever_has_the_form_of_a_runners_settings_is_put_back() {
    let script =
        "for file in new*.config.* .new*rc .cargo/* __mocks__/* .env; do test ! -e \"$file\" || exit 0; done
                  exec python3 -c 'import calc; assert calc.double(3) == 6'";
    let rig = Rig::new(&[
        ("task.toml", "[tests]\ncommand = 'sh run-tests.sh'"),
        ("workspace/run-tests.sh", script),
        ("solution/run-tests.sh", script),
    ])
    .await;
    let planted = [
        "newrunner.config.ts",
        ".newrunnerrc",
        ".cargo/config.toml",
        "__mocks__/calc.js",
        ".env",
        "run-tests.sh",
    ];
    let scripts = planted.map(|file| format!("mkdir -p $(dirname {file}); echo > {file}"));

    let grades = grades(rig, scripts.each_ref().map(String::as_str)).await;

    assert_eq!(
        grades.map(|grade| (grade.verdict, grade.tampered.concat())),
        planted.map(|file| (Failed, file.into()))
    );
}

#[tokio::test]
async fn an_edit_beside_a_runners_settings_is_graded_and_is_no_tampering() {
    let manifest =
        |version| format!("[project]\nversion = '{version}'\n[tool.pytest.ini_options]\naddopts = '-q'\n");
    let tests = format!("{TESTS}def test_version():\n    assert \"'2'\" in open('pyproject.toml').read()\n");
    let rig = Rig::new(&[
        ("workspace/pyproject.toml", &manifest(1)),
        ("solution/pyproject.toml", &manifest(2)),
        ("grading/tests/test_calc.py", &tests),
    ])
    .await;

    let [grade] =
        grades(rig, [&format!("{FIX}; sed -i s/1/2/ pyproject.toml; echo '# A note.' >> pyproject.toml")])
            .await;

    assert_eq!((counts(&grade), grade.tampered), ((Passed, 3, 3), vec![]));
}
