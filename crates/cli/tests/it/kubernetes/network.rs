//! The chart's network policies, when they are enforced, merged and ignored.

use std::net::TcpListener;

use loopyard_testkit::{
    DOCKER_IMAGE, Enforcement, ModelServer, NODE_ADDRESS, OUTSIDE_ADDRESS, PolicyPlugin, Say,
};

use super::release::{Release, text};
use crate::project::{FIX_COMMAND, Project, fields};

/// Prints the names of the places that can be reached, of those that are given as `NAME=IP:PORT`.
const PROBE: &str = "import socket, sys
from concurrent.futures import ThreadPoolExecutor

def reach(place):
    name, address = place.split('=')
    try:
        return socket.create_connection(tuple(address.split(':')), 2) and name
    except OSError:
        return None

print('reached', [name for name in ThreadPoolExecutor(8).map(reach, sys.argv[1:]) if name])";

#[test]
#[ignore = "needs Kubernetes"]
fn pods_reach_only_what_the_policies_allow_and_trials_are_refused_where_those_are_merged_or_ignored() {
    let release = Release::prepare();
    let server = ModelServer::start_at(NODE_ADDRESS, |asked| match asked.turn() {
        0 => Say::bash(&format!("{FIX_COMMAND}; cat /env/reached; python3 probe.py $PLACES")),
        _ => Say::text("Done."),
    });
    let project = Project::for_a_server(&server, "");
    release.helm("install", &project, "--set workers.min=1,coordinator.replicas=1");

    let outside = TcpListener::bind((OUTSIDE_ADDRESS, 0)).unwrap();
    let coordinator = text(&release.pods("coordinator")[0], "/status/podIP");
    let places = format!(
        "outside={} dns={NODE_ADDRESS}:53 api=10.96.0.1:443 kubelet={NODE_ADDRESS}:10250 coordinator={coordinator}:7700",
        outside.local_addr().unwrap()
    );
    let set_task = |setup: &str| {
        let environment = format!("image = '{DOCKER_IMAGE}'\n{setup}\nenv = {{ PLACES = '{places}' }}");
        project.0.write(
            "tasks/one/task.toml",
            format!("[environment]\n{environment}\n[tests]\ncommand = 'sh check.sh'"),
        );
    };
    project.0.write("tasks/one/workspace/probe.py", PROBE);
    let (user, sandboxes) =
        (release.user(&project), format!("{}-loopyard-sandboxes", release.namespace.name));

    set_task("setup = 'true'");
    user.run("run sweep.toml").expect(3).says("may reach only the outside").says("can reach the coordinator");

    set_task("");
    let merged = PolicyPlugin::start(&release.namespace, &sandboxes, Enforcement::Merged);
    user.run("run sweep.toml").expect(3).says("a sealed sandbox").says("can reach the cluster's name server");
    drop(merged);
    assert_eq!(server.calls(), 0);

    set_task("setup = 'python3 probe.py $PLACES > /env/reached'");
    let _exact = PolicyPlugin::start(&release.namespace, &sandboxes, Enforcement::Exact);
    user.run("run sweep.toml").expect(0);
    assert_eq!(fields(&user.rows()[0], "verdict exceptions"), "passed []");
    assert_eq!(server.asked()[1].last(), "reached ['outside', 'dns']\nreached []\n[exit status 0]");
}
