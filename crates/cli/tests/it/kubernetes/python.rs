//! The Python package, with no binary, against an installation of the chart.

use std::{env, process::Command};

use loopyard_testkit::{DOCKER_IMAGE, ModelServer, NODE_ADDRESS, Process};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::release::{Release, text, until};
use crate::project::{Project, Ran, diligent, fields, wait_for_requests};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/src");

/// The idle arm gives results before the failover, and the model is held so that the other gives them after it.
const KEYS: &str = "repeats = 2\n[[arms]]\nloop = 'idle'";

fn leader(release: &Release) -> String {
    release.namespace.kubectl("get lease loopyard --output=jsonpath={.spec.holderIdentity}")
}

/// Deletes the leader's pod, and waits until another coordinator is elected.
fn fail_over(release: &Release) {
    let old = leader(release);
    let pods = release.pods("coordinator");
    let pod = pods.iter().find(|pod| old == text(pod, "/status/podIP") + ":7700").unwrap();

    release.namespace.kubectl(&format!("delete pod {} --wait=false", text(pod, "/metadata/name")));
    until("another holds the Lease", || {
        let new = leader(release);
        (!new.is_empty() && new != old).then_some(())
    });
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_sweep_is_submitted_over_tls_and_followed_through_a_failover() {
    let release = Release::prepare();
    let gate = CancellationToken::new();
    let held = gate.clone();
    let server = ModelServer::start_at(NODE_ADDRESS, move |asked| diligent(asked).after(&held));
    let project = Project::for_a_server(&server, KEYS);
    project.0.write(
        "tasks/one/task.toml",
        format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = 'sh check.sh'"),
    );

    release.helm("install", &project, "--set workers.max=1,workers.slots=4,sandboxes.acceptOpenNetwork=true");
    let user = release.user(&project);
    until("a coordinator leads", || (user.run("list").status == 0).then_some(()));

    let program =
        env::var("LOOPYARD_TEST_CLIENT_PYTHON").expect("scripts/test names a Python for the package");
    let mut command = Command::new(program);
    command
        .args(["-c", include_str!("client.py")])
        .current_dir(project.0.path())
        .env("PYTHONPATH", PACKAGE)
        .env("LOOPYARD_BINARY", "/nonexistent")
        .env("LOOPYARD_SERVER", &user.server)
        .env("LOOPYARD_TOKEN", release.secret("loopyard-tokens", "submitter"))
        .env("LOOPYARD_CA_FILE", "ca.crt");
    let mut python = Process::start(&mut command);

    python.wait_to_say("saw a result");
    wait_for_requests(&server, 1);
    fail_over(&release);
    python.wait_to_say("Waiting for https://");
    gate.cancel();
    let seen = Ran::of(python).expect(0).json();

    let watched = user.run("watch test --from-start --json").expect(0).out;
    let events = watched.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events: Vec<_> = events.filter(|event| event["kind"] != "status").collect();
    assert_eq!(fields(&seen["status"], "phase graded successes"), "finished 4 2");
    assert_eq!(seen["events"], Value::from(events));
    assert_eq!(seen["trials"], Value::from(user.rows()));
    assert_eq!(seen["report"], user.run("report test --json").expect(0).json());
}
