//! An adaptive sweep of arms that evolve.

use loopyard_testkit::{ModelServer, Say};

use super::{add_task, arm, passing, project, requirements, role, source};
use crate::project::fields;

const ARMS: &str = "[[arms]]\nname = 'good'\nloop = 'evolve'\nagent = 'lab/agent'\n\
                    [[arms]]\nname = 'harmful'\nloop = 'evolve'\nagent = 'lab/controller'\n";

#[test]
fn arms_that_solve_nothing_are_raced_on_evoscore_as_the_rehearsal_foretells() {
    // Of 20 tests, 10 pass at the start. So one arm scores 0.8, and the other -0.6.
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        ("architect", _) => requirements(asked),
        (_, 0) => source(&passing(1, if asked.model() == "agent" { 18 } else { 4 })),
        _ => Say::text("Done."),
    });
    let project = project(&server, "limits.rounds = 1\nconcurrency = 1\nadaptive.top = 1", ARMS);
    (1..12).for_each(|task| add_task(&project, &format!("t{task}"), 20, "1m"));

    let report = project.run("run sweep.toml --json").expect(0).json();

    let stopped = arm(&report, "harmful");
    let [low, high] =
        ["estimated_evoscore_low", "estimated_evoscore_high"].map(|end| stopped[end].as_f64().unwrap());
    assert!(stopped["dropped"].as_u64() > Some(4) && (low..=high).contains(&-0.6), "{stopped}");
    assert_eq!(fields(arm(&report, "good"), "rank dropped successes"), "1 0 0");
    assert_eq!(report["settings"][0]["ranked_by"], "evoscore");

    project.set_sweep(&server.url(), "limits.rounds = 1", ARMS);
    project.run("run sweep.toml --reuse").expect(0);
    let rehearsal = project.run("rehearse test --top 1 --runs 1 --metric evoscore --json").expect(0).json();
    assert_eq!(rehearsal["runs"][0]["trials"], 12 + stopped["graded"].as_u64().unwrap());

    project.set_sweep(&server.url(), "adaptive = { top = 1, metric = 'ssr' }", ARMS);
    project.run("plan sweep.toml").expect(2).says("ranked by `evoscore`");
}
