//! Carries JSON-RPC messages to an MCP server and back, in each of the protocol's three ways.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    time::Duration,
};

use loopyard_core::{McpTransport, text};
use loopyard_models::Events;
use loopyard_sandbox::{Command, Connection, Connector, SUPERVISOR_PATH, Sandbox, SandboxError};
use reqwest::{
    Response,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixListener,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

/// The longest message that a server may send, in bytes. It has room for a few screenshots.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The supervisor only opens a port and forks.
const OFFER_TIMEOUT: Duration = Duration::from_secs(60);

const SESSION_HEADER: &str = "mcp-session-id";

pub(super) enum Transport {
    Stdio {
        stream: BufReader<Box<dyn Connection>>,
        /// What has come of the next line.
        line: Vec<u8>,
    },
    Http(Box<Http>),
}

pub(super) struct Http {
    client: reqwest::Client,
    /// Where messages are posted.
    url: Url,
    headers: HeaderMap,
    /// Whether every message comes on the one stream that was opened first.
    is_sse: bool,
    stream: Option<(Response, Events)>,
    received: VecDeque<String>,
    _route: (TempDir, AbortOnDropHandle<()>),
}

fn said(error: impl Display) -> String {
    error.to_string()
}

fn http_error(error: reqwest::Error) -> String {
    text::causes(&error.without_url())
}

impl Transport {
    pub(super) async fn open(
        transport: &McpTransport,
        is_named: bool,
        sandbox: &mut Sandbox,
    ) -> Result<Result<Self, String>, SandboxError> {
        let connector = sandbox.connector().await?;
        match transport {
            McpTransport::Stdio { command } => {
                let words = [&[SUPERVISOR_PATH.to_owned(), "offer".into()], &command[..]].concat();
                let offered = sandbox
                    .run_program(&words, Command { script: "", timeout: OFFER_TIMEOUT, keep: 1000, env: &[] })
                    .await?;
                let printed = offered.map_or_else(said, |output| output.text);
                let Some(port) = printed.lines().next().and_then(|line| line.parse().ok()) else {
                    return Ok(Err(printed));
                };
                let stream = connector.connect("localhost", port, false).await;
                Ok(stream
                    .map(|stream| Self::Stdio { stream: BufReader::new(stream), line: Vec::new() })
                    .map_err(said))
            }
            McpTransport::Http { url, headers, is_sse } => {
                let headers = headers
                    .iter()
                    .map(|(name, value)| (name.clone(), sandbox.secrets().fill(value)))
                    .collect();
                Ok(Http::open(url, &headers, *is_sse, connector, is_named)
                    .await
                    .map(|http| Self::Http(Box::new(http))))
            }
        }
    }

    /// Has later requests state the version that both sides have agreed on.
    pub(super) fn agree_on(&mut self, version: &str) {
        if let (Self::Http(http), Ok(version)) = (self, version.parse()) {
            http.headers.insert("mcp-protocol-version", version);
        }
    }

    pub(super) async fn send(&mut self, message: &Value) -> Result<(), String> {
        match self {
            Self::Stdio { stream, .. } => {
                stream.write_all(format!("{message}\n").as_bytes()).await.map_err(said)
            }
            Self::Http(http) => http.post(message).await,
        }
    }

    /// The next message. Anything else that the server prints is passed over.
    pub(super) async fn receive(&mut self) -> Result<Value, String> {
        loop {
            let text = match self {
                Self::Stdio { stream, line } => {
                    let room = (MAX_MESSAGE_BYTES - line.len()) as u64;
                    stream.take(room).read_until(b'\n', line).await.map_err(said)?;
                    if !line.ends_with(b"\n") {
                        return Err("it has ended, or its message is too long".into());
                    }
                    std::mem::take(line)
                }
                Self::Http(http) => http.next().await?.into(),
            };
            if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&text) {
                return Ok(message);
            }
        }
    }
}

impl Http {
    async fn open(
        url: &str,
        headers: &BTreeMap<String, String>,
        is_sse: bool,
        connector: Connector,
        is_named: bool,
    ) -> Result<Self, String> {
        let url = Url::parse(url).map_err(said)?;
        let (host, port) =
            (url.host_str().unwrap_or_default().to_owned(), url.port_or_known_default().unwrap_or(80));
        // An error that the route meets later can only close its connection.
        connector.connect(&host, port, is_named).await.map_err(said)?;

        let folder = tempfile::tempdir().map_err(said)?;
        let socket = folder.path().join("mcp");
        let route = tokio::spawn(forward(
            UnixListener::bind(&socket).map_err(said)?,
            connector,
            host,
            port,
            is_named,
        ));
        let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
        let mut http = Self {
            client: reqwest::Client::builder().unix_socket(socket).build().map_err(http_error)?,
            url,
            headers: headers
                .iter()
                .map(header)
                .collect::<Option<_>>()
                .ok_or("one of its headers is not valid")?,
            is_sse,
            stream: None,
            received: VecDeque::new(),
            _route: (folder, AbortOnDropHandle::new(route)),
        };

        if is_sse {
            let request = http
                .client
                .get(http.url.clone())
                .headers(http.headers.clone())
                .header(ACCEPT, "text/event-stream");
            let response = request.send().await.and_then(Response::error_for_status).map_err(http_error)?;
            http.stream = Some((response, Events::default()));
            let endpoint = http.next().await?;
            http.url = http.url.join(endpoint.trim()).map_err(said)?;
        }
        Ok(http)
    }

    async fn post(&mut self, message: &Value) -> Result<(), String> {
        let request =
            self.client.post(self.url.clone()).headers(self.headers.clone()).body(message.to_string());
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        let mut response = request.send().await.and_then(Response::error_for_status).map_err(http_error)?;
        if let Some(session) = response.headers().get(SESSION_HEADER) {
            self.headers.insert(SESSION_HEADER, session.clone());
        }

        let is_request = message.get("method").is_some() && message.get("id").is_some();
        if self.is_sse || !is_request {
            return Ok(());
        }
        if response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            self.stream = Some((response, Events::default()));
            return Ok(());
        }
        let mut body = Vec::new();
        while let Some(piece) =
            response.chunk().await.map_err(http_error)?.filter(|_| body.len() <= MAX_MESSAGE_BYTES)
        {
            body.extend(piece);
        }
        self.received.push_back(String::from_utf8_lossy(&body).into());
        Ok(())
    }

    async fn next(&mut self) -> Result<String, String> {
        loop {
            if let Some(message) = self.received.pop_front() {
                return Ok(message);
            }
            let (response, events) = self.stream.as_mut().ok_or("it gave no answer")?;
            let piece = response.chunk().await.map_err(http_error)?.ok_or("its stream ended")?;
            self.received.extend(events.push(&piece));
            if events.pending_bytes() > MAX_MESSAGE_BYTES {
                return Err("its message is too long".into());
            }
        }
    }
}

/// Leads each connection to a socket on to the server, so that the HTTP client needs no address of its own.
async fn forward(listener: UnixListener, connector: Connector, host: String, port: u16, is_named: bool) {
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if let Ok(mut server) = connector.connect(&host, port, is_named).await {
            connections.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    }
}
