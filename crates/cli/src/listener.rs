//! The port that a coordinator and its dashboard are reached at, with its TLS and its tokens.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, Version, header::CONTENT_TYPE},
    response::IntoResponse,
};
use clap::Args;
use futures::StreamExt;
use loopyard_coordinator::{Rights, Tokens, grpc_server};
use loopyard_core::{InputError, text};
use loopyard_dashboard::{Access, Admit, Backend};
use tokio::{
    net::{TcpListener, TcpStream, lookup_host},
    sync::mpsc,
    time::sleep,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Status,
    service::Routes,
    transport::{Identity, Server, ServerTlsConfig},
};
use tower::ServiceExt;
use url::Url;

use crate::peers::{self, Peers};

/// How often a server pings a quiet client, to notice one that is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// How long a client may take over its TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How often the tokens are read again, so that one can be added or revoked with no restart.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// The wait after a connection could not be accepted, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How many new connections may wait for their users to be looked up.
const LOOKUPS_AT_ONCE: usize = 1024;

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub(crate) struct ListenerFlags {
    /// A folder of access tokens, with one file per role (reader, submitter, worker, admin) and one token per line
    #[arg(long, value_name = "DIR")]
    tokens: Option<PathBuf>,
    /// Serve TLS with this chain of certificates, in PEM
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The TLS certificate's private key, in PEM
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

pub(crate) struct Listener {
    listener: TcpListener,
    address: SocketAddr,
    server: Server,
    has_tls: bool,
    tokens: Option<Tokens>,
    peers: Peers,
}

impl ListenerFlags {
    pub(crate) async fn open(&self, listen: &str) -> Result<Listener, InputError> {
        let refuse =
            |reason: &dyn std::fmt::Display| InputError::new(format!("cannot listen on {listen}: {reason}"));
        let addresses = lookup_host(listen).await.map_err(|error| refuse(&error).help("Write HOST:PORT."))?;
        let addresses: Vec<SocketAddr> = addresses.collect();
        let is_public = !addresses.iter().all(|address| address.ip().is_loopback());

        let tokens = self.tokens.as_deref().map(Tokens::read).transpose()?;
        if is_public && tokens.is_none() {
            return Err(refuse(&"with no access control, anyone could read your results, or spend your keys").help(
                "Make a token with `mkdir tokens && openssl rand -hex 32 > tokens/admin`, and give --tokens tokens.",
            ));
        }
        let (server, has_tls) = (self.server()?, self.tls_cert.is_some());
        if is_public && !has_tls {
            tracing::warn!("without --tls-cert, tokens and results cross the network unencrypted");
        }

        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener.map_err(|error| refuse(&error).help("Choose another port with --listen."))?;
        let address = listener.local_addr().map_err(|error| refuse(&error))?;
        Ok(Listener { listener, address, server, has_tls, tokens, peers: Peers::default() })
    }

    fn server(&self) -> Result<Server, InputError> {
        let server = grpc_server().accept_http1(true).http2_keepalive_interval(Some(KEEPALIVE));
        let Some((certificate, key)) = self.tls_cert.as_deref().zip(self.tls_key.as_deref()) else {
            return Ok(server);
        };

        let read = |path: &Path| {
            std::fs::read(path).map_err(|error| InputError::of(path, format!("cannot read it: {error}")))
        };
        let identity = Identity::from_pem(read(certificate)?, read(key)?);
        server.tls_config(ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT)).map_err(
            |error| {
                InputError::new(format!("cannot serve TLS: {}", text::causes(&error)))
                    .help("Give --tls-cert a certificate and --tls-key its key, both in PEM.")
            },
        )
    }
}

