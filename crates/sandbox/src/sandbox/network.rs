//! A sandbox's way to the worker's proxy, and the worker's way to the sandbox's servers.

use std::{
    collections::BTreeMap, fs::File, io, net::Ipv4Addr, os::fd::AsRawFd, path::Path, sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use loopyard_core::{Network, Placeholder};
use tokio::{net::UnixListener, time::timeout};

use super::Sandbox;
use crate::{
    Connector, SandboxError,
    backend::{BridgeRoute, Stream},
    mirrors::OWN_HOSTS,
    network::{
        bridge::{Bridge, Handler},
        gate::Gate,
        proxy::{self, JUDGE_PATH},
    },
    scratch::random_name,
    supervisor::messages::Request,
};

const PHASE: &str = "opening its proxy";

/// The supervisor has connected by the time that it answers.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(10);

/// All that one container has of the network that goes through its worker.
pub(crate) struct NetworkAccess {
    pub(crate) gate: Arc<Gate>,
    pub(crate) route: BridgeRoute,
    /// Whether its programs are told of the proxy.
    pub(crate) is_proxied: bool,
    /// The address of each of its sandbox's containers, by each of its names.
    pub(crate) names: Arc<BTreeMap<String, Ipv4Addr>>,
    pub(crate) bridge: Option<Bridge>,
    /// The token of the grant that its commands now have.
    pub(crate) token: Option<String>,
}

impl NetworkAccess {
    /// The variables that lead its commands to the proxy.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        let Some(Bridge { port, .. }) = self.bridge.as_ref().filter(|_| self.is_proxied) else {
            return Vec::new();
        };
        let credentials = self.token.as_ref().map(|token| format!("loopyard:{token}@")).unwrap_or_default();
        let address = format!("http://{credentials}127.0.0.1:{port}");
        let own_hosts = self.names.keys().fold(OWN_HOSTS.to_owned(), |hosts, name| format!("{hosts},{name}"));

        let usual = [("HTTP_PROXY", &address), ("HTTPS_PROXY", &address), ("NO_PROXY", &own_hosts)];
        let mut variables: Vec<_> = usual
            .iter()
            .flat_map(|(name, value)| {
                [(*name).to_owned(), name.to_lowercase()].map(|name| (name, (*value).clone()))
            })
            .collect();
        // Node reads those only if it is told to.
        variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
        variables
    }

    /// A value with the judge's address and key filled in.
    pub(super) fn fill(&self, value: &str) -> String {
        Placeholder::fill(value, |placeholder| match placeholder {
            Placeholder::JudgeKey => self.token.clone(),
            Placeholder::JudgeAddress => {
                Some(format!("http://127.0.0.1:{}{JUDGE_PATH}", self.bridge.as_ref()?.port))
            }
            Placeholder::Secret(_) => None,
        })
    }
}

impl Sandbox {
    /// Sets what every program in it and in its services may reach through the worker, and ends any grant.
    pub fn set_network(&mut self, network: Network) {
        self.network.gate.set_general(network);
        self.network.token = None;
    }

    /// Gives its later commands a network of their own, and with `may_call_judge`, the judge. What is already running gets neither.
    pub async fn grant(&mut self, network: Network, may_call_judge: bool) -> Result<(), SandboxError> {
        if may_call_judge {
            self.open_bridge().await?;
        }
        self.network.token = Some(self.network.gate.grant(network));
        Ok(())
    }

    /// Ends that.
    pub fn end_grant(&mut self) {
        self.network.gate.end_grant();
        self.network.token = None;
    }

    /// A way for the worker to reach servers as this sandbox names them.
    pub async fn connector(&mut self) -> Result<Connector, SandboxError> {
        let inward = self.open_bridge().await?.inward.clone();
        Ok(Connector { inward, gate: Arc::clone(&self.network.gate), names: Arc::clone(&self.network.names) })
    }

    pub(crate) async fn open_bridge(&mut self) -> Result<&Bridge, SandboxError> {
        if let Some(bridge) = self.network.bridge.take() {
            return Ok(self.network.bridge.insert(bridge));
        }

        let gate = Arc::clone(&self.network.gate);
        let handler: Handler = Arc::new(move |client| {
            let gate = Arc::clone(&gate);
            // A client that hangs up or speaks nonsense has nobody to be told to.
            async move { proxy::serve(&gate, client).await.unwrap_or_default() }.boxed()
        });
        let bridge = match self.network.route.clone() {
            BridgeRoute::Process(dialer) => Bridge::dial(dialer, handler).await,
            BridgeRoute::Socket(folder) => Bridge::over(self.connect_through(&folder).await?, handler).await,
        };
        Ok(self.network.bridge.insert(bridge.map_err(|error| SandboxError::lost(PHASE, error))?))
    }

    /// Has the supervisor connect to a socket in the host's folder that it has as `/tmp`.
    async fn connect_through(&mut self, folder: &Path) -> Result<Stream, SandboxError> {
        let failed = |error: io::Error| SandboxError::lost(PHASE, error);
        let name = format!(".loopyard-{}", random_name());
        // A socket's path must be short, and the folder's may not be.
        let open = File::open(folder).map_err(failed)?;
        let listener =
            UnixListener::bind(format!("/proc/self/fd/{}/{name}", open.as_raw_fd())).map_err(failed)?;

        let connected = self.request(PHASE, Request::Bridge(format!("/tmp/{name}").into())).await?;
        connected.map_err(|refused| SandboxError::lost(PHASE, refused))?;
        let (socket, _) = timeout(ACCEPT_TIMEOUT, listener.accept())
            .await
            .map_err(io::Error::from)
            .flatten()
            .map_err(failed)?;
        std::fs::remove_file(folder.join(name)).map_err(failed)?;

        let (output, input) = socket.into_split();
        Ok(Stream { output: Box::pin(output), input: Box::pin(input) })
    }
}
