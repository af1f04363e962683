//! Tokens, roles and TLS, and what a submitted sweep may not ask for.

use std::collections::BTreeSet;

use futures::stream;
use loopyard_api::{Client, Credentials, DESCRIPTORS};
use loopyard_core::{Controls, Environment, Plan};
use loopyard_testkit::{ModelServer, Process, certify, eventually};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{Code, Request, client::Grpc};

use crate::project::{Project, Ran, diligent, fields};

const ROLES: [&str; 4] = ["reader", "submitter", "worker", "admin"];

fn token(role: &str) -> String {
    format!("the-token-of-the-{role}")
}

/// A coordinator with TLS, and a token for each role.
struct Guarded {
    project: Project,
    address: String,
    _coordinator: Process,
    _model: ModelServer,
}

impl Guarded {
    fn start() -> Self {
        let model = ModelServer::start(diligent);
        let project = Project::for_a_server(&model, "");
        certify(&project.0);
        for role in ROLES {
            project.0.write(&format!("tokens/{role}"), format!("# Whose it is.\r\n{}\r\n", token(role)));
        }
        let flags = "--listen 127.0.0.1:0 --providers providers.toml --tokens tokens --tls-cert tls.crt --tls-key tls.key";
        let (_coordinator, address) = project.serve(flags);
        Self { project, address, _coordinator, _model: model }
    }

    fn client(&self, token: Option<String>) -> Client {
        let authorities = Some(self.project.0.read("ca.crt").into());
        Client::with_credentials(&self.address, &Credentials { token, authorities }).unwrap()
    }

    fn start_as(&self, role: &str, line: &str) -> Process {
        let mut command = self.project.command(&format!("{line} --server {} --ca-file ca.crt", self.address));
        Process::start(command.env("LOOPYARD_TOKEN", token(role)))
    }

    fn run_as(&self, role: &str, line: &str) -> Ran {
        Ran::of(self.start_as(role, line))
    }
}

/// The path of every method that is served.
fn every_rpc() -> BTreeSet<String> {
    let sets = [
        DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut paths = BTreeSet::new();
    for file in sets.into_iter().flat_map(|set| FileDescriptorSet::decode(set).unwrap().file) {
        for service in &file.service {
            paths.extend(
                service
                    .method
                    .iter()
                    .map(|method| format!("/{}.{}/{}", file.package(), service.name(), method.name())),
            );
        }
    }
    paths
}

/// Makes a call with an empty message, which every method can read.
async fn call(client: &Client, path: &str) -> Code {
    let mut grpc = Grpc::new(client.transport());
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let answer = grpc.streaming(Request::new(stream::iter([()])), path.parse().unwrap(), codec).await;
    answer.map_or_else(|status| status.code(), |_| Code::Ok)
}

/// Written apart from the coordinator's own table, and by the methods' names.
fn roles_for(path: &str) -> &'static str {
    let method = path.rsplit('/').next().unwrap();
    match method {
        "GetBlob" | "GetBlobs" => "reader submitter worker admin",
        "DeleteSweep" => "admin",
        _ if path.contains("BlobService") => "submitter worker admin",
        _ if path.contains("WorkerService") || path.contains("BucketService") => "worker admin",
        _ if path.contains("AdminService") => "admin",
        _ if path.starts_with("/grpc.")
            || [
                "Get",
                "List",
                "Watch",
                "Aggregate",
                "Compare",
                "Correlate",
                "Forecast",
                "Search",
                "Export",
            ]
            .iter()
            .any(|verb| method.starts_with(verb)) =>
        {
            "reader submitter admin"
        }
        _ => "submitter admin",
    }
}

#[tokio::test]
async fn every_rpc_refuses_a_missing_token_an_unknown_one_and_each_wrong_role() {
    let (server, paths) = (Guarded::start(), every_rpc());
    let strangers = [server.client(None), server.client(Some(token("stranger")))];
    let members = ROLES.map(|role| (role, server.client(Some(token(role)))));

    for path in &paths {
        for stranger in &strangers {
            assert_eq!(call(stranger, path).await, Code::Unauthenticated, "{path}");
        }

        let mut admitted = Vec::new();
        for (role, client) in &members {
            match call(client, path).await {
                Code::PermissionDenied => {}
                Code::Unauthenticated | Code::Unimplemented | Code::Unavailable => {
                    panic!("{path} fails for {role}")
                }
                _ => admitted.push(*role),
            }
        }
        assert_eq!(admitted.join(" "), roles_for(path), "{path}");
    }
    assert!(paths.contains("/loopyard.v1.WorkerService/Deliver") && paths.len() > 20);
}

