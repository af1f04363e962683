//! The real services that tests run against.

use std::{env, net::TcpListener, process::Command};

use crate::{Folder, Process, eventually};

/// The image that `scripts/docker-engine` builds: Python, pytest and a shell.
pub const DOCKER_IMAGE: &str = "localhost/loopyard-test:1";

/// The engine that `scripts/test` provides. Without one a test is skipped, except in CI.
pub fn docker_host() -> Option<String> {
    let host = env::var("LOOPYARD_TEST_DOCKER").ok();
    if host.is_none() {
        assert!(
            env::var_os("CI").is_none(),
            "CI must have a Docker engine: run the tests through scripts/test"
        );
        eprintln!("SKIPPED: there is no Docker engine. scripts/test provides one.");
    }
    host
}

/// A loopback port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A `redis-server` of one test's own, which syncs every write.
pub struct RedisServer {
    process: Process,
    folder: Folder,
    port: u16,
}

impl RedisServer {
    /// Starts one, with these further arguments.
    pub fn start(arguments: &[&str]) -> Self {
        let (folder, port) = (Folder::with(&[]), free_port());
        Self { process: launch(&folder, port, arguments), folder, port }
    }

    /// Its address.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts it again, on the same port and data.
    pub fn revive(&mut self) {
        self.process = launch(&self.folder, self.port, &[]);
    }
}

fn launch(folder: &Folder, port: u16, arguments: &[&str]) -> Process {
    let mut command = Command::new("redis-server");
    command
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .arg("--dir")
        .arg(folder.path());
    command.args(["--appendonly", "yes", "--appendfsync", "always"]).args(arguments);

    let mut process = Process::start(&mut command);
    eventually("Redis is ready", || {
        assert!(!process.has_ended(), "redis-server ended:\n{}", process.stdout());
        process.stdout().contains("Ready to accept connections").then_some(())
    });
    process
}
