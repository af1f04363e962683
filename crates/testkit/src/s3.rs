//! A real S3 server: SeaweedFS.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{Method, Uri},
};
use serde_json::{Value, json};

use crate::{Folder, HttpServer, Process, eventually, free_port, services::provided};

/// The bucket that it has.
pub const BUCKET: &str = "results";

const KEY_ID: &str = "test-key-id";
const SECRET_KEY: &str = "test-secret-access-key";

/// A server of one test's own, which refuses a request that is not signed with its key.
pub struct S3Server {
    endpoint: String,
    /// It makes these in `/tmp`, whatever it is told.
    sockets: Vec<String>,
    _process: Process,
    _folder: Folder,
}

impl S3Server {
    /// Starts one at an IP address.
    pub fn start(ip: &str) -> Self {
        let credentials = json!([{"accessKey": KEY_ID, "secretKey": SECRET_KEY}]);
        Self::launch(ip, json!({"name": "test", "credentials": credentials}))
    }

    /// Starts one behind a front that makes it pass for Google's XML API, which is S3's with a bearer token.
    pub fn start_as_google() -> (Self, HttpServer) {
        let server = Self::launch("127.0.0.1", json!({"name": "anonymous"}));
        let endpoint = server.endpoint.clone();
        let forward = move |method: Method, uri: Uri, body: Bytes| async move {
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let answer = client.request(method, format!("{endpoint}{uri}")).body(body).send().await.unwrap();
            (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap())
        };
        let router = Router::new().fallback(forward).layer(DefaultBodyLimit::disable());
        (server, HttpServer::start("127.0.0.1", router))
    }

    fn launch(ip: &str, mut user: Value) -> Self {
        let program = provided("LOOPYARD_TEST_SEAWEEDFS", "SeaweedFS");
        user["actions"] = json!(["Admin", "Read", "Write", "List"]);
        let users = json!({"identities": [user]});
        let folder = Folder::with(&[("users.json", &users.to_string())]);

        let mut command = Command::new(program);
        command.current_dir(folder.path()).args([
            "-v=-1",
            "server",
            "-dir=.",
            &format!("-ip={ip}"),
            "-master.telemetry=false",
        ]);
        command.args(["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=100MiB"]);
        command.args(["-s3", "-s3.config=users.json", "-s3.port.iceberg=0"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        let mut sockets = Vec::new();
        let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|part| {
            let (port, grpc) = (free_port(), free_port());
            sockets.push(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"));
            command.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
            format!("{ip}:{port}")
        });

        let mut process = Process::start(&mut command);
        eventually("SeaweedFS has a bucket, and serves S3", || {
            assert!(!process.has_ended(), "SeaweedFS ended:\n{}", process.stderr());
            TcpStream::connect(&s3).ok()?;
            make_bucket(&filer)
        });
        Self { endpoint: format!("http://{s3}"), sockets, _process: process, _folder: folder }
    }

    /// The variables that lead a client to it. With a key among them, no client asks a cloud for one.
    pub fn variables(&self) -> [(&'static str, &str); 3] {
        [
            ("AWS_ENDPOINT", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ]
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| drop(std::fs::remove_file(socket)));
    }
}

/// To the filer, a bucket is a folder.
fn make_bucket(filer: &str) -> Option<()> {
    let mut stream = TcpStream::connect(filer).ok()?;
    write!(stream, "POST /buckets/{BUCKET}/ HTTP/1.0\r\nHost: {filer}\r\nContent-Length: 0\r\n\r\n").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    answer.lines().next()?.contains(" 201 ").then_some(())
}
