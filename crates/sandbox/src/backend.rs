//! What a kind of sandbox must provide.

use std::{
    path::PathBuf,
    pin::Pin,
    sync::{Mutex, PoisonError},
};

use async_trait::async_trait;
use loopyard_core::{Environment, SandboxKind};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::{SandboxError, scratch::Scratch};

/// The labels of a container or pod that name its home, and its worker.
pub(crate) const INSTALLATION_LABEL: &str = "loopyard.installation";
pub(crate) const OWNER_LABEL: &str = "loopyard.owner";

/// A container's root keeps these, without which package managers fail, and none of the other usual ones.
const CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];

/// A task that is from its image may run servers and `sudo`. So it has Docker's other usual ones, but for raw sockets.
const FURTHER_CAPABILITIES: [&str; 7] =
    ["AUDIT_WRITE", "FSETID", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETPCAP", "SYS_CHROOT"];

/// How much is kept of what a dying sandbox says.
pub(crate) const LAST_WORDS_BYTES: usize = 4096;

/// What a sandbox is for.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// Running `setup`: it has the network, the host's package-mirror settings and a writable `/env`.
    Setup,
    /// Running an agent or tests, with this folder of the host, if any, read-only at `/env`.
    Work(Option<PathBuf>),
    /// Installing an outside agent: like `Setup`, with a writable `/agent`.
    Install,
    /// Running an outside agent: like `Work`, with a second folder read-only at `/agent`.
    Program(Option<PathBuf>, PathBuf),
    /// Finding out the user and the folder that an image starts with.
    Describe,
}

/// A sandbox as a backend must make it.
pub(crate) struct Spec {
    /// Unique on this machine.
    pub(crate) name: String,
    pub(crate) environment: Environment,
    pub(crate) network: bool,
    /// A folder that is to be filled, beside the workspace.
    pub(crate) filled: Option<&'static str>,
    /// Paths of the host, each with the place where it appears read-only.
    pub(crate) mounts: Vec<(PathBuf, PathBuf)>,
    /// Paths among the host's programs that a local sandbox must not show.
    pub(crate) hidden: Vec<PathBuf>,
    /// Cancelled once nobody is waiting for it.
    pub(crate) abandoned: CancellationToken,
}

impl Spec {
    /// The capabilities that its root has.
    pub(crate) fn capabilities(&self) -> Vec<String> {
        let further = FURTHER_CAPABILITIES.into_iter().filter(|_| self.environment.from_image);
        CAPABILITIES.into_iter().chain(further).map(String::from).collect()
    }

    /// The folder that starts empty and writable, whatever the image has there: perhaps a repository with all its history.
    pub(crate) fn empty_workdir(&self) -> Option<&str> {
        (!self.environment.from_image).then_some(&self.environment.workdir)
    }
}

/// The image of a backend that needs one.
pub(crate) fn image_of(environment: &Environment) -> Result<&str, SandboxError> {
    environment.image.as_deref().ok_or_else(|| {
        SandboxError::Unavailable("the task names no image. Add `image` to its [environment].".into())
    })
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

    /// What the sandboxes that cannot start yet are waiting for, in words.
    fn holdups(&self) -> Vec<String> {
        Vec::new()
    }

    /// Text that changes when the programs that an environment shows do, so that `setup` is run again.
    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError>;

    /// The Docker engine behind it, which can build images and tell of them.
    fn engine(&self) -> Option<&bollard::Docker> {
        None
    }

    /// Starts the supervisor as process 1 of a new sandbox. On an error, nothing is left behind.
    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError>;

    /// Removes this installation's sandboxes whose worker is gone, and counts them.
    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError>;
}

/// What a backend made for one sandbox.
#[async_trait]
pub(crate) trait Enclosure: Send {
    /// The machine that it is on, if that is not the worker's.
    fn node(&self) -> Option<&str> {
        None
    }

    /// Finds out why the supervisor's stream ended.
    async fn autopsy(&mut self) -> Death;

    /// Removes it all. The supervisor's input has been closed.
    async fn remove(self: Box<Self>) -> Result<(), SandboxError>;
}

/// The start of what a supervisor has written to its standard error.
#[derive(Default)]
pub(crate) struct LastWords(Mutex<Vec<u8>>);

impl LastWords {
    pub(crate) fn push(&self, bytes: &[u8]) {
        let mut said = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        said.extend_from_slice(bytes);
        said.truncate(LAST_WORDS_BYTES);
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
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
