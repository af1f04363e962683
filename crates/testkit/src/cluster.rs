//! A namespace of one test's own, in the cluster that `scripts/testbed` provides and in no other.

use std::{
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::Value;

use crate::{Folder, output_of, services::provided};

/// The first node's address, at which pods can reach a server of the test's.
pub const NODE_ADDRESS: &str = "10.200.0.1";

/// Another of its addresses, which is in no private range.
pub const OUTSIDE_ADDRESS: &str = "203.0.113.1";

/// A namespace, which is deleted when this is dropped.
pub struct Namespace {
    /// Its name.
    pub name: String,
    /// The cluster's kubeconfig file.
    pub kubeconfig: PathBuf,
}

impl Namespace {
    /// A new one that enforces a Pod Security level.
    pub fn new(level: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let namespace = Self {
            kubeconfig: provided("LOOPYARD_TEST_KUBECONFIG", "Kubernetes cluster").into(),
            name: format!("test-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed)),
        };
        namespace.kubectl(&format!("create namespace {}", namespace.name));
        namespace.kubectl(&format!(
            "label namespace {} pod-security.kubernetes.io/enforce={level}",
            namespace.name
        ));
        namespace
    }

    /// `kubectl` or `helm` for this namespace, with the words of a line as further arguments.
    pub fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--namespace", &self.name]);
        command.args(line.split_whitespace());
        command
    }

    /// Runs `kubectl`, which must succeed.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        output_of(&mut self.command("kubectl", line))
    }

    /// Makes an object.
    #[track_caller]
    pub fn create(&self, object: &Value) {
        let folder = Folder::with(&[("object.json", &object.to_string())]);
        self.kubectl(&format!("create --filename {}", folder.join("object.json").display()));
    }

    /// The pods that `kubectl get pods` finds with these further arguments.
    #[track_caller]
    pub fn pods(&self, flags: &str) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.kubectl(&format!("get pods --output json {flags}"))).unwrap();
        list["items"].as_array().unwrap().clone()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // What is left goes with the cluster.
        drop(self.command("kubectl", &format!("delete namespace {} --wait=false", self.name)).output());
    }
}

/// Drops all of a pod's packets, until it is itself dropped.
pub struct Cut(String);

impl Cut {
    /// Cuts off a pod that has an address.
    pub fn off(pod: &Value) -> Self {
        let address = pod["status"]["podIP"].as_str().unwrap();
        testbed(&["cut", address]);
        Self(address.into())
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        testbed(&["mend", &self.0]);
    }
}

/// Runs `scripts/testbed`, which must succeed.
#[track_caller]
pub fn testbed(arguments: &[&str]) {
    output_of(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/testbed")).args(arguments));
}
