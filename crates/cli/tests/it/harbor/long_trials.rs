//! Trials whose work is in their container, and large working directories.

use loopyard_testkit::{DOCKER_IMAGE, Say};
use serde_json::Value;

use super::{VERIFIER, project, saying};
use crate::project::{SOLO, fields};

/// Runs out of budget part of the way, and goes on. It gives the row, and how many calls were bought.
fn interrupted(first_command: &str) -> (Value, usize) {
    let server = saying(vec![
        Say::bash(first_command),
        Say::bash("true"),
        Say::bash("[ -e /outside ] && echo mended >answer"),
    ]);
    let project = project(&server, "", VERIFIER, SOLO);
    project.run("run sweep.toml --budget-usd 0.012").expect(3);
    assert!((1..4).contains(&server.calls()), "{}", server.calls());

    project.run("run sweep.toml --budget-usd 1").expect(0);
    (project.rows("").remove(0), server.calls())
}

#[test]
#[ignore = "needs Docker"]
fn a_spent_budget_keeps_the_container_and_no_call_is_bought_twice() {
    let (row, calls) = interrupted("touch /outside");

    assert_eq!((fields(&row, "success turns"), calls), ("true 4".into(), 4));
    assert!(!fields(&row, "exceptions").contains("restarted"), "{row}");
}

#[test]
#[ignore = "needs Docker"]
fn a_trial_whose_agent_left_a_server_running_starts_again_since_no_image_holds_that() {
    let (row, calls) = interrupted("touch /outside; sleep 1000 &");

    assert_eq!(fields(&row, "success turns"), "true 4");
    assert!(calls > 4 && fields(&row, "exceptions").contains("restarted"), "{row}");
}

#[test]
#[ignore = "needs Docker"]
fn a_working_directory_full_of_build_products_keeps_its_tools_and_its_diff() {
    let server = saying(vec![
        Say::call("search", r#"{"pattern": "broken"}"#),
        Say::call("list_files", "{}"),
        Say::bash("echo mended >answer"),
    ]);
    let project = project(&server, "", VERIFIER, SOLO);
    let build = "mkdir out && for part in 1 2 3; do head -c 100000000 /dev/zero >out/$part; done";
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {DOCKER_IMAGE}\nWORKDIR /app\nRUN echo broken >answer && {build}\n"),
    );

    project.run("run sweep.toml --keep-unsound").expect(0);

    assert!(
        server.asked()[1..3].iter().all(|asked| asked.last().starts_with("answer")),
        "{}",
        server.asked()[1].last()
    );
    project.run(&format!("show {} --diff", fields(&project.rows("")[0], "trial"))).says("-broken\n+mended");
}
