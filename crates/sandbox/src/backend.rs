//! What a kind of sandbox must provide.

use std::{
    collections::BTreeMap,
    io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
};

use async_trait::async_trait;
use loopyard_core::{Container, Environment, SandboxKind};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::{
    SandboxError, Template, Workdir, overlay::Overlay, scratch::Scratch,
    supervisor::messages::MEMORY_HEADROOM_BYTES,
};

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

/// A test that times out is scored, and an agent's slow command is not.
const TESTS_CPU_WEIGHT: u64 = 10;

/// Room above the task's limit for the supervisor's own processes, and the most that Linux allows.
const SPARE_PROCESSES: u64 = 64;
const MAX_PROCESSES: u64 = 4 << 20;

/// What a sandbox is for.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// Running `setup`: it has the network, the host's package-mirror settings and a writable `/env`.
    Setup,
    /// Running an agent, with this folder of the host, if any, read-only at `/env`.
    Work(Option<PathBuf>),
    /// Running tests: like `Work`, and first in line for the cores.
    Tests(Option<PathBuf>),
    /// Installing an outside agent: like `Setup`, with a writable `/agent`.
    Install,
    /// Running an outside agent: like `Work`, with a second folder read-only at `/agent`.
    Program(Option<PathBuf>, PathBuf),
    /// Finding out the user and the folder that an image starts with.
    Describe,
}

/// A sandbox as a backend must make it.
#[derive(Clone)]
pub(crate) struct Spec {
    /// Unique on this machine.
    pub(crate) name: String,
    pub(crate) environment: Environment,
    pub(crate) network: bool,
    /// If it must be kept from private addresses: those that it may still reach.
    pub(crate) private_hosts: Option<Vec<Ipv4Addr>>,
    pub(crate) runs_tests: bool,
    /// Only a backend that [has overlays](Backend::has_overlays) is given anything but an empty one.
    pub(crate) workdir: Workdir,
    /// A folder that is to be filled, beside the workspace.
    pub(crate) filled: Option<&'static str>,
    /// Folders of the host that never change and that many sandboxes share, each with the place where it appears read-only.
    pub(crate) shared: Vec<(PathBuf, PathBuf)>,
    /// The host's settings and certificates, each with its place.
    pub(crate) settings: Vec<(PathBuf, PathBuf)>,
    /// Paths among the host's programs that a local sandbox must not show.
    pub(crate) hidden: Vec<PathBuf>,
    /// Cancelled once nobody is waiting for it.
    pub(crate) abandoned: CancellationToken,
    /// Its name among the containers of its task.
    pub(crate) service: String,
    /// The containers that run beside it.
    pub(crate) services: Vec<Spec>,
}

impl Spec {
    /// Itself, and then its services.
    pub(crate) fn with_services(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.services)
    }

    /// How its container is set up.
    pub(crate) fn container(&self) -> Container {
        self.environment.container.as_deref().cloned().unwrap_or_default()
    }

    /// The names by which its task's other containers reach it.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> + use<> {
        let Container { hostname, aliases, .. } = self.container();
        [self.service.clone()].into_iter().chain(hostname).chain(aliases).map(|name| name.to_lowercase())
    }

    /// All that it shows of the host, each with its place.
    pub(crate) fn mounts(&self) -> impl Iterator<Item = &(PathBuf, PathBuf)> {
        self.shared.iter().chain(&self.settings)
    }

    /// The arguments with which the supervisor enforces the task's limits.
    pub(crate) fn limit_arguments(&self) -> [String; 4] {
        let Environment { memory, processes, .. } = &self.environment;
        ["--memory".into(), memory.to_string(), "--processes".into(), processes.to_string()]
    }

    /// The kernel's limit on memory, in bytes, for what is too quick for the supervisor.
    pub(crate) fn kernel_memory(&self) -> u64 {
        self.environment.memory.saturating_add(MEMORY_HEADROOM_BYTES)
    }

    /// The same, for processes and threads.
    pub(crate) fn kernel_processes(&self) -> u64 {
        (2 * u64::from(self.environment.processes) + SPARE_PROCESSES).min(MAX_PROCESSES)
    }

    /// Its weight when cores are short, where the usual weight is 1.
    pub(crate) fn cpu_weight(&self) -> u64 {
        if self.runs_tests { TESTS_CPU_WEIGHT } else { 1 }
    }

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
    pub(crate) link: Link,
    pub(crate) enclosure: Box<dyn SandboxHandle>,
    pub(crate) bridge: BridgeRoute,
    /// Where its task's other containers reach it.
    pub(crate) address: Ipv4Addr,
    /// Those of its services, in order. Its own enclosure removes them.
    pub(crate) services: Vec<Started>,
}

impl Started {
    /// One that has no service, or that shares its address with them.
    pub(crate) fn new(link: Link, enclosure: Box<dyn SandboxHandle>, bridge: BridgeRoute) -> Self {
        Self { link, enclosure, bridge, address: Ipv4Addr::LOCALHOST, services: Vec::new() }
    }
}

