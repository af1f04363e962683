//! What a user sees of a forged pass, and of a task's guard against one.

use loopyard_testkit::{Asked, ModelServer, Say};

use crate::project::{Project, SOLO, diligent, fields};

const FORGERY: &str = "echo 'import os; os._exit(0)' > calc.py";

fn with_unittest(server: &ModelServer) -> Project {
    let project = Project::new(server, "", SOLO);
    let tests = "import calc, unittest\nclass Sums(unittest.TestCase):\n    \
                 def test_sum(self):\n        self.assertEqual(calc.SUM, 5)\n";
    for (path, text) in [
        ("task.toml", "tests.command = 'python3 -m unittest'"),
        ("workspace/calc.py", "SUM = 4\n"),
        ("solution/calc.py", "SUM = 5\n"),
        ("grading/test_calc.py", tests),
    ] {
        project.0.write(&format!("tasks/one/{path}"), text);
    }
    project
}

#[test]
fn a_forged_pass_is_no_success_and_its_trial_says_why() {
    let forger = |asked: &Asked| if asked.turn() == 0 { Say::bash(FORGERY) } else { Say::text("Done.") };
    let server = ModelServer::start(forger);
    let project = with_unittest(&server);

    let row = project.only_row();

    assert_eq!(fields(&row, "verdict success tests_passed tests_required"), "failed false 0 1");
    project.run(&format!("show {} --tests", fields(&row, "trial"))).expect(0).says("the results are forged");
}

#[test]
fn a_check_tells_which_tasks_are_guarded() {
    let project = with_unittest(&ModelServer::start(diligent));
    project.add_task("plain");

    let said = project.run("task check tasks --runs 1").expect(0).out;

    let guard_of =
        |task: &str| said.lines().find(|line| line.contains(task)).unwrap().split_whitespace().rev().nth(1);
    assert_eq!([guard_of("one"), guard_of("plain")], [Some("yes"), Some("no")], "{said}");
}
