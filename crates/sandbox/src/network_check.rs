//! Checks each pod's network before anything runs in it, since many clusters accept a network policy and ignore it.

use std::{
    net::{IpAddr, SocketAddr},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, sleep, timeout},
};

use crate::{
    Sandbox, SandboxError,
    supervisor::messages::{API_SERVER, NAME_SERVER},
};

/// How long a connection gets to open. It covers one lost packet.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Some network plugins apply a policy only this long after a pod has started.
const LATEST_POLICY: Duration = Duration::from_secs(8);
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// How long a check waits for a coordinator that is away.
const LONGEST_OUTAGE: Duration = Duration::from_secs(3600);

pub(crate) struct NetworkCheck {
    /// The `HOST:PORT` of the worker's coordinator.
    coordinator: Option<String>,
    accepts_open: bool,
    is_open: AtomicBool,
}

impl NetworkCheck {
    pub(crate) fn new(coordinator: Option<String>, accepts_open: bool) -> Self {
        Self { coordinator, accepts_open, is_open: AtomicBool::new(false) }
    }

    /// Whether sealed sandboxes have been found to have a network, and were used all the same.
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    /// A sealed pod must reach nothing, and one with a network must not reach into the cluster.
    pub(crate) async fn check(&self, sandbox: &mut Sandbox, has_network: bool) -> Result<(), SandboxError> {
        if self.accepts_open && (has_network || self.is_open()) {
            return Ok(());
        }
        let deadline = Instant::now() + LATEST_POLICY;
        let reached = loop {
            let away = |_| SandboxError::lost("checking its network", "the coordinator cannot be reached");
            match timeout(LONGEST_OUTAGE, self.reached(sandbox, has_network)).await.map_err(away)?? {
                None => return Ok(()),
                Some(reached) if Instant::now() > deadline => break reached,
                Some(_) => sleep(RECHECK_INTERVAL).await,
            }
        };

        let kind = if has_network { "a sandbox that may reach only the outside" } else { "a sealed sandbox" };
        let finding =
            format!("{kind} on the node {} can reach {reached}", sandbox.node().unwrap_or_default());
        if !self.accepts_open {
            return Err(SandboxError::Unavailable(format!(
                "{finding}, so its network policy is not enforced. Use a network plugin that enforces policies, or have \
                 the results marked: set `acceptOpenNetwork` in the --pods file, or `sandboxes.acceptOpenNetwork` in the chart"
            )));
        }
        if !self.is_open.swap(true, Ordering::Relaxed) {
            tracing::warn!("{finding}. That is accepted, and results say so");
        }
        Ok(())
    }

    /// What the sandbox can reach and should not. The coordinator's silence proves something only if the worker itself is
    /// answered, just before and just after.
    async fn reached(
        &self,
        sandbox: &mut Sandbox,
        has_network: bool,
    ) -> Result<Option<String>, SandboxError> {
        loop {
            let Ok(coordinator) = self.coordinator_address().await else {
                sleep(PATIENCE).await;
                continue;
            };
            match sandbox.first_reached(&targets(coordinator, has_network), PATIENCE).await? {
                Some(reached) if reached.parse::<SocketAddr>().is_ok() => {
                    return Ok(Some("the coordinator".into()));
                }
                None if self.coordinator_address().await.is_err() => {}
                reached => return Ok(reached),
            }
        }
    }

    /// An address at which the coordinator answers, if there is one that means the same in a pod. It fails while that is away.
    async fn coordinator_address(&self) -> Result<Option<SocketAddr>, ()> {
        let Some(host) = &self.coordinator else { return Ok(None) };
        for address in lookup_host(host).await.map_err(drop)? {
            if let Ok(Ok(_)) = timeout(PATIENCE, TcpStream::connect(address)).await {
                return Ok((!address.ip().is_loopback()).then_some(address));
            }
        }
        Err(())
    }
}

fn targets(coordinator: Option<SocketAddr>, has_network: bool) -> Vec<String> {
    if !has_network {
        // The other policy allows the name server, so a sealed pod that was given that policy's rules reaches it.
        let coordinator = coordinator.map(|address| address.to_string());
        return coordinator.into_iter().chain([API_SERVER, NAME_SERVER].map(String::from)).collect();
    }
    // A managed cluster's API server may have a public address, and so be a part of the outside.
    let in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    match coordinator {
        Some(address) if in_cluster || matches!(address.ip(), IpAddr::V4(ip) if ip.is_private()) => {
            vec![address.to_string()]
        }
        _ => vec![API_SERVER.into()],
    }
}