impl Listener {
    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.has_tls { "https" } else { "http" }, self.address)
    }

    pub(crate) async fn accept(&self) -> TcpStream {
        loop {
            match self
                .listener
                .accept()
                .await
                .and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream))
            {
                Ok(stream) => return stream,
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            sleep(ACCEPT_PAUSE).await;
        }
    }

    /// Its address, unless it listens on every interface, and so cannot tell what others call it.
    pub(crate) fn own_url(&self) -> Option<Url> {
        if self.address.ip().is_unspecified() { None } else { self.url().parse().ok() }
    }

    /// The dashboard of a coordinator, under this listener's tokens.
    pub(crate) fn dashboard(&self, backend: Backend) -> Router {
        let admit = self.tokens.clone().map(|tokens| -> Admit {
            Arc::new(move |token: &str| {
                let Rights { may_steer, fingerprint, since } = tokens.rights(token)?;
                Some(Access { may_steer, fingerprint, since })
            })
        });
        loopyard_dashboard::router(backend, admit, self.has_tls)
    }

    /// Serves some gRPC services and some pages, until it fails.
    pub(crate) async fn serve(&self, services: Routes, pages: Router) -> anyhow::Error {
        let services = match &self.tokens {
            Some(tokens) => tokens.guard(services),
            None => services,
        };
        let services = services.into_axum_router();
        let either = tower::service_fn(move |request: Request<tonic::body::Body>| {
            let request = request.map(axum::body::Body::new);
            if is_grpc(&request) { &services } else { &pages }.clone().oneshot(request)
        });

        let (refuse, refused) = mpsc::channel(LOOKUPS_AT_ONCE);
        let incoming = futures::stream::unfold((), |()| async { Some((self.accept().await, ())) });
        let admitted =
            incoming.map(|stream| self.admit(stream, refuse.clone())).buffer_unordered(LOOKUPS_AT_ONCE);
        let serving = self.server.clone().serve_with_incoming(
            either,
            admitted.filter_map(|stream| async { stream.map(Ok::<_, std::io::Error>) }),
        );

        let refusal = tower::service_fn(|request: Request<tonic::body::Body>| async move {
            Ok::<_, std::convert::Infallible>(match is_grpc(&request.map(axum::body::Body::new)) {
                true => Status::permission_denied(peers::REFUSAL).into_http::<axum::body::Body>(),
                false => (StatusCode::FORBIDDEN, peers::REFUSAL).into_response(),
            })
        });
        let refusing = self
            .server
            .clone()
            .serve_with_incoming(refusal, ReceiverStream::new(refused).map(Ok::<_, std::io::Error>));

        tokio::select! {
            served = async { tokio::try_join!(serving, refusing) } => served.map_or_else(Into::into, |_| anyhow::anyhow!("the listener closed")),
            never = self.reload_tokens() => match never {},
        }
    }

    /// With no tokens, a connection that is not this user's own is passed on to be refused.
    async fn admit(&self, stream: TcpStream, refuse: mpsc::Sender<TcpStream>) -> Option<TcpStream> {
        if self.tokens.is_some() {
            return Some(stream);
        }
        let (client, server) = (stream.peer_addr().ok()?, stream.local_addr().ok()?);
        let Err(reason) = self.peers.require_own(client, server).await else {
            return Some(stream);
        };
        tracing::info!("refused a connection from {client}: {reason}");
        refuse.send(stream).await.ok()?;
        None
    }

    async fn reload_tokens(&self) -> std::convert::Infallible {
        let mut told = None;
        loop {
            let flaw = self.tokens.as_ref().and_then(|tokens| tokens.reload().err());
            if let Some(flaw) = flaw.as_ref().filter(|_| flaw != told) {
                tracing::warn!("only the tokens that are fit are accepted: {flaw}");
            }
            told = flaw;
            sleep(RELOAD_INTERVAL).await;
        }
    }
}

/// A web page can have a browser post anything to this machine, but not like this, so no other site can call a service.
fn is_grpc(request: &Request) -> bool {
    let kind = request.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes()).unwrap_or_default();
    request.version() == Version::HTTP_2 && kind.starts_with(b"application/grpc")
}
