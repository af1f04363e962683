//! Queries over gRPC, and the examples of them.

use std::{env, process::Command};

use futures::{StreamExt, TryStreamExt};
use loopyard_api::{
    Client,
    pb::{self, result_service_client::ResultServiceClient},
};
use loopyard_testkit::{ModelServer, Process, Say, output_of};
use tonic::Code;

use crate::project::{FIX_COMMAND, Project};

const ARMS: &str =
    "[[arms]]\nloop = 'solo'\nagent = ['lab/agent', 'lab/controller']\n[[arms]]\nloop = 'idle'\n";

/// A coordinator with two sweeps named `test`, of two tasks, and their ids. `lab/agent` fixes both in the first, and
/// neither in the second. `lab/controller` never does.
fn served() -> (Project, Process, String, [String; 2]) {
    let model = |mends: bool| {
        ModelServer::start(move |asked| match asked.turn() {
            0 if mends && asked.model() == "agent" => Say::bash(FIX_COMMAND),
            0 => Say::bash("echo worse > answer"),
            1 if mends && asked.model() == "agent" => Say::bash("true"),
            _ => Say::text("Done."),
        })
    };
    let project = Project::new(&model(true), "", ARMS);
    project.add_task("two");
    let ids = [(false, "late"), (true, "early")].map(|(mends, night)| {
        let model = model(mends);
        project.set_sweep(&model.url(), "", ARMS);
        project.run(&format!("run sweep.toml --json --label night={night}")).expect(0).json()["sweep"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let (coordinator, address) = project.serve("--listen 127.0.0.1:0");
    (project, coordinator, address, [ids[1].clone(), ids[0].clone()])
}

fn words(words: &str) -> Vec<String> {
    words.split_whitespace().map(String::from).collect()
}

fn query(sweeps: &[String]) -> pb::Query {
    pb::Query { sweeps: sweeps.to_vec(), ..Default::default() }
}

#[tokio::test]
async fn results_are_filtered_grouped_compared_and_correlated() {
    let (_project, _coordinator, address, ids) = served();
    let results = ResultServiceClient::new(Client::to(&address).unwrap().channel());
    let aggregate = async |query| {
        results.clone().aggregate(pb::AggregateRequest { query: Some(query), ..Default::default() }).await
    };
    let groups = async |by: &str, filter: pb::Filter| {
        let answer = aggregate(pb::Query { group_by: words(by), filter: Some(filter), ..query(&ids) })
            .await
            .unwrap()
            .into_inner();
        answer
            .groups
            .iter()
            .map(|it| format!("{} {}/{}", it.name, it.successes, it.graded))
            .collect::<Vec<_>>()
            .join("; ")
    };
    let all = pb::Filter::default;

    assert_eq!(groups("model", all()).await, "lab/agent 2/4; (none) (baselines) 0/4; lab/controller 0/4");
    assert_eq!(groups("loop", all()).await, "solo 2/8; idle 0/4");
    assert_eq!(
        groups(
            "label:night task",
            pb::Filter { models: words("agent=lab/agent"), tasks: words("two"), ..all() }
        )
        .await,
        "early, two 1/1; late, two 0/1"
    );
    assert_eq!(
        groups(
            "sweep",
            pb::Filter { loops: words("solo"), labels: [("night".into(), "early".into())].into(), ..all() }
        )
        .await,
        format!("{} 2/4", ids[0])
    );

    // The sweep that fails was run first.
    let turn = Client::to(&address).unwrap().sweep(&ids[0]).await.unwrap().started_at;
    let turn = Some(prost_types::Timestamp { seconds: turn.as_second(), nanos: turn.subsec_nanosecond() });
    assert_eq!(groups("setting", pb::Filter { since: turn, ..all() }).await, "all 2/4; all (baselines) 0/2");
    assert_eq!(groups("setting", pb::Filter { until: turn, ..all() }).await, "all 0/4; all (baselines) 0/2");

    let request =
        pb::CompareRequest { before: Some(query(&ids[..1])), after: Some(query(&ids[1..])), as_json: false };
    let moved = results.clone().compare(request).await.unwrap().into_inner().movements;
    let fallen = moved.iter().find(|it| it.name.contains("lab/agent")).unwrap();
    assert_eq!((moved.len(), fallen.difference.unwrap().value, fallen.is_regression), (3, -1.0, false));
    assert!((fallen.p - 0.5).abs() < 1e-9);
    assert_eq!(fallen.lost, words("one two"));

    // The models' rates are 1, 0, 0 and 0, and their costs are those of 3, 2, 2 and 2 calls. The baselines are left out.
    let request = pb::CorrelateRequest {
        a: Some(pb::Query { group_by: words("sweep arm"), ..query(&ids) }),
        metric_b: pb::Metric::Cost.into(),
        ..Default::default()
    };
    let found = results.clone().correlate(request).await.unwrap().into_inner().correlation.unwrap();
    assert_eq!(format!("{:.6} {}", found.spearman.unwrap().value, found.groups), "1.000000 4");

    for (query, code) in [
        (query(&[]), Code::InvalidArgument),
        (query(&words("nothing")), Code::NotFound),
        (query(&[ids[0].clone(), "test".into()]), Code::InvalidArgument),
        (pb::Query { group_by: words("colour"), ..query(&ids) }, Code::InvalidArgument),
        (
            pb::Query { filter: Some(pb::Filter { arms: words("nobody"), ..all() }), ..query(&ids) },
            Code::NotFound,
        ),
        (
            pb::Query {
                rules: Some(pb::Rules { gamma: Some(f64::NAN), ..Default::default() }),
                ..query(&ids)
            },
            Code::InvalidArgument,
        ),
    ] {
        assert_eq!(aggregate(query.clone()).await.unwrap_err().code(), code, "{query:?}");
    }
}

#[tokio::test]
async fn rounds_come_in_pages_and_long_transcripts_and_diffs_in_chunks() {
    let long = "é".repeat(99) + "\n";
    let file = long.repeat(6000);
    let model = ModelServer::start(move |asked| match asked.turn() {
        0 => Say::write("long", &file),
        _ => Say::text("Done."),
    });
    let project =
        Project::new(&model, "limits.rounds = 3", "[[arms]]\nloop = 'fixed'\nagent = 'lab/agent'\n");
    let trial = project.only_row()["trial"].as_str().unwrap().to_owned();
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0");
    let client = Client::to(&address).unwrap();
    let mut results = ResultServiceClient::new(client.channel());

    let request = pb::ListRoundsRequest { trial: trial.clone(), page_size: 2, page_token: String::new() };
    let first = results.list_rounds(request.clone()).await.unwrap().into_inner();
    let second = results
        .list_rounds(pb::ListRoundsRequest { page_token: first.next_page_token, ..request })
        .await
        .unwrap()
        .into_inner();
    assert_eq!((first.rounds.len(), second.rounds.len(), second.next_page_token.as_str()), (2, 1, ""));

    // The file has 1.2 MB, and the transcript holds the reply both as it was read and as it came.
    let diff = results.get_diff(pb::GetDiffRequest { trial: trial.clone(), round: Some(1) }).await.unwrap();
    let transcript =
        results.get_transcript(pb::GetTranscriptRequest { trial: trial.clone(), round: None }).await.unwrap();
    assert_eq!((diff.into_inner().count().await, transcript.into_inner().count().await), (2, 3));
    assert_eq!(client.diff(&trial, Some(1)).await.unwrap().matches(&format!("+{long}")).count(), 6000);
    assert_eq!(client.diff(&trial, Some(2)).await.unwrap(), "");
    let length = async |round| client.transcript(&trial, round).await.unwrap()[0].messages.len();
    assert_eq!([length(Some(1)).await, length(Some(2)).await, length(None).await], [5, 7, 9]);
    assert_eq!(client.diff(&trial, Some(4)).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_watcher_goes_on_at_a_new_coordinator_with_no_gap_or_repeat() {
    let (project, mut coordinator, address, _) = served();
    let watch =
        async |address: &str, after| Client::to(address).unwrap().watch("test", Some(after)).await.unwrap();
    let mut seen: Vec<_> = watch(&address, 0).await.take(5).try_collect().await.unwrap();

    coordinator.kill();
    let (_next, address) = project.serve("--listen 127.0.0.1:0");
    seen.extend(watch(&address, seen[4].0).await.try_collect::<Vec<_>>().await.unwrap());

    assert!(seen.len() > 10);
    assert_eq!(seen, watch(&address, 0).await.try_collect::<Vec<_>>().await.unwrap());
}

#[test]
fn the_example_in_python_works_with_a_token() {
    let (project, coordinator, ..) = served();
    drop(coordinator);
    project.0.write("tokens/reader", "the-token-of-a-reader");
    let (_coordinator, address) = project.serve("--listen 127.0.0.1:0 --tokens tokens");

    let mut python = Command::new(
        env::var("LOOPYARD_TEST_PYTHON").expect("scripts/test installs grpcio, and names its Python"),
    );
    python.args([
        "-c",
        include_str!("../../../../examples/query.py"),
        address.trim_start_matches("http://"),
        "test",
    ]);
    let printed =
        output_of(python.env("LOOPYARD_TOKEN", "the-token-of-a-reader").env("no_proxy", "127.0.0.1"));

    assert!(
        printed.contains("lab/agent in full: 100.0% (15.8% to 100.0%)")
            && printed.contains("-broken\n+worse"),
        "{printed}"
    );
}

#[test]
#[ignore = "needs grpcurl"]
fn the_manuals_grpcurl_examples_work() {
    let (_project, _coordinator, address, _) = served();
    let examples =
        include_str!("../../../../docs/api.md").split("```sh\n").nth(2).unwrap().split("```").next().unwrap();

    let mut shell = Command::new("sh");
    let printed = output_of(
        shell
            .args(["-ec", examples])
            .env("SERVER", address.trim_start_matches("http://"))
            .env("SWEEP", "test"),
    );

    for expected in
        [r#""name": "lab/agent""#, r#""groups": "2""#, r#""verdict": "VERDICT_FAILED""#, r#""cursor""#]
    {
        assert!(printed.contains(expected), "no {expected} in {printed}");
    }
}