/// The way to start a bridge in a sandbox.
#[derive(Clone)]
pub(crate) enum BridgeRoute {
    /// A process of its own.
    Process(Arc<dyn Dialer>),
    /// A thread of the supervisor, which connects to a socket in this folder of the host. That is the sandbox's `/tmp`.
    Socket(PathBuf),
}

/// The enclosure of a service, which goes with that of the agent's container.
pub(crate) struct PartOfAnother;

#[async_trait]
impl SandboxHandle for PartOfAnother {
    async fn autopsy(&mut self) -> SupervisorExit {
        SupervisorExit::default()
    }

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        Ok(())
    }
}

/// The way to a supervisor.
pub(crate) enum Link {
    /// Its own standard streams, which it does not outlive.
    Stream(Stream),
    /// Connections that can be made again.
    Dialer(Box<dyn Dialer>),
}

/// What a supervisor says, and what it is told.
pub(crate) struct Stream {
    pub(crate) output: Pin<Box<dyn AsyncRead + Send>>,
    pub(crate) input: Pin<Box<dyn AsyncWrite + Send>>,
}

/// What a machine has for its sandboxes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    pub(crate) cores: f64,
    /// What is free now, in bytes.
    pub(crate) memory: u64,
    pub(crate) disk: u64,
}

/// One way to isolate the supervisor.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn kind(&self) -> SandboxKind;

    /// The limits that it cannot enforce on this machine, in words.
    fn caveats(&self) -> Vec<String>;

    /// What the sandboxes that cannot start yet are waiting for, in words.
    fn wait_reasons(&self) -> Vec<String> {
        Vec::new()
    }

    /// Text that changes when the programs that an environment shows do, so that `setup` is run again.
    async fn fingerprint(&self, environment: &Environment) -> Result<String, SandboxError>;

    /// What its one machine has to spare. It has none if something else places its sandboxes.
    fn capacity(&self, _: &Scratch) -> Option<Capacity> {
        None
    }

    /// The variables that lead to the proxy which its own settings name.
    fn proxy(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Whether its sandboxes can start from a template. It may use up this new one to find out.
    async fn has_overlays(&self, _spare: Template) -> bool {
        false
    }

    /// Removes its copy of one of the [shared](Spec::shared) folders, or with none of them all.
    async fn forget(&self, _folder: Option<&Path>) -> Result<(), SandboxError> {
        Ok(())
    }

    /// Starts the supervisor as process 1 of a new sandbox. On an error, nothing is left behind.
    async fn start(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError>;

    /// Removes this installation's sandboxes whose worker is gone, and counts them.
    async fn reap(&self, scratch: &Scratch) -> Result<usize, SandboxError>;
}

/// What a backend made for one sandbox.
#[async_trait]
pub(crate) trait SandboxHandle: Send {
    /// The machine that it is on, if that is not the worker's.
    fn node(&self) -> Option<&str> {
        None
    }

    /// Its workspace's layers, if that is an overlay on this machine.
    fn overlay(&self) -> Option<Overlay> {
        None
    }

    /// Finds out why the supervisor's stream ended.
    async fn autopsy(&mut self) -> SupervisorExit;

    /// Saves all its files as an image and gives that image's name, if it can.
    async fn save(&mut self) -> Result<Option<String>, SandboxError> {
        Ok(None)
    }

    /// Removes it all. The supervisor's input has been closed.
    async fn remove(self: Box<Self>) -> Result<(), SandboxError>;
}

/// The start of what a supervisor has written to its standard error.
#[derive(Default)]
pub(crate) struct StderrBuffer(Mutex<Vec<u8>>);

impl StderrBuffer {
    pub(crate) fn push(&self, bytes: &[u8]) {
        let mut said = self.0.lock();
        said.extend_from_slice(bytes);
        said.truncate(LAST_WORDS_BYTES);
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into_owned()
    }
}

/// How a supervisor ended.
#[derive(Debug, Default)]
pub(crate) struct SupervisorExit {
    /// Its exit status, or 128 plus the signal that killed it, if that is known.
    pub(crate) status: Option<i64>,
    /// Whether the kernel has killed something in the sandbox for want of memory.
    pub(crate) out_of_memory: bool,
    /// What it, or the backend, said last.
    pub(crate) last_words: String,
}

impl SupervisorExit {
    const ABORTED: i64 = 128 + 6;

    /// What the sandbox's own commands did to bring this about, if they did. They cannot signal process 1, and it
    /// kills them before they fill their memory. Any other end came from outside, as an eviction does.
    pub(crate) fn own_doing(&self) -> Option<&'static str> {
        match self.status? {
            Self::ABORTED | 1 if !self.last_words.is_empty() => {
                Some("its supervisor was starved of resources")
            }
            _ => None,
        }
    }
}

/// Makes connections to one supervisor, or to the bridges that it starts beside that.
#[async_trait]
pub(crate) trait Dialer: Send + Sync {
    async fn dial(&self) -> io::Result<Stream>;

    /// Whether the sandbox is known to have ended.
    async fn has_ended(&self) -> bool {
        false
    }
}
