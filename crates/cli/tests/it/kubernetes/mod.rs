//! The binary and the Helm chart, on the real cluster of two nodes that `scripts/testbed` starts.

mod crowding;
mod ecosystem;
mod fault_run;
mod install;
mod network;
mod nightly;
mod python;
mod registry;
mod release;
mod streams;

use loopyard_testkit::{DOCKER_IMAGE, ModelServer, Namespace};
use serde_json::{Map, Value, json};

use crate::project::{Project, SOLO};

/// The file for `--pods` with which a `run` on this machine makes its pods in a namespace.
fn pod_settings(namespace: &Namespace) -> String {
    let settings = json!({
        "kubeconfig": namespace.kubeconfig,
        "namespace": namespace.name,
        "initImage": DOCKER_IMAGE,
        "imagePullPolicy": "Never",
        "cpuShare": 0.01,
        "testsCpuShare": 0.01,
        "diskRequest": "64Mi",
        "acceptOpenNetwork": true,
    });
    settings.to_string()
}

/// A project whose one task runs in this image, in pods of a namespace with these further settings.
fn project_in_pods(server: &ModelServer, namespace: &Namespace, image: &str, further: Value) -> Project {
    let project = Project::new(server, "", SOLO);
    project.0.write(
        "tasks/one/task.toml",
        format!("[environment]\nimage = '{image}'\n[tests]\ncommand = 'sh check.sh'"),
    );

    let mut settings: Map<_, _> = serde_json::from_str(&pod_settings(namespace)).unwrap();
    settings.extend(further.as_object().unwrap().clone());
    project.0.write("pods.json", Value::from(settings).to_string());
    project
}
