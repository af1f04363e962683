//! The binary and the Helm chart, on the real cluster of two nodes that `scripts/testbed` starts.

mod crowding;
mod ecosystem;
mod fault_run;
mod install;
mod nightly;
mod release;

use loopyard_testkit::{DOCKER_IMAGE, Namespace};
use serde_json::json;

/// The file for `--pods` with which a `run` on this machine makes its pods in a namespace.
fn pod_settings(namespace: &Namespace) -> String {
    let settings = json!({
        "kubeconfig": namespace.kubeconfig,
        "namespace": namespace.name,
        "initImage": DOCKER_IMAGE,
        "imagePullPolicy": "Never",
        "cpuShare": 0.01,
        "acceptOpenNetwork": true,
    });
    settings.to_string()
}