#[test]
fn each_role_does_its_part_of_a_sweep_over_tls_and_is_told_what_it_lacks() {
    let server = Guarded::start();
    let _worker = server.start_as("worker", "worker");

    server.run_as("submitter", "run sweep.toml").expect(0);

    assert_eq!(fields(&server.run_as("reader", "list --json").json()[0], "phase successes"), "finished 1");
    server
        .run_as("reader", "retry test")
        .expect(2)
        .says("needs the role submitter, and the token has reader");
    server.run_as("reader", "run sweep.toml").expect(2).says("error: this needs the role submitter");
    server.run_as("submitter", "gc").expect(2).says("needs the role admin");
    server.run_as("admin", "gc").expect(0).says("Removed 0 blobs");

    let Guarded { project, address, .. } = &server;
    project.run(&format!("list --server {address} --ca-file ca.crt")).expect(2).says("Set LOOPYARD_TOKEN");
    project.run(&format!("list --server {address}")).expect(1).says("Give --ca-file");
    project.run(&format!("list --server {}", address.replace("https", "http"))).expect(1).says("https://");
}

#[test]
fn a_token_is_added_and_revoked_with_no_restart() {
    let server = Guarded::start();
    server.run_as("reader", "list").expect(0);

    server.project.0.write("tokens/reader", token("newcomer"));

    eventually("the new token is known", || (server.run_as("newcomer", "list").status == 0).then_some(()));
    server.run_as("reader", "list").expect(2).says("does not know the token");
}

#[test]
fn unfit_tokens_are_refused_and_never_shown() {
    let project = Project::for_a_server(&ModelServer::start(diligent), "");
    for (folder, file, text, reason) in [
        ("empty", "readme", "", "there is no token here"),
        ("short", "admin", "\nhunter2", "short/admin:2: a token is 16 or more"),
        ("twice", "reader", "hunter2-hunter2-hunter2", "already has the role reader"),
    ] {
        project.0.write("twice/admin", text);
        project.0.write(&format!("{folder}/{file}"), text);

        let refused =
            project.run(&format!("serve --listen 127.0.0.1:0 --tokens {folder}")).expect(2).says(reason);

        assert!(!refused.err.contains("hunter2"));
    }
}

#[test]
fn a_submitter_gets_a_local_workers_network_only_if_its_operator_shares_it() {
    let server = Guarded::start();
    server
        .project
        .0
        .write("tasks/one/task.toml", "[environment]\nnetwork = true\n[tests]\ncommand = 'sh check.sh'");

    let mut worker = server.start_as("worker", "worker");
    server.run_as("submitter", "run sweep.toml").expect(3).says("--share-host-network");
    worker.terminate();
    assert_eq!(worker.wait(), 0);

    let _worker = server.start_as("worker", "worker --share-host-network");
    server.run_as("submitter", "retry test").expect(0);
}

#[tokio::test]
async fn a_plan_cannot_name_its_own_provider_or_price_or_lift_a_sandboxs_bounds() {
    let server = Guarded::start();
    server.run_as("submitter", "run sweep.toml --detach").expect(0);
    let client = server.client(Some(token("submitter")));
    let plan = client.plan("test").await.unwrap();
    let submit = async |change: &dyn Fn(&mut Plan)| {
        let mut plan = plan.clone();
        change(&mut plan);
        client.submit(String::new(), String::new(), plan, Controls::default(), false).await
    };

    let usual = Environment::default;
    for environment in [
        Environment { workdir: "/".into(), ..usual() },
        Environment { workdir: "/repo/../etc".into(), ..usual() },
        Environment { workdir: "/proc/1/root".into(), ..usual() },
        Environment { memory: 0, ..usual() },
        Environment { memory: u64::MAX, ..usual() },
        Environment { processes: 0, ..usual() },
        Environment { cpus: Some(f64::NAN), ..usual() },
    ] {
        let refused = submit(&|plan| plan.tasks[0].environment = environment.clone()).await;
        assert_eq!(refused.unwrap_err().code(), Code::InvalidArgument, "{environment:?}");
    }

    let elsewhere =
        submit(&|plan| plan.arms[0].models.get_mut("agent").unwrap().provider = "mine".into()).await;
    assert_eq!(elsewhere.unwrap_err().code(), Code::InvalidArgument);
    let free = submit(&|plan| plan.arms[0].models.get_mut("agent").unwrap().price = None).await.unwrap();
    assert_eq!(client.plan(&free.sweep.id.to_string()).await.unwrap().arms, plan.arms);

    let sweep = server.project.0.read("sweep.toml");
    for table in
        ["[providers.lab]\nbase_url = 'http://127.0.0.1:1'", "[providers.own]\napi_key_file = 'tls.key'"]
    {
        server.project.0.write("sweep.toml", format!("{sweep}\n{table}"));
        server.run_as("submitter", "run sweep.toml --detach").expect(2).says("providers");
    }
}
