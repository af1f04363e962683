//! What `setup` leaves, and when a run of it is shared.

use loopyard_core::Verdict;

use crate::{FIX, Rig, TASK_FILE, TESTS, attempts::attempts};

fn with_setup(setup: &str) -> String {
    format!("[environment]\nsetup = {setup:?}\n{TASK_FILE}")
}

#[tokio::test]
async fn what_setup_leaves_in_the_workspace_is_there_for_the_agent_and_the_grader_and_is_not_the_work() {
    let setup = "cp calc.py /env/seen; echo 'V = 1' > _version.py; mkdir -p node_modules/x; touch node_modules/x/index.js";
    let tests = format!("import _version\nopen('node_modules/x/index.js').close()\n{TESTS}");
    let rig = Rig::new(&[("task.toml", &with_setup(setup)), ("grading/tests/test_calc.py", &tests)]).await;
    let script = format!(
        r#"set -e; cmp /env/seen calc.py; ls _version.py; test -z "$(git status --short)"; rm -r node_modules; {FIX}"#
    );

    let [attempt] = attempts(rig, [&script]).await;

    assert_eq!((attempt.grade.verdict, attempt.changed), (Verdict::Passed, vec!["calc.py".into()]));
}

#[tokio::test]
async fn tasks_share_a_run_of_setup_unless_they_differ_in_a_file_that_it_read() {
    let setup = "cat requirements.txt /proc/sys/kernel/random/uuid > /env/installed";
    let rig = Rig::new(&[("task.toml", &with_setup(setup)), ("workspace/requirements.txt", "six")]).await;
    let env_after = async |path: &str, text: &str| {
        rig.folder.write(&format!("task/workspace/{path}"), text);
        rig.runtime.setup(&rig.load().await.unwrap()).await.unwrap().env
    };

    let first = env_after("calc.py", "one version").await;

    assert_eq!(env_after("calc.py", "another version").await, first);
    assert_ne!(env_after("requirements.txt", "rich").await, first);
}

#[tokio::test]
async fn another_release_of_the_tasks_own_project_is_taken_out_of_env() {
    let packages = "/env/lib/python3.11/site-packages";
    let setup = format!("mkdir -p {packages}; cd {packages}; echo 'the solution' > calc.py; echo > other.py");
    let rig = Rig::new(&[("task.toml", &with_setup(&setup)), ("workspace/pyproject.toml", "")]).await;

    attempts(rig, [&format!(r#"test "$(ls {packages})" = other.py"#)]).await;
}

#[tokio::test]
async fn the_hosts_own_copy_of_the_tasks_project_is_hidden() {
    let import = "cd /tmp && python3 -c 'from iniconfig import IniConfig'";
    let own = Rig::new(&[("workspace/src/iniconfig/__init__.py", "")]).await;

    attempts(Rig::new(&[]).await, [import]).await;
    attempts(own, [&format!("! ({import})")]).await;
}
