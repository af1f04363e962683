//! Connects to a host for a sandbox, and never to an address that a sandbox with its own network could not reach.

use std::{collections::BTreeSet, io, net::IpAddr, sync::LazyLock, time::Duration};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use loopyard_core::Network;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    time::timeout,
};

use crate::addresses::{LOOPBACK_RANGES, METADATA_RANGES, PRIVATE_RANGES};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// More than a proxy's answer to `CONNECT` needs, in bytes.
const MAX_ANSWER_BYTES: usize = 16 << 10;

/// The proxy that the worker's own variables name.
static OWN_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub(crate) struct Outside {
    /// The hosts of the worker's own package mirrors, which may be private.
    mirrors: BTreeSet<String>,
    shares_host_network: bool,
}

/// Where a connection is to go.
pub(crate) struct Target<'a> {
    pub(crate) host: &'a str,
    pub(crate) port: u16,
    /// Whether somebody has allowed this very host, and not merely all public ones.
    pub(crate) is_listed: bool,
}

/// A connection for one request of plain HTTP.
pub(crate) struct HttpRoute {
    pub(crate) stream: TcpStream,
    /// Set if it leads to a proxy, which needs the whole address. It holds any header that the proxy needs.
    pub(crate) proxy_headers: Option<String>,
}

impl Outside {
    pub(crate) fn new(mirrors: BTreeSet<String>, shares_host_network: bool) -> Self {
        Self { mirrors, shares_host_network }
    }

    pub(crate) fn is_mirror(&self, host: &str) -> bool {
        self.mirrors.contains(host)
    }

    /// A connection that carries any bytes. It fails with `PermissionDenied` for an address that is out of bounds.
    pub(crate) async fn tunnel(&self, target: &Target<'_>) -> io::Result<TcpStream> {
        let connect = async {
            let Some(proxy) = self.proxy_for("https", target)? else { return self.directly(target).await };
            let (mut stream, authority) = (connect_to(&proxy).await?, target.authority());
            let request =
                format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{}\r\n", headers_for(&proxy));
            stream.write_all(request.as_bytes()).await?;
            read_acceptance(&mut stream).await.map(|()| stream)
        };
        timeout(CONNECT_TIMEOUT, connect).await?
    }

    /// The same for plain HTTP, which most proxies do not tunnel.
    pub(crate) async fn http(&self, target: &Target<'_>) -> io::Result<HttpRoute> {
        let connect = async {
            Ok(match self.proxy_for("http", target)? {
                Some(proxy) => {
                    HttpRoute { stream: connect_to(&proxy).await?, proxy_headers: Some(headers_for(&proxy)) }
                }
                None => HttpRoute { stream: self.directly(target).await?, proxy_headers: None },
            })
        };
        timeout(CONNECT_TIMEOUT, connect).await?
    }

    fn proxy_for(&self, scheme: &str, target: &Target<'_>) -> io::Result<Option<Intercept>> {
        if target.host.parse().is_ok_and(|address| !self.may_reach(address, target)) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if loopyard_core::text::is_loopback(target.host) {
            return Ok(None);
        }
        Ok(OWN_PROXY
            .intercept(&format!("{scheme}://{}", target.authority()).parse().map_err(io::Error::other)?))
    }

    /// It connects to the very addresses that it has checked, so a name cannot change its meaning in between.
    async fn directly(&self, target: &Target<'_>) -> io::Result<TcpStream> {
        let found = lookup_host((target.host, target.port)).await?;
        let allowed: Vec<_> = found.filter(|address| self.may_reach(address.ip(), target)).collect();
        if allowed.is_empty() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        TcpStream::connect(&allowed[..]).await
    }

    fn may_reach(&self, address: IpAddr, target: &Target<'_>) -> bool {
        let address = address.to_canonical().to_string();
        let is_in = |ranges: &[&str]| ranges.iter().any(|range| Network::covers(range, &address));
        if is_in(&METADATA_RANGES) {
            false
        } else if is_in(&LOOPBACK_RANGES) {
            self.shares_host_network && target.is_listed
        } else {
            self.shares_host_network || self.is_mirror(target.host) || !is_in(&PRIVATE_RANGES)
        }
    }
}

impl Target<'_> {
    pub(crate) fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

async fn connect_to(proxy: &Intercept) -> io::Result<TcpStream> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        return Err(io::Error::other("the worker's own proxy must be an http:// one"));
    }
    TcpStream::connect((Network::normal_host(uri.host().unwrap_or_default()), uri.port_u16().unwrap_or(80)))
        .await
}

fn headers_for(proxy: &Intercept) -> String {
    let credentials = proxy.basic_auth().and_then(|value| value.to_str().ok());
    credentials.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
}

/// Reads a byte at a time, since what follows the answer is the host's.
async fn read_acceptance(stream: &mut TcpStream) -> io::Result<()> {
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_ANSWER_BYTES {
        answer.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&answer).split_whitespace().nth(1) {
        Some("200") => Ok(()),
        status => {
            Err(io::Error::other(format!("the worker's own proxy answered {}", status.unwrap_or_default())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_is_never_reached_and_the_workers_own_network_only_if_that_is_shared() {
        let cases = [
            ("192.0.2.1", false, false, true),
            ("169.254.169.254", true, true, false),
            ("::ffff:169.254.169.254", true, true, false),
            ("fd00:ec2::254", true, true, false),
            ("10.0.0.1", false, true, false),
            ("fd12::1", false, true, false),
            ("10.0.0.1", true, false, true),
            ("127.0.0.1", true, false, false),
            ("0.0.0.0", true, false, false),
            ("::1", false, true, false),
            ("127.0.0.1", true, true, true),
        ];

        for (address, shares_host_network, is_listed, expected) in cases {
            let target = Target { host: "any.example", port: 80, is_listed };
            let outside = Outside::new(BTreeSet::new(), shares_host_network);
            assert_eq!(outside.may_reach(address.parse().unwrap(), &target), expected, "{address}");
        }
    }
}
