//! Workers move blobs to and from a bucket themselves.

use std::time::Duration;

use axum::Router;
use loopyard_api::{
    Client,
    pb::{self, bucket_service_client::BucketServiceClient},
};
use loopyard_core::Digest;
use loopyard_store::{BlobError, Blobs, RemoteBlobs};
use loopyard_testkit::{BUCKET, HttpServer, ModelServer, Process, Proxy, S3Server, free_port};

use crate::project::{Project, diligent, fields};

fn serve(project: &Project, s3: &S3Server) -> (Process, String) {
    let line = format!("serve --listen 127.0.0.1:0 --providers providers.toml --blobs s3://{BUCKET}/team");
    let mut coordinator =
        Process::start(project.command(&line).envs(s3.variables()).env("LOOPYARD_LOG", "debug"));
    let address = coordinator.wait_to_say("listening on ");
    (coordinator, address)
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_workers_blobs_bypass_the_coordinator_unless_it_cannot_reach_the_bucket() {
    const MEGABYTE: u64 = 1_000_000;
    let (s3, server) = (S3Server::start("127.0.0.2"), ModelServer::start(diligent));
    let project = Project::for_a_server(&server, "");
    let (coordinator, address) = serve(&project, &s3);

    // A worker must fetch a megabyte of the task's files, and store a megabyte that `setup` makes. Each is a pack.
    let run = |number: u32, prepare: &dyn Fn(&mut std::process::Command)| {
        for file in 0..20 {
            let noise: Vec<_> =
                (0..1600).flat_map(|it| Digest::of(format!("{number} {file} {it}")).bytes()).collect();
            project.0.write(&format!("tasks/one/workspace/noise/{file}"), noise);
        }
        let setup = format!("for n in $(seq 20); do head -c 51200 /dev/urandom >/env/{number}-$n; done");
        project.0.write(
            "tasks/one/task.toml",
            format!("[environment]\nsetup = '{setup}'\n[tests]\ncommand = 'sh check.sh'"),
        );

        let proxy = Proxy::start("127.0.0.1", address.trim_start_matches("http://").parse().unwrap());
        let mut command =
            project.command(&format!("worker --server http://{} --home worker-{number}", proxy.address));
        prepare(command.env("LOOPYARD_LOG", "debug"));
        let mut worker = Process::start(&mut command);
        let sweep = fields(
            &project.run(&format!("run sweep.toml --json --server {address}")).expect(0).json(),
            "sweep",
        );
        project.run(&format!("show {sweep}-0 --transcript --server {address}")).expect(0);
        assert_eq!(
            fields(&project.run(&format!("list --json --server {address}")).json()[0], "successes"),
            "1"
        );
        worker.terminate();
        worker.wait();
        (proxy.carried(), worker.stderr())
    };

    let (carried, direct_log) = run(1, &|_| {});
    assert!(carried < MEGABYTE / 10, "{carried} bytes passed through the coordinator:\n{direct_log}");

    // This worker reaches the bucket's address only through a proxy, which is not there.
    let closed = format!("http://127.0.0.1:{}", free_port());
    let (carried, cut_off_log) = run(2, &|command| {
        command.env("HTTP_PROXY", &closed).env("NO_PROXY", "127.0.0.1");
    });
    assert!(carried > 2 * MEGABYTE, "{carried}");
    assert_eq!(cut_off_log.matches("cannot use the bucket directly").count(), 1);

    // This one's proxy answers every request for the bucket with a page of its own.
    let blocker = HttpServer::start("127.0.0.1", Router::new().fallback(async || "This site is blocked."));
    let (carried, blocked_log) = run(3, &|command| {
        command.env("HTTP_PROXY", format!("http://{}", blocker.address)).env("NO_PROXY", "127.0.0.1");
    });
    assert!(carried > 2 * MEGABYTE, "{carried}");

    for log in [direct_log, cut_off_log, blocked_log, coordinator.stderr()] {
        assert!(!log.contains("X-Amz-") && !log.contains("test-secret"));
    }
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_signed_address_replaces_no_blob_and_wrong_content_is_noticed_and_repaired() {
    let (s3, server) = (S3Server::start("127.0.0.1"), ModelServer::start(diligent));
    let (_coordinator, address) = serve(&Project::for_a_server(&server, ""), &s3);
    let client = Client::to(&address).unwrap();
    let blobs = Blobs::new(RemoteBlobs::new(&client, Duration::ZERO).with_direct_transfers(&client));
    let service = || BucketServiceClient::new(client.transport());

    let wrong = "some other bytes";
    let upload = |contents: &[&str]| {
        let blob = |content: &&str| pb::UploadedBlob {
            digest: Digest::of(content).to_string(),
            length: wrong.len() as u64,
        };
        vec![pb::Upload {
            blobs: contents.iter().map(blob).collect(),
            checksum: Digest::of(wrong).bytes().to_vec().into(),
        }]
    };
    let sign = async |contents: &[&str]| {
        service()
            .sign_uploads(pb::SignUploadsRequest { uploads: upload(contents) })
            .await
            .unwrap()
            .into_inner()
    };
    let put = async |signed: &pb::SignedRequest, left_out: &str| {
        let put = reqwest::Client::builder().no_proxy().build().unwrap().put(&signed.url).body(wrong);
        let headers = signed.headers.iter().filter(|(name, _)| *name != left_out);
        headers
            .fold(put, |put, (name, value)| put.header(name, value))
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    };

    let early = sign(&["first"]).await.requests.remove(0);
    let unsent = service().confirm_uploads(pb::ConfirmUploadsRequest { uploads: upload(&["first"]) }).await;
    assert!(!unsent.unwrap().into_inner().are_stored);
    let first = blobs.put("first".into()).await.unwrap();
    assert_eq!([put(&early, "").await, put(&early, "if-none-match").await], [412, 403]);
    assert_eq!(blobs.get(first).await.unwrap(), "first");

    for contents in [&["first"][..], &["new", "first"]] {
        let signed = sign(contents).await;
        assert_eq!((signed.requests.len(), signed.stored), (0, vec![first.to_string()]));
    }

    assert_eq!(put(&sign(&["second"]).await.requests[0], "").await, 200);
    assert!(matches!(blobs.get(Digest::of("second")).await, Err(BlobError::Damaged(..))));
    assert_eq!(blobs.get(blobs.put("second".into()).await.unwrap()).await.unwrap(), "second");
    assert!(matches!(blobs.get(Digest::of("third")).await, Err(BlobError::Missing(_))));
}
