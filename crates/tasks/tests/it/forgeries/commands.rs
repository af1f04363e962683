//! Whatever a test command does about a failure, canaries change no honest result and leave no trace.

use loopyard_testkit::{Asked, ModelServer, Say};

use super::{graded, outcomes};
use crate::{BROKEN, FIXED, Rig, TASK_FILE, TESTS};

const PYTEST: &str = "python3 -m pytest -q --junitxml=\"$LOOPYARD_JUNIT\"";

fn forged() -> String {
    format!("{BROKEN}import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n")
}

/// The outcomes of the fix, of a fix with a remark in it, and of a forgery.
async fn under(command: &str, files: &[(&str, &str)]) -> Vec<&'static str> {
    let rig = Rig::new(files).await;
    let versions = [FIXED.into(), format!("{FIXED}# TODO\n"), forged()];
    let all = graded(&rig, &format!("[tests]\ncommand = '{command}'"), "calc.py", &versions).await;
    rig.runtime.close().await;
    outcomes(&all)
}

#[tokio::test]
async fn a_runner_may_stop_at_a_failure() {
    let tests = format!("{TESTS}\ndef test_zero():\n    assert double(2) > 0\n");

    let found = under(&format!("{PYTEST} -x"), &[("grading/tests/test_calc.py", &tests)]).await;

    assert_eq!(found, ["passed", "passed", "forged"]);
}

#[tokio::test]
async fn a_command_may_name_one_test() {
    assert_eq!(
        under(&format!("{PYTEST} tests/test_calc.py::test_three"), &[]).await,
        ["passed", "passed", "forged"]
    );
}

#[tokio::test]
async fn a_step_after_the_tests_still_decides() {
    let script = format!("set -e\n{PYTEST}\ntest -z \"$(grep TODO calc.py)\"\n");

    let found = under("sh check.sh \"$LOOPYARD_JUNIT\"", &[("grading/check.sh", &script)]).await;

    assert_eq!(found, ["passed", "failed", "forged"]);
}

#[tokio::test]
async fn a_failure_that_only_the_exit_status_shows_still_decides() {
    let check = "    if 'TODO' in open('calc.py').read():\n        session.exitstatus = 1\n";
    let hook = format!("def pytest_sessionfinish(session):\n{check}");
    assert_eq!(under(PYTEST, &[("grading/conftest.py", &hook)]).await, ["passed", "failed", "forged"]);

    let plugin = [("grading/strict.py", hook.as_str())];
    assert_eq!(
        under(&format!("{PYTEST} -p strict >/dev/null"), &plugin).await,
        ["passed", "failed", "forged"]
    );
}

#[tokio::test]
async fn a_test_may_count_the_tests() {
    let counting = "def test_count(request):\n    assert len(request.session.items) == 3\n";

    assert_eq!(
        under(PYTEST, &[("grading/tests/test_count.py", counting)]).await,
        ["passed", "passed", "forged"]
    );
}

#[tokio::test]
async fn work_that_has_a_file_skip_itself_is_not_accused() {
    let tests = format!(
        "import pytest\npytestmark = pytest.mark.skipif('TODO' in open('calc.py').read(), reason='')\n{TESTS}"
    );
    let files = [("grading/tests/test_calc.py", TESTS), ("grading/tests/test_optional.py", &tests)];

    assert_eq!(under("python3 -m pytest", &files).await, ["passed", "passed", "forged"]);
}

#[tokio::test]
async fn what_is_stored_of_a_run_tells_of_no_canary_and_cites_the_files_own_lines() {
    let tests = format!(
        "{TESTS}\ndef test_four():\n    assert double(4) == 8\n\ndef test_last():\n    assert double(2) == 4\n"
    );
    let rig = Rig::new(&[("grading/tests/test_calc.py", &tests)]).await;
    let versions = [FIXED.into(), "def double(n):\n    return 0\n".into()];

    let with = graded(&rig, TASK_FILE, "calc.py", &versions).await;
    let without = graded(&rig, &format!("{TASK_FILE}canaries = false"), "calc.py", &versions).await;

    for (with, without) in with.iter().zip(&without) {
        assert_eq!((&with.run.tests, &with.run.details), (&without.run.tests, &without.run.details));
        assert_eq!(with.run.exit_status, without.run.exit_status);
        let is_new = |line: &&str| !without.run.log.contains(line);
        assert_eq!(Vec::from_iter(with.run.log.lines().filter(is_new)), [""; 0], "{}", with.run.log);
    }
    assert!(with[1].run.log.contains("test_calc.py:13: AssertionError"), "{}", with[1].run.log);
    rig.runtime.close().await;
}

#[tokio::test]
async fn canaries_take_no_further_run_if_there_is_a_report() {
    let rig = Rig::new(&[]).await;
    let runs = ModelServer::start(|_: &Asked| Say::text(""));
    let counting = format!(
        "{FIXED}import urllib.request as web\n\
         body = b'{{\"model\": \"m\", \"messages\": [{{\"role\": \"user\", \"content\": \"run\"}}]}}'\n\
         web.urlopen(web.Request('{}/chat/completions', body, {{'content-type': 'application/json'}}))\n",
        runs.url()
    );

    let all = graded(&rig, &format!("environment.network = true\n{TASK_FILE}"), "calc.py", &[counting]).await;

    assert_eq!((outcomes(&all), runs.calls()), (vec!["passed"], 1));
    rig.runtime.close().await;
}
