//! Streams to the API server that are cut in the middle of commands.

use std::{fs, thread, time::Duration};

use loopyard_testkit::{DOCKER_IMAGE, Folder, ModelServer, NODE_ADDRESS, Namespace, Proxy, Say};
use serde_json::json;

use super::project_in_pods;
use crate::project::{FIX_COMMAND, Ran, fields};

const CUT_INTERVAL: Duration = Duration::from_millis(2500);

#[test]
#[ignore = "needs Kubernetes"]
fn cutting_every_stream_loses_no_trial_and_runs_no_command_or_call_twice() {
    let namespace = Namespace::new("baseline");
    let api_server = format!("{NODE_ADDRESS}:6443");
    let proxy = Proxy::start(NODE_ADDRESS, api_server.parse().unwrap());
    let kubeconfig = fs::read_to_string(&namespace.kubeconfig).unwrap();
    assert!(kubeconfig.contains(&api_server));
    let folder =
        Folder::with(&[("kubeconfig", &kubeconfig.replace(&api_server, &proxy.address.to_string()))]);

    let server = ModelServer::start(|asked| match asked.turn() {
        turn @ 0..3 => Say::bash(&format!("echo {turn} >> ran; {FIX_COMMAND}; sleep 3; cat ran")),
        _ => Say::text("Done."),
    });
    let project =
        project_in_pods(&server, &namespace, DOCKER_IMAGE, json!({"kubeconfig": folder.join("kubeconfig")}));
    let mut run = project.start("run sweep.toml --pods pods.json --sandbox kubernetes --repeats 2");
    run.wait_to_say("Running up to");
    while !run.has_ended() {
        thread::sleep(CUT_INTERVAL);
        proxy.cut();
    }

    Ran::of(run).expect(0);
    let rows: Vec<_> =
        project.rows("").iter().map(|row| fields(row, "verdict attempts exceptions")).collect();
    assert_eq!(rows, [r#"passed 1 ["network not isolated"]"#; 2]);
    let last_outputs =
        server.asked().into_iter().filter(|asked| asked.turn() == 3).map(|asked| asked.last().to_owned());
    assert_eq!(
        (Vec::from_iter(last_outputs), server.calls()),
        (vec!["0\n1\n2\n[exit status 0]".to_owned(); 2], 8)
    );
}
