//! The real services that tests run against.

use std::{
    env,
    net::TcpListener,
    ops::Range,
    process::{self, Command},
    sync::atomic::{AtomicU32, Ordering},
};

use crate::{Folder, Process, eventually, output_of};

/// The image that `scripts/docker-engine` builds: Python, pytest and a shell.
pub const DOCKER_IMAGE: &str = "localhost/loopyard-test:1";

/// The engine that `scripts/test` provides. A test that needs it is marked `#[ignore]`, which that script overrides.
pub fn docker_host() -> String {
    provided("LOOPYARD_TEST_DOCKER", "Docker engine")
}

pub(crate) fn provided(variable: &str, what: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("there is no {what}: run the tests through scripts/test"))
}

/// Writes `ca.crt` into a folder, with `tls.crt` and `tls.key` for 127.0.0.1 that it has signed.
pub fn certify(folder: &Folder) {
    let leaf = "-subj /CN=server -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for own in ["-subj /CN=authority -keyout ca.key -out ca.crt", leaf] {
        let line = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {own}");
        output_of(Command::new("openssl").args(line.split_whitespace()).current_dir(folder.path()));
    }
}

/// A port on which nothing listens. They are given out in turn, since a server may be slow to bind its own.
pub fn free_port() -> u16 {
    /// Below those that Kubernetes gives to services, and the kernel to any socket.
    const PORTS: Range<u32> = 12_000..30_000;
    static TURN: AtomicU32 = AtomicU32::new(0);

    // Test programs that run side by side start far apart.
    let offset = || process::id() * 997 + TURN.fetch_add(1, Ordering::Relaxed);
    PORTS
        .map(|_| (PORTS.start + offset() % (PORTS.end - PORTS.start)) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("every port is in use")
}

/// A `redis-server` of one test's own, which syncs every write.
pub struct RedisServer {
    process: Process,
    folder: Folder,
    port: u16,
    arguments: Vec<String>,
}

impl RedisServer {
    /// Starts one, with these further arguments.
    pub fn start(arguments: &[&str]) -> Self {
        let (folder, port) = (Folder::with(&[]), free_port());
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        Self { process: launch(&folder, port, &arguments), folder, port, arguments }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its address.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Where it keeps its data.
    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Freezes it, so that what is sent to it waits.
    pub fn freeze(&self) {
        self.process.freeze();
    }

    /// Lets it go on.
    pub fn thaw(&self) {
        self.process.thaw();
    }

    /// Starts it again, on the same port and data.
    pub fn revive(&mut self) {
        self.process = launch(&self.folder, self.port, &self.arguments);
    }
}

fn launch(folder: &Folder, port: u16, arguments: &[String]) -> Process {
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
