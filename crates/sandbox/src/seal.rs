//! Checks that a sealed pod is sealed, since many clusters accept a network policy and ignore it.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, sleep, timeout},
};

use crate::{Sandbox, SandboxError};

/// How long a node that was found sealed is trusted. Finding that out takes two timeouts.
const TRUST: Duration = Duration::from_secs(600);

/// How long a connection gets to open. It covers one lost packet.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Some network plugins apply a policy only this long after a pod has started.
const LATEST_POLICY: Duration = Duration::from_secs(4);

/// How long a check waits for a coordinator that is away.
const LONGEST_OUTAGE: Duration = Duration::from_secs(3600);

pub(crate) struct Seal {
    /// The `HOST:PORT` of the worker's coordinator.
    coordinator: Option<String>,
    accepts_open: bool,
    /// When each node was last found sealed.
    sealed: Mutex<HashMap<String, Instant>>,
    is_open: AtomicBool,
}

impl Seal {
    pub(crate) fn new(coordinator: Option<String>, accepts_open: bool) -> Self {
        Self { coordinator, accepts_open, sealed: Mutex::default(), is_open: AtomicBool::new(false) }
    }

    /// Whether sealed sandboxes have been found to have a network, and were used all the same.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    /// Tries the network from a new sandbox, before anything else runs in it.
    pub(crate) async fn check(&self, sandbox: &mut Sandbox) -> Result<(), SandboxError> {
        let node = sandbox.node().unwrap_or_default().to_owned();
        let sealed = || self.sealed.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_open() || sealed().get(&node).is_some_and(|at| at.elapsed() < TRUST) {
            return Ok(());
        }

        let Some(what) = self.reached(sandbox).await? else {
            sealed().insert(node, Instant::now());
            return Ok(());
        };
        // Where a policy comes late, no pod's word is taken for another's.
        sealed().remove(&node);
        sleep(LATEST_POLICY).await;
        if self.reached(sandbox).await?.is_none() {
            return Ok(());
        }

        if !self.accepts_open {
            return Err(SandboxError::Unavailable(format!(
                "a sealed sandbox on the node {node} can reach {what}, so no network policy is enforced on it. \
                 Use a network plugin that enforces policies, or have the results marked: set `acceptOpenNetwork` in \
                 the --pods file, or `sandboxes.acceptOpenNetwork` in the chart"
            )));
        }
        if !self.is_open.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "a sealed sandbox on {node} can reach {what}. That is accepted, and results say so"
            );
        }
        Ok(())
    }

    /// What the sandbox can reach, if anything. The coordinator alone could be silent for reasons of its own.
    async fn reached(&self, sandbox: &mut Sandbox) -> Result<Option<&'static str>, SandboxError> {
        let away = |_| SandboxError::lost("checking its network", "the coordinator cannot be reached");
        if timeout(LONGEST_OUTAGE, self.reaches_coordinator(sandbox)).await.map_err(away)?? {
            return Ok(Some("the coordinator"));
        }
        Ok(sandbox.can_dial(None, PATIENCE).await?.then_some("the Kubernetes API server"))
    }

    /// Silence proves something only if the worker itself is answered, just before and just after.
    async fn reaches_coordinator(&self, sandbox: &mut Sandbox) -> Result<bool, SandboxError> {
        let Some(coordinator) = &self.coordinator else { return Ok(false) };
        loop {
            match answering(coordinator).await {
                // From a pod, that address is the pod.
                Some(address) if address.ip().is_loopback() => return Ok(false),
                Some(address) if sandbox.can_dial(Some(address), PATIENCE).await? => return Ok(true),
                Some(_) if answering(coordinator).await.is_some() => return Ok(false),
                _ => sleep(PATIENCE).await,
            }
        }
    }
}

/// An address of this host at which a connection opens.
async fn answering(host: &str) -> Option<SocketAddr> {
    for address in lookup_host(host).await.ok()? {
        if let Ok(Ok(_)) = timeout(PATIENCE, TcpStream::connect(address)).await {
            return Some(address);
        }
    }
    None
}
