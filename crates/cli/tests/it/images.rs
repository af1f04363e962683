//! Images that are pulled and built, on whichever engine the tests are given.

use std::process::Command;

use loopyard_testkit::{DOCKER_IMAGE, ModelServer, Process, Registry, docker_host, output_of};
use serde_json::json;

use crate::{
    harbor::{self, BASELINES, VERIFIER},
    project::{Project, Ran, SOLO, diligent, fields},
};

/// `docker`, with the project's own settings.
fn docker(project: &Project, line: &str) -> String {
    let mut command = Command::new("docker");
    output_of(
        command
            .arg("--config")
            .arg(project.0.join("docker"))
            .args(["--host", &docker_host()])
            .args(line.split(' ')),
    )
}

fn run_logged_in(project: &Project, line: &str) -> Ran {
    let mut process = Process::start(project.command(line).env("DOCKER_CONFIG", project.0.join("docker")));
    process.wait_patiently();
    Ran::of(process)
}

/// Pushes the tests' image under a name, which the engine then lacks.
fn publish(project: &Project, registry: &Registry, name: &str) -> String {
    let image = format!("{}/{name}:1", registry.proxy.address);
    project.0.write("docker/config.json", registry.docker_config());
    for line in [format!("tag {DOCKER_IMAGE} {image}"), format!("push {image}"), format!("rmi {image}")] {
        docker(project, &line);
    }
    image
}

#[test]
#[ignore = "needs Docker"]
fn a_sweep_whose_images_are_in_a_registry_that_falters_and_has_a_password_finishes() {
    let registry = Registry::beside_docker();
    let server = ModelServer::start(diligent);
    let project = harbor::project(&server, "", VERIFIER, SOLO);
    let (ready, base) = (publish(&project, &registry, "ready"), publish(&project, &registry, "base"));
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {base}\nWORKDIR /app\nRUN echo broken >answer\n"),
    );
    project.add_task("pulled");
    project.0.write(
        "tasks/pulled/task.toml",
        format!("[environment]\nimage = '{ready}'\n[tests]\ncommand = 'sh check.sh'"),
    );

    registry.falter();
    run_logged_in(&project, "run sweep.toml").expect(0);

    assert!(registry.proxy.refusals() >= 4);
    let rows: Vec<_> = project.rows("").iter().map(|row| fields(row, "verdict attempts")).collect();
    assert_eq!(rows, ["passed 1"; 2]);
}

#[test]
#[ignore = "needs Docker"]
fn an_image_that_is_denied_or_missing_is_not_waited_for() {
    let registry = Registry::beside_docker();
    let project = Project::new(&ModelServer::start(diligent), "", BASELINES);
    let image = publish(&project, &registry, "private");
    let name = |image: &str| {
        project.0.write(
            "tasks/one/task.toml",
            format!("[environment]\nimage = '{image}'\n[tests]\ncommand = 'sh check.sh'"),
        )
    };

    name(&image);
    project.run("run sweep.toml").expect(3).says("`docker login`");
    name(&image.replace("private", "missing"));
    run_logged_in(&project, "run sweep.toml").expect(3).says("missing:1 cannot be pulled");
}

fn builds(dockerfile: &str, settings: serde_json::Value) -> Ran {
    let project = harbor::project(&ModelServer::start(diligent), "", VERIFIER, BASELINES);
    project.0.write(
        "tasks/own/environment/Dockerfile",
        format!("FROM {DOCKER_IMAGE}\nWORKDIR /app\n{dockerfile}"),
    );
    project.0.write("tasks/own/environment/given", "from the context");
    project.0.write("docker/config.json", settings.to_string());
    run_logged_in(&project, "run sweep.toml")
}

#[test]
#[ignore = "needs Docker"]
fn a_build_has_its_architecture_its_mounts_and_dockers_proxy_and_a_failure_shows_its_output() {
    let dockerfile = "ARG TARGETARCH
RUN case $TARGETARCH in amd64 | arm64) ;; *) exit 1 ;; esac
RUN --mount=type=bind,source=given,target=/given --mount=type=cache,target=/cache grep -q context /given && touch /cache/file
RUN test ! -e /cache/file && test $https_proxy = http://proxy.test:3128 && echo broken >answer";
    let proxy = json!({"proxies": {"default": {"httpsProxy": "http://proxy.test:3128"}}});

    let built = builds(dockerfile, proxy);

    built.expect(0);
    builds("RUN echo went $((6 * 7)) ways; false", json!({})).expect(3).says("went 42 ways");
}

#[test]
#[ignore = "Docker 20.10's BuildKit has no heredocs. scripts/machines provides newer engines"]
fn a_build_runs_its_heredocs() {
    let dockerfile = "RUN <<END\necho one >made\necho two >>made\nEND\nCOPY <<END copied\nthree\nEND\n\
                      RUN test \"$(cat made copied | tr -d '\\n')\" = onetwothree && echo broken >answer";

    builds(dockerfile, json!({})).expect(0);
}

#[test]
#[ignore = "needs Docker"]
fn the_engine_is_that_of_the_users_context() {
    let host = docker_host();
    let project = harbor::project(&ModelServer::start(diligent), "", VERIFIER, BASELINES);
    docker(&project, &format!("context create elsewhere --docker host={host}"));
    let run = |context: &str| {
        project.0.write("docker/config.json", json!({"currentContext": context}).to_string());
        let mut command = project.command("run sweep.toml");
        Ran::of(Process::start(
            command
                .env_remove("DOCKER_HOST")
                .env_remove("DOCKER_CONTEXT")
                .env("DOCKER_CONFIG", project.0.join("docker")),
        ))
    };

    run("elsewhere").expect(0);
    run("misspelt").expect(2).says("no Docker context `misspelt`");
}

#[test]
#[ignore = "needs Docker"]
fn images_that_do_not_all_fit_on_the_engines_disk_are_removed_once_their_trials_are_done() {
    let server = ModelServer::start(diligent);
    let project = harbor::project(&server, "", VERIFIER, "concurrency = 1\n[[arms]]\nloop = 'reference'");
    for number in 0..6 {
        for file in ["task.toml", "instruction.md", "solution/solve.sh", "tests/test.sh"] {
            project.0.write(&format!("tasks/t{number}/{file}"), project.0.read(&format!("tasks/own/{file}")));
        }
        let dockerfile = format!(
            "FROM {DOCKER_IMAGE}\nRUN yes {number} | head -c 80M >/large\nWORKDIR /app\nRUN echo broken >answer"
        );
        project.0.write(&format!("tasks/t{number}/environment/Dockerfile"), dockerfile);
    }
    project.0.write(
        "small.sh",
        format!(
            "export DOCKER_HOST=$LOOPYARD_TEST_DOCKER; \"$@\" && docker inspect {DOCKER_IMAGE} >/dev/null"
        ),
    );
    let engine = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/docker-engine");

    let mut command = project.command_under(&format!("{engine} --disk 400m sh small.sh"), "run sweep.toml");
    Ran::of(Process::start(
        command.envs(std::env::var_os("LOOPYARD_CACHE").map(|cache| ("LOOPYARD_CACHE", cache))),
    ))
    .expect(0);

    assert_eq!(project.rows("").iter().filter(|row| row["success"] == true).count(), 7);
}
