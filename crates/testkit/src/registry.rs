//! A real image registry with a password, behind a proxy that can falter.

use std::{
    env,
    fs::File,
    net::{SocketAddr, TcpStream},
    os::fd::AsFd,
    process::Command,
    thread,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;

use crate::{Folder, Process, Proxy, eventually, free_port, services::provided};

/// The bcrypt hash of the password in [`Registry::LOGIN`].
const USERS: &str = "tester:$2b$04$/8KLuPNiJmmuq0V4W5Qs/ORLqN329b0r6yyBcJkpv391MCPqyCP8C\n";

/// A registry of one test's own, on loopback, which engines trust without TLS.
pub struct Registry {
    /// The way to it.
    pub proxy: Proxy,
    _process: Process,
    _folder: Folder,
}

impl Registry {
    /// Its one `USER:PASSWORD`.
    pub const LOGIN: &str = "tester:made-up-password";

    /// Starts one in this thread's network.
    pub fn start() -> Self {
        let program = provided("LOOPYARD_TEST_REGISTRY", "image registry");
        let (folder, address) =
            (Folder::with(&[("users", USERS)]), SocketAddr::from(([127, 0, 0, 1], free_port())));
        let settings = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": folder.join("images")}},
            "auth": {"htpasswd": {"realm": "test", "path": folder.join("users")}},
            "http": {"addr": address.to_string()},
        });
        let file = folder.write("settings.yaml", settings.to_string());

        let mut process = Process::start(Command::new(program).arg("serve").arg(file));
        eventually("the registry listens", || {
            assert!(!process.has_ended(), "the registry ended:\n{}", process.stderr());
            TcpStream::connect(address).ok()
        });
        Self { proxy: Proxy::start("127.0.0.1", address), _process: process, _folder: folder }
    }

    /// Starts one in the network of the tests' Docker engine.
    pub fn beside_docker() -> Self {
        let network = File::open(provided("LOOPYARD_TEST_DOCKER_NETWORK", "Docker engine")).unwrap();
        let start = move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            Self::start()
        };
        thread::spawn(start).join().unwrap()
    }

    /// What `docker login` would write.
    pub fn docker_config(&self) -> String {
        json!({"auths": {self.proxy.address.to_string(): {"auth": BASE64_STANDARD.encode(Self::LOGIN)}}})
            .to_string()
    }

    /// Has it falter for a few seconds, or for `LOOPYARD_TEST_OUTAGE_SECONDS`.
    pub fn falter(&self) {
        let seconds = env::var("LOOPYARD_TEST_OUTAGE_SECONDS").map_or(6, |seconds| seconds.parse().unwrap());
        self.proxy.falter_for(Duration::from_secs(seconds));
    }
}
