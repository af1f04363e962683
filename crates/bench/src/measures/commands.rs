//! The round trip of one trivial command, in an open sandbox of each kind.

use std::{
    env,
    process::{self, Stdio},
    time::{Duration, Instant},
};

use loopyard_core::{Environment, SandboxKind};
use loopyard_sandbox::{Command, Exit, Options, PodSettings, Purpose, Sandboxes};
use loopyard_testkit::{DOCKER_IMAGE, Folder, Namespace, docker_host, output_of};

use crate::{
    figure::{Figure, median, millis},
    project::SCRIPTS,
};

const COMMANDS: usize = 1000;

pub(crate) fn measure() -> Vec<Figure> {
    let beside = |script: &str, verb: &[&str], kind: SandboxKind| {
        let mut command = process::Command::new(format!("{SCRIPTS}/{script}"));
        command.args(verb).arg(env::current_exe().unwrap()).args(["--time-commands", kind.as_str()]);
        output_of(command.stderr(Stdio::inherit())).lines().last().unwrap().parse().unwrap()
    };
    let medians = [
        ("local", median_millis(SandboxKind::Local)),
        ("docker", beside("docker-engine", &[], SandboxKind::Docker)),
        ("kubernetes", beside("testbed", &["run"], SandboxKind::Kubernetes)),
    ];
    medians.map(|(kind, median)| Figure::new(format!("Median in {kind}"), median, "ms").at_most(5.0)).into()
}

#[tokio::main]
pub(crate) async fn median_millis(kind: SandboxKind) -> f64 {
    let home = Folder::with(&[]);
    let namespace = (kind == SandboxKind::Kubernetes).then(|| Namespace::new("baseline"));
    let options = Options {
        docker_host: (kind == SandboxKind::Docker).then(docker_host),
        pods: namespace.as_ref().map(pod_settings).unwrap_or_default(),
        ..Options::new(kind, home.path())
    };
    let sandboxes = Sandboxes::connect(&options).await.unwrap();
    let environment = Environment { image: Some(DOCKER_IMAGE.into()), ..Environment::default() };
    let mut sandbox = sandboxes.open(&environment, Purpose::Work(None)).await.unwrap();

    let mut times = Vec::new();
    for _ in 0..COMMANDS {
        let started = Instant::now();
        let command = Command { script: "true", timeout: Duration::from_secs(60), keep: 1000, env: &[] };
        assert_eq!(sandbox.run(command).await.unwrap().unwrap().exit, Exit::Status(0));
        times.push(millis(started.elapsed()));
    }

    drop(sandbox);
    sandboxes.close().await;
    median(times)
}

fn pod_settings(namespace: &Namespace) -> PodSettings {
    PodSettings {
        kubeconfig: Some(namespace.kubeconfig.clone()),
        namespace: Some(namespace.name.clone()),
        init_image: DOCKER_IMAGE.into(),
        image_pull_policy: "Never".into(),
        accept_open_network: true,
        ..PodSettings::default()
    }
}
