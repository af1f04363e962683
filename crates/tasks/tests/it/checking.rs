//! What `task check` finds.

use loopyard_tasks::{TaskCheck, check};

use crate::{FIXED, Rig, TASK_FILE};

async fn checked(changes: &[(&str, &str)], runs: u32) -> TaskCheck {
    let rig = Rig::new(changes).await;
    let found = check(&rig.runtime, &rig.load().await.unwrap(), runs).await;
    rig.runtime.close().await;
    found
}

fn problem(check: &TaskCheck) -> String {
    assert!(!check.sound);
    check.error.clone().unwrap_or_else(|| check.stages[0].problems.concat())
}

#[tokio::test]
async fn a_sound_task_has_a_gap_for_the_agent_to_close() {
    let check = checked(&[], 2).await;

    assert_eq!((check.sound, check.stages[0].passed_at_start, check.stages[0].required), (true, 1, 2));
}

#[tokio::test]
async fn a_solution_that_fails_is_found() {
    let check = checked(&[("solution/calc.py", "syntax error")], 1).await;

    assert!(problem(&check).starts_with("the solution passes no test"), "{check:?}");
}

#[tokio::test]
async fn a_mistyped_command_is_found_even_without_a_solution() {
    let rig = Rig::new(&[("task.toml", &TASK_FILE.replace("python3", "pyhton"))]).await;
    rig.remove(&["solution"]);

    assert!(
        problem(&check(&rig.runtime, &rig.load().await.unwrap(), 1).await)
            .contains("pyhton: command not found")
    );
    rig.runtime.close().await;
}

#[tokio::test]
async fn a_start_that_already_passes_is_found() {
    assert_eq!(
        problem(&checked(&[("workspace/calc.py", FIXED)], 1).await),
        "doing nothing already passes every required test"
    );
}

#[tokio::test]
async fn a_test_that_is_flaky_is_found() {
    let coins = "import random, pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_coin(n):\n    assert random.random() < 0.5\n";

    let check = checked(&[("grading/tests/test_coin.py", coins)], 2).await;

    assert!(problem(&check).contains("only some of the time"), "{check:?}");
}

#[tokio::test]
async fn a_setup_that_fails_is_quoted_without_its_credentials() {
    let file =
        format!("[environment]\nsetup = 'echo cannot reach https://me:secret@mirror/; exit 3'\n{TASK_FILE}");

    assert_eq!(
        problem(&checked(&[("task.toml", &file)], 1).await),
        "`setup` exited with 3:\ncannot reach https://***@mirror/"
    );
}
