//! A schedule in the chart's values, from its slot to its webhook.

use std::{net::TcpStream, process::Command};

use loopyard_testkit::{
    DOCKER_IMAGE, ModelServer, NODE_ADDRESS, Process, Webhook, eventually, free_port, output_of,
};

use super::release::{Release, until};
use crate::project::{Project, diligent, fields};

#[test]
#[ignore = "needs Kubernetes"]
fn a_schedule_from_the_values_fires_and_reads_its_repository_and_tells_its_webhook() {
    let release = Release::prepare();
    let (server, webhook) =
        (ModelServer::start_at(NODE_ADDRESS, diligent), Webhook::start(NODE_ADDRESS, |_| 200));
    let project = Project::for_a_server(&server, "");
    for (id, test) in [("one", "sh check.sh"), ("vacuous", "true")] {
        project.add_task(id);
        project.0.write(
            &format!("tasks/{id}/task.toml"),
            format!("[environment]\nimage = '{DOCKER_IMAGE}'\n[tests]\ncommand = '{test}'\n"),
        );
    }
    let (commit, port) = (project.0.commit(), free_port());

    // Started through `git`, it would be a child of the process that is killed.
    let daemon = format!(
        "--export-all --listen={NODE_ADDRESS} --port={port} --base-path={}",
        project.0.path().display()
    );
    let exec_path = output_of(Command::new("git").arg("--exec-path"));
    let _daemon =
        Process::start(Command::new(format!("{}/git-daemon", exec_path.trim())).args(daemon.split(' ')));
    eventually("git serves", || TcpStream::connect((NODE_ADDRESS, port)).ok());

    let values = format!(
        "webhooksSecret: hooks
sandboxes: {{acceptOpenNetwork: true}}
schedules:
  - {{name: test, cron: '* * * * *', timeZone: Europe/Berlin, git: 'git://{NODE_ADDRESS}:{port}/.git', monthlyBudgetUsd: 2.5, recent: 3, keepTranscripts: 30d}}"
    );
    release
        .namespace
        .kubectl(&format!("create secret generic hooks --from-literal=default={}", webhook.url()));
    release.helm(
        "install",
        &project,
        &format!("--values {}", project.0.write("values.yaml", values).display()),
    );

    let user = release.user(&project);
    let status = until("the first run is assessed", || {
        let status = Some(user.run("schedule list test --json")).filter(|ran| ran.status == 0)?.json();
        (status["runs"].as_array()?.last()?["assessment"]["alert"] == "sent").then_some(status)
    });

    let run = status["runs"].as_array().unwrap().last().unwrap();
    assert_eq!(fields(&status, "time_zone monthly_budget_usd is_declared"), "Europe/Berlin 2.5 true");
    assert_eq!(fields(run, "run is_triggered commit"), format!("1 false {commit}"));
    assert_eq!(fields(&run["assessment"]["arms"][0], "arm ssr"), "solo 1.0");
    assert!(
        webhook.taken(1).iter().any(|message| fields(message, "text").contains("not fit to run: vacuous"))
    );

    // Only an admin may have the coordinator fetch from an address.
    user.run("schedule add sweep.toml --cron @daily --git git://127.0.0.1/evals")
        .expect(2)
        .says("needs the role admin");
}
