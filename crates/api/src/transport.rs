//! How calls reach a coordinator: its address, TLS, and the caller's token.

use std::time::Duration;

use loopyard_core::{Invalid, text};
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

/// How long a connection may take to open. Behind a Service, the next try may find a coordinator that lives.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// After so long a silence a ping is sent, and gets as long again. So the connection to a coordinator whose
/// machine has vanished is given up about when a standby takes over.
const KEEPALIVE: Duration = Duration::from_secs(5);

/// A coordinator that is taking over accepts a connection at once, and answers when it has recovered.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a call may take to begin its answer. It covers the upload of the largest blob.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// Who a client is, and whom it trusts.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Its bearer token.
    pub token: Option<String>,
    /// The authorities that may have signed the coordinator's certificate, in PEM, in place of the system's.
    pub authorities: Option<Vec<u8>>,
}

/// A channel whose calls carry a token.
pub type Transport = InterceptedService<Channel, Bearer>;

/// Adds a token to each call.
#[derive(Debug, Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    pub(crate) fn of(credentials: &Credentials) -> Result<Self, Invalid> {
        let Some(token) = &credentials.token else { return Ok(Self(None)) };
        let mut value: AsciiMetadataValue = format!("Bearer {}", token.trim())
            .parse()
            .map_err(|_| Invalid("the token must be one line of printable characters".into()))?;
        value.set_sensitive(true);
        Ok(Self(Some(value)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

pub(crate) fn endpoint(address: &str, credentials: &Credentials) -> Result<Endpoint, Invalid> {
    let url = match address.split_once("://") {
        None if !address.starts_with("unix:") => format!("http://{address}"),
        None | Some(("http" | "https" | "unix", _)) => address.to_owned(),
        Some((scheme, _)) => {
            return Err(Invalid(format!("a coordinator is reached by http or https, not {scheme}")));
        }
    };
    let endpoint = Endpoint::from_shared(url)
        .map_err(|_| Invalid(format!("`{address}` is not an address like http://127.0.0.1:7700")))?
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(CALL_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE);
    if !address.starts_with("https://") {
        return Ok(endpoint);
    }

    let tls = ClientTlsConfig::new().timeout(HANDSHAKE_TIMEOUT);
    let tls = match &credentials.authorities {
        Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
        None => tls.with_native_roots(),
    };
    endpoint.tls_config(tls).map_err(|error| Invalid(format!("cannot set up TLS: {}", text::causes(&error))))
}
