//! Connects the worker to a server as a sandbox names it: one of its own, a service's, or one outside.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use loopyard_core::Network;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    bridge::Inward,
    gate::{Decision, Gate},
    outside::Target,
};

/// A connection.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// Makes connections for as long as its sandbox is open. It is cheap to clone.
#[derive(Clone)]
pub struct Connector {
    pub(crate) inward: Inward,
    pub(crate) gate: Arc<Gate>,
    /// The address of each of the sandbox's containers, by each of its names.
    pub(crate) names: Arc<BTreeMap<String, Ipv4Addr>>,
}

impl Connector {
    /// Connects. A host outside must be one that the sandbox may reach, unless the sweep's author `has_named` it.
    ///
    /// To that author `localhost` is the worker's machine. In the sandbox an agent could listen there, and be sent secrets.
    pub async fn connect(&self, host: &str, port: u16, has_named: bool) -> io::Result<Box<dyn Connection>> {
        let host = Network::normal_host(host);
        let own = match host.parse::<IpAddr>() {
            Ok(address) => (address.is_loopback() && !has_named).then_some(address),
            Err(_) if host == "localhost" => (!has_named).then_some(Ipv4Addr::LOCALHOST.into()),
            Err(_) => self.names.get(&host).copied().map(IpAddr::from),
        };
        if let Some(address) = own {
            return Ok(Box::new(self.inward.connect(SocketAddr::new(address, port)).await?));
        }

        let decision = if has_named { Decision::Listed } else { self.gate.decide(&host, None) };
        let is_allowed = matches!(decision, Decision::Allowed | Decision::Listed);
        self.gate.note(&host, is_allowed);
        if !is_allowed {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("the agent may not reach {host}"),
            ));
        }
        let target = Target { host: &host, port, is_listed: decision == Decision::Listed };
        Ok(Box::new(self.gate.outside.tunnel(&target).await?))
    }
}
