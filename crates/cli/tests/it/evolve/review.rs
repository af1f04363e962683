//! Review by a person.

use loopyard_testkit::{eventually, free_port};

use super::*;
use crate::project::{SOLO, fields, providers};

#[test]
fn a_review_holds_no_worker_and_survives_a_restart_of_the_coordinator() {
    let server = ModelServer::start(|asked| match (role(asked), asked.turn()) {
        _ if asked.tools().contains(&"bash") => Say::text("Done."),
        ("architect", _) => requirements(asked),
        (_, 0) => source(&passing(round(asked), 15)),
        _ if asked.last().contains("further") => source(&passing(1, 16)),
        _ => Say::text("Done."),
    });
    let project = project(&server, "", "");
    let sweep =
        |name: &str, arm: &str| format!("name = '{name}'\ntasks = ['tasks/*']\nlimits.rounds = 2\n{arm}");
    project.0.write("sweep.toml", sweep("test", &format!("{EVOLVE}person_review = true")));
    project.0.write("other.toml", sweep("other", SOLO));
    project.0.write("providers.toml", providers(&server.url()));

    let flags = format!("--listen 127.0.0.1:{} --providers providers.toml", free_port());
    let (mut coordinator, address) = project.serve(&flags);
    let run = |line: &str| project.run(&format!("{line} --server {address}"));
    let waiting = || eventually("an edit waits", || run("review test --json").json().get(0).cloned());
    let mut worker = project.start(&format!("worker --slots 1 --home worker --server {address}"));
    run("run sweep.toml").expect(3).says("loopyard review");

    // The worker's only slot is free, and nothing is lost with the worker or the coordinator.
    run("run other.toml").expect(0);
    let first = waiting();
    worker.kill();
    coordinator.kill();
    let _coordinator = project.serve(&flags);
    assert_eq!(waiting(), first);

    let review = format!("review {}", first["trial"].as_str().unwrap());
    run(&review).expect(0).says("Round 1: widen it.").says("+passes() { [ $1 -ge 1 ] && [ $1 -le 15 ]; }");
    run(&format!("{review} --guidance further")).expect(0);
    run(&format!("{review} --approve")).expect(2).says("review");
    let _worker = project.start(&format!("worker --home worker --server {address}"));

    assert!(waiting()["diff"].as_str().unwrap().contains("-le 16"));
    run(&format!("{review} --approve --seen {}", first["seen"].as_str().unwrap())).expect(2);
    run(&format!("{review} --approve")).expect(0);
    assert_eq!(waiting()["round"], 2);
    run(&format!("{review} --reject")).expect(0);
    run("watch test").expect(0);

    let row = &project.rows(&format!("--server {address}"))[0];
    assert_eq!(fields(row, "passed_by_round regressions attempts turns"), "[16,16] 0 1 8");
    assert_eq!(server.calls(), 8 + 1);
}

#[test]
fn with_no_server_a_run_stops_for_the_review_and_goes_on_after_it() {
    let server = team(|_| source(&passing(1, 20)));
    let project = project(&server, "", &format!("{EVOLVE}person_review = true"));

    project.run("run sweep.toml").expect(3).says("wait for a person");
    let trial = fields(&project.run("review test --json").json()[0], "trial");
    project.run("review test --approve").expect(2).says("not a trial");
    project.run(&format!("review {trial} --approve")).expect(0).says("loopyard resume");
    project.run("resume test").expect(0);

    assert_eq!((fields(&project.rows("")[0], "success"), server.calls()), ("true".into(), 3));
    project.run(&format!("review {trial}")).expect(2).says("does not wait");
}
