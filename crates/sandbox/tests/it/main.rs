//! Real sandboxes: one suite that every backend must pass, and what is each backend's own.

#![allow(clippy::unwrap_used)]

mod conformance;
mod docker;
mod kubernetes;
mod local;
mod network;

use std::time::Duration;

use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Command, Options, Output, PodSettings, Purpose, Sandbox, SandboxError, Sandboxes};
use loopyard_testkit::{DOCKER_IMAGE, Folder, Namespace, docker_host};

const LONG: Duration = Duration::from_secs(120);

struct Rig {
    home: Folder,
    sandboxes: Sandboxes,
    namespace: Option<Namespace>,
}

impl Rig {
    async fn new(kind: SandboxKind, adjust: impl FnOnce(&mut Options)) -> Self {
        let home = Folder::with(&[]);
        let mut options = Options::new(kind, home.path());
        let mut namespace = None;
        match kind {
            SandboxKind::Docker => options.docker_host = Some(docker_host()),
            SandboxKind::Kubernetes => {
                options.pods = pod_settings(namespace.insert(Namespace::new("baseline")))
            }
            SandboxKind::Local | SandboxKind::Auto => {}
        }
        adjust(&mut options);
        Self { sandboxes: Sandboxes::connect(&options).await.unwrap(), home, namespace }
    }

    async fn open(&self) -> Sandbox {
        self.open_with(Environment::default()).await
    }

    async fn open_with(&self, environment: Environment) -> Sandbox {
        let environment = Environment { image: Some(DOCKER_IMAGE.into()), ..environment };
        self.sandboxes.open(&environment, Purpose::Work(None)).await.unwrap()
    }
}

fn pod_settings(namespace: &Namespace) -> PodSettings {
    PodSettings {
        kubeconfig: Some(namespace.kubeconfig.clone()),
        namespace: Some(namespace.name.clone()),
        init_image: DOCKER_IMAGE.into(),
        image_pull_policy: "Never".into(),
        cpu_share: 0.01,
        tests_cpu_share: 0.01,
        disk_request: "64Mi".into(),
        memory_share: 0.25,
        accept_open_network: true,
        ..PodSettings::default()
    }
}

async fn try_run(sandbox: &mut Sandbox, script: &str, timeout: Duration) -> Result<Output, SandboxError> {
    Ok(sandbox.run(Command { script, timeout, keep: 1000, env: &[] }).await?.unwrap())
}

async fn run(sandbox: &mut Sandbox, script: &str) -> Output {
    try_run(sandbox, script, LONG).await.unwrap()
}

/// The command lines of all the processes in a sandbox.
async fn processes(sandbox: &mut Sandbox) -> String {
    run(sandbox, r"cat /proc/[0-9]*/cmdline | tr '\0' ' '").await.text
}
