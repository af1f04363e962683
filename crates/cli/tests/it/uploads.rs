//! A program submits a sweep file with its tasks, and the server reads it.

use std::{os::unix::fs::symlink, process::Command};

use loopyard_api::{
    Client,
    pb::{self, result_service_client::ResultServiceClient, sweep_service_client::SweepServiceClient},
};
use loopyard_testkit::{Folder, ModelServer};
use tonic::{Code, Status};

use crate::project::{Project, SOLO, diligent};

pub(crate) async fn submit(
    project: &Project,
    address: &str,
    request: pb::SubmitSweepFileRequest,
) -> Result<pb::Sweep, Status> {
    let tar = Command::new("tar")
        .args(["-cz", "sweep.toml", "tasks"])
        .current_dir(project.0.path())
        .output()
        .unwrap();
    let archive = if request.archive.is_empty() { tar.stdout.into() } else { request.archive };

    let mut sweeps = SweepServiceClient::new(Client::to(address).unwrap().channel());
    let answer = sweeps.submit_sweep_file(pb::SubmitSweepFileRequest { archive, ..request }).await?;
    Ok(answer.into_inner().sweep.unwrap())
}

#[tokio::test]
async fn an_uploaded_sweep_is_the_one_that_the_command_would_run_and_its_evidence_is_typed() {
    let server = ModelServer::start(diligent);
    let project = Project::for_a_server(&server, "");
    project.0.write("tasks/one/workspace/original", "linked");
    symlink("original", project.0.join("tasks/one/workspace/link")).unwrap();
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let _worker = project.start(&format!("worker --server {address}"));

    let request =
        pb::SubmitSweepFileRequest { request_id: "once".into(), budget_usd: Some(7.0), ..Default::default() };
    let sweep = submit(&project, &address, request.clone()).await.unwrap();
    assert_eq!(
        (submit(&project, &address, request).await.unwrap().id, sweep.budget_usd),
        (sweep.id.clone(), Some(7.0))
    );

    project.run(&format!("watch {} --server {address}", sweep.id)).expect(0);
    project.run(&format!("run sweep.toml --reuse --server {address}")).expect(0);
    assert_eq!(project.rows(&format!("--server {address}"))[0]["reused_from"], format!("{}-0", sweep.id));

    let results = ResultServiceClient::new(Client::to(&address).unwrap().channel());
    for with_test_runs in [false, true] {
        let request =
            pb::GetEvidenceRequest { trial: format!("{}-0", sweep.id), round: None, with_test_runs };
        let mut evidence = results.clone().get_evidence(request).await.unwrap().into_inner();
        let stage = evidence.stages.remove(0);

        assert_eq!((evidence.rounds.len(), stage.grade.unwrap().verdict()), (1, pb::Verdict::Passed));
        assert_eq!(stage.run.unwrap().exit_status, with_test_runs.then_some(0));
    }
}

#[tokio::test]
async fn an_uploaded_sweep_gets_nothing_of_the_servers() {
    let server = ModelServer::start(diligent);
    let operator = Project::for_a_server(&server, "");
    let (_coordinator, address) = operator.serve("--listen 127.0.0.1:0 --providers providers.toml");
    let private = Folder::with(&[("secret.md", "the operator's secret")]);
    let (commit, folder) = (private.commit(), private.path().display());

    let refused = async |request: pb::SubmitSweepFileRequest, change: &dyn Fn(&Project)| {
        let project = Project::for_a_server(&server, "");
        change(&project);
        let refusal = submit(&project, &address, request).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument, "{refusal}");
        refusal.message().to_owned()
    };
    let sweep = async |text: String| {
        refused(Default::default(), &|project| drop(project.0.write("sweep.toml", &text))).await
    };

    // The same is said of a file that is there and of one that is not.
    for name in ["secret.md", "missing.md"] {
        let prompt = sweep(format!("tasks = ['tasks/*']\n{SOLO}\nprompts.agent = '{folder}/{name}'")).await;
        assert!(prompt.contains("leads out"), "{prompt}");
    }
    let listing = sweep(format!("tasks = ['{folder}/*']\n{SOLO}")).await;
    assert!(listing.contains("leads out"), "{listing}");
    let provider =
        sweep(format!("tasks = ['tasks/*']\n{SOLO}\n[providers.lab]\nbase_url = 'http://127.0.0.1:1'")).await;
    assert!(provider.contains("operator"), "{provider}");

    let link =
        |project: &Project| symlink(private.join("secret.md"), project.0.join("tasks/one/hints.md")).unwrap();
    assert!(refused(Default::default(), &link).await.contains("tasks/one/hints.md: this link leads out"));

    let fetch = |project: &Project| {
        std::fs::remove_dir_all(project.0.join("tasks/one/workspace")).unwrap();
        let task = format!("tests.command = 'true'\n[workspace]\ngit = '{folder}'\ncommit = '{commit}'");
        project.0.write("tasks/one/task.toml", task);
    };
    assert!(refused(Default::default(), &fetch).await.contains("fetches no repository"));

    let elsewhere =
        pb::SubmitSweepFileRequest { file: Some(format!("{folder}/secret.md")), ..Default::default() };
    assert!(refused(elsewhere, &|_| {}).await.contains("leads out"));
    let garbage = pb::SubmitSweepFileRequest { archive: "no archive".into(), ..Default::default() };
    assert!(refused(garbage, &|_| {}).await.contains("Send a gzipped tar"));
}
