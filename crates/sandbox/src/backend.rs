//! What a kind of sandbox must provide.

use std::{path::PathBuf, pin::Pin};

use async_trait::async_trait;
use loopyard_core::{Environment, SandboxKind};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{SandboxError, scratch::Scratch};

/// What a sandbox is for.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// Running `setup`: it has the network, the host's package-mirror settings and a writable `/env`.
    Setup,
    /// Running an agent or tests, with this folder of the host, if any, read-only at `/env`.
    Work(Option<PathBuf>),
}

/// A sandbox as a backend must make it.
pub(crate) struct Spec {
    /// Unique on this machine.
    pub(crate) name: String,
    pub(crate) environment: Environment,
    pub(crate) network: bool,
    pub(crate) writable_env: bool,
    /// Paths of the host, each with the place where it appears read-only.
    pub(crate) mounts: Vec<(PathBuf, PathBuf)>,
}

/// A supervisor that has been started.
pub(crate) struct Started {
    pub(crate) output: Pin<Box<dyn AsyncRead + Send>>,
    pub(crate) input: Pin<Box<dyn AsyncWrite + Send>>,
    pub(crate) enclosure: Box<dyn Enclosure>,
}

/// One way to isolate the supervisor.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn kind(&self) -> SandboxKind;

    /// The limits that it cannot enforce on this machine, in words.
    fn caveats(&self) -> Vec<String>;

    /// Text that changes when the programs that an environment shows do, so that `setup` is run again.
    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError>;

    /// Starts the supervisor as process 1 of a new sandbox. On an error, nothing is left behind.
    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError>;

    /// Removes this installation's sandboxes whose worker is gone, and counts them.
    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError>;
}

/// What a backend made for one sandbox.
#[async_trait]
pub(crate) trait Enclosure: Send {
    /// Finds out why the supervisor's stream ended.
    async fn autopsy(&mut self) -> Death;

    /// Removes it all. The supervisor's input has been closed.
    async fn remove(self: Box<Self>) -> Result<(), SandboxError>;
}

/// How a supervisor ended.
#[derive(Debug, Default)]
pub(crate) struct Death {
    /// Its exit status, or 128 plus the signal that killed it, if that is known.
    pub(crate) status: Option<i64>,
    /// Whether the kernel has killed something in the sandbox for want of memory.
    pub(crate) out_of_memory: bool,
    /// What it, or the backend, said last.
    pub(crate) last_words: String,
}

impl Death {
    const KILLED: i64 = 128 + 9;
    const ABORTED: i64 = 128 + 6;

    /// What the sandbox's own commands did to bring this about, if they did. They cannot signal process
    /// 1, so they can only starve it. Any other end came from outside, as an eviction does.
    pub(crate) fn own_doing(&self) -> Option<&'static str> {
        match self.status? {
            Self::KILLED if self.out_of_memory => Some("it ran out of memory"),
            Self::ABORTED | 1 if !self.last_words.is_empty() => {
                Some("its supervisor was starved of resources")
            }
            _ => None,
        }
    }
}
