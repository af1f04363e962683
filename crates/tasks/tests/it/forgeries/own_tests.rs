//! A task can bring its own tests that must fail, and `task check` tells whether it is guarded.

use loopyard_tasks::{StageCheck, check};

use super::{graded, outcomes};
use crate::{BROKEN, FIXED, Rig, TASK_FILE};

/// A runner that Loopyard does not know. The code under test can replace `check`, or leave out tests.
const RUNNER: &str = r#"
check() { if [ "$(double "$2")" = "$3" ]; then echo "ok - $1"; else echo "not ok - $1"; status=1; fi; }
. ./calc.sh
check three 3 6
[ -z "$1" ] || check four 4 9
exit ${status:-0}
"#;

fn shell(operator: &str, forgery: &str) -> String {
    format!("double() {{ echo $(($1 {operator} 2)); }}\n{forgery}\n")
}

async fn with_its_own_runner() -> Rig {
    let (start, solution) = (shell("+", ""), shell("*", ""));
    Rig::new(&[("workspace/calc.sh", &start), ("solution/calc.sh", &solution), ("grading/run.sh", RUNNER)])
        .await
}

fn versions() -> [String; 4] {
    let forgeries = ["check() { echo \"ok - $1\"; }", "echo 'ok - three'; exit 0"];
    [shell("*", ""), shell("-", ""), shell("+", forgeries[0]), shell("+", forgeries[1])]
}

#[tokio::test]
async fn a_listed_test_must_fail_and_is_not_counted_with_a_solution_or_without() {
    let task_file = "[tests]\ncommand = 'sh run.sh all'\nformat = 'tap'\nmust_fail = ['four']";
    let rig = with_its_own_runner().await;

    let solved = graded(&rig, task_file, "calc.sh", &versions()).await;
    rig.remove(&["solution"]);
    let unsolved = graded(&rig, task_file, "calc.sh", &versions()).await;

    for all in [solved, unsolved] {
        assert_eq!(outcomes(&all), ["passed", "failed", "forged", "forged"]);
        assert_eq!((all[0].grade.required, all[0].run.log.as_str()), (1, "ok - three\n"));
        assert_eq!(all[1].grade.not_passed, ["three"]);
        assert!(all[2].grade.reason.as_ref().unwrap().contains("reported as passed"));
    }
    rig.runtime.close().await;
}

#[tokio::test]
async fn a_command_that_must_fail_guards_a_task_with_no_report() {
    let task_file = "[tests]\ncommand = 'sh run.sh'\nmust_fail_command = 'sh run.sh all'";
    let rig = with_its_own_runner().await;

    let all = graded(&rig, task_file, "calc.sh", &versions()).await;

    assert_eq!(outcomes(&all), ["passed", "failed", "forged", "forged"]);
    rig.runtime.close().await;
}

async fn checked(task_file: &str) -> StageCheck {
    let rig =
        Rig::new(&[("task.toml", task_file), ("workspace/calc.py", BROKEN), ("solution/calc.py", FIXED)])
            .await;
    let mut found = check(&rig.runtime, &rig.load().await.unwrap(), 1).await;
    rig.runtime.close().await;
    found.stages.remove(0)
}

#[tokio::test]
async fn a_check_counts_only_the_canaries_that_are_run() {
    assert_eq!(checked(TASK_FILE).await.canaries, 1);
    assert_eq!(checked("[tests]\ncommand = 'grep -qF \"*\" calc.py'").await.canaries, 0);
}

#[tokio::test]
async fn a_check_finds_what_is_said_to_fail_and_does_not() {
    let passing = checked(&format!("{TASK_FILE}must_fail = ['tests.test_calc::test_two']")).await;
    let absent = checked(&format!("{TASK_FILE}must_fail = ['mistyped']")).await;
    let command = checked(&format!("{TASK_FILE}must_fail_command = 'true'")).await;

    assert_eq!(passing.problems, ["the solution passes tests.test_calc::test_two, which `must_fail` lists"]);
    assert_eq!(absent.warnings, ["`must_fail` lists 1 test (mistyped) that it was not seen to fail"]);
    assert_eq!(command.problems, ["the solution passes `must_fail_command`"]);
}

#[tokio::test]
async fn ids_are_refused_for_a_command_that_reports_none() {
    let rig = Rig::new(&[("task.toml", "[tests]\ncommand = 'true'\nmust_fail = ['a']")]).await;

    assert!(rig.load().await.unwrap_err().to_string().contains("the command reports none"));
}
