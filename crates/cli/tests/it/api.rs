//! The gRPC API, as a program of the user's own meets it.

use futures::{StreamExt, TryStreamExt};
use loopyard_api::{
    Client,
    pb::{ListTrialsRequest, result_service_client::ResultServiceClient},
};
use loopyard_core::News;
use loopyard_testkit::{ModelServer, Process};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::project::{Project, SOLO, diligent};

/// A coordinator that holds a finished sweep of five trials.
fn served() -> (Project, Process, Client) {
    let server = ModelServer::start(diligent);
    let project = Project::new(&server, "repeats = 5", SOLO);
    project.run("run sweep.toml").expect(0);
    let (coordinator, address) = project.serve("--listen 127.0.0.1:0");
    (project, coordinator, Client::to(&address).unwrap())
}

#[tokio::test]
async fn health_and_reflection_are_served() {
    let (_project, _coordinator, client) = served();

    let health = HealthClient::new(client.channel())
        .check(HealthCheckRequest { service: "loopyard.v1.SweepService".into() })
        .await;
    let ask = MessageRequest::FileContainingSymbol("loopyard.v1.ResultService".into());
    let request =
        futures::stream::iter([ServerReflectionRequest { host: String::new(), message_request: Some(ask) }]);
    let mut answers = ServerReflectionClient::new(client.channel())
        .server_reflection_info(request)
        .await
        .unwrap()
        .into_inner();

    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    assert!(format!("{:?}", answers.next().await.unwrap().unwrap()).contains("FileDescriptorResponse"));
}

#[tokio::test]
async fn a_watcher_goes_on_from_any_cursor_with_no_gap_or_repeat() {
    let (_project, _coordinator, client) = served();
    let watch =
        async |after| client.watch("test", Some(after)).await.unwrap().try_collect::<Vec<_>>().await.unwrap();

    let all = watch(0).await;

    assert_eq!(all.iter().filter(|(_, news)| !matches!(news, News::Status(_))).count(), 10);
    assert_eq!(watch(all[3].0).await, all[4..]);
    assert_eq!(client.watch("test", Some(u64::MAX)).await.err().unwrap().code(), Code::OutOfRange);
}

#[tokio::test]
async fn trials_come_in_pages_and_mistakes_get_their_status_codes() {
    let (_project, _coordinator, client) = served();
    let mut results = ResultServiceClient::new(client.channel());

    let (mut request, mut sizes) =
        (ListTrialsRequest { sweep: "test".into(), page_size: 2, ..Default::default() }, Vec::new());
    while sizes.is_empty() || !request.page_token.is_empty() {
        let page = results.list_trials(request.clone()).await.unwrap().into_inner();
        sizes.push(page.trials.len());
        request.page_token = page.next_page_token;
    }

    assert_eq!(sizes, [2, 2, 1]);
    assert_eq!(client.sweep("nothing").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(client.trial("7").await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(client.pause("test").await.unwrap_err().code(), Code::FailedPrecondition);
}
