//! The HTTP proxy that a sandbox's programs find on their bridge's port. The judge's gateway has the same port.

use std::{io, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use loopyard_core::Network;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    time::timeout,
};

use super::{
    gate::{Decision, Gate},
    outside::Target,
    screening,
};
use crate::{HttpAnswer, HttpRequest};

/// The start of the path of each call to the judge.
pub(crate) const JUDGE_PATH: &str = "/judge";

/// How long a client gets to send its request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(300);

/// More than any client sends, in bytes and in headers.
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const MAX_CALL_BYTES: usize = 64 << 20;

/// Headers that are about the connection to the proxy, or that it writes itself.
const OWN_HEADERS: [&str; 5] =
    ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

struct Head {
    method: String,
    uri: Uri,
    /// With their names in lower case.
    headers: Vec<(String, Vec<u8>)>,
    length: usize,
}

/// Serves one connection, which carries one request or one tunnel.
pub(crate) async fn serve(gate: &Gate, mut client: DuplexStream) -> io::Result<()> {
    let mut bytes = Vec::new();
    let head = timeout(HEAD_TIMEOUT, Head::read(&mut client, &mut bytes)).await??;
    let Some(host) = head
        .uri
        .host()
        .map(Network::normal_host)
        .filter(|_| !head.uri.path().starts_with(JUDGE_PATH) || !head.is_for_loopback())
    else {
        return call_judge(gate, &head, client, bytes).await;
    };
    if !Network::is_host_name(&host) && host.parse::<std::net::IpAddr>().is_err() {
        return refuse(&mut client, "400 Bad Request", "that is no host").await;
    }

    let token = head.proxy_token();
    let is_listed = match gate.decide(&host, token.as_deref()) {
        Decision::Listed => true,
        Decision::Allowed => false,
        Decision::NeedsToken => {
            let status = "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"loopyard\"";
            return refuse(&mut client, status, "use the credentials in $HTTP_PROXY").await;
        }
        Decision::Refused => return forbid(gate, &mut client, &host).await,
    };

    let target = Target { host: &host, port: head.uri.port_u16().unwrap_or(80), is_listed };
    let rest = bytes.split_off(head.length);
    let carried = match (head.method.as_str(), head.uri.scheme_str()) {
        ("CONNECT", _) => tunnel(gate, &target, token.as_deref(), &mut client, rest).await,
        (_, Some("http")) => forward(gate, &target, &head, &mut client, rest).await,
        _ => return refuse(&mut client, "400 Bad Request", "use CONNECT for anything but plain HTTP").await,
    };
    match carried {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            forbid(gate, &mut client, &host).await
        }
        Err(error) => {
            gate.note(&host, true);
            refuse(&mut client, "502 Bad Gateway", &format!("cannot connect to {host}: {error}")).await
        }
    }
}

async fn forbid(gate: &Gate, client: &mut DuplexStream, host: &str) -> io::Result<()> {
    gate.note(host, false);
    refuse(client, "403 Forbidden", &format!("this task may not reach {host}")).await
}

async fn refuse(client: &mut DuplexStream, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("Loopyard's proxy: {reason}\n");
    let answer =
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
    client.write_all(answer.as_bytes()).await
}

/// It fails only if no connection is made. One that breaks later has simply ended.
async fn tunnel(
    gate: &Gate,
    target: &Target<'_>,
    token: Option<&str>,
    client: &mut DuplexStream,
    mut first: Vec<u8>,
) -> io::Result<()> {
    let mut server = gate.outside.tunnel(target).await?;
    gate.note(target.host, true);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;

    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), server.split());
    let upward = async {
        let names = screening::read_names(&mut from_client, &mut first).await?;
        let is_refused =
            |name: &&String| matches!(gate.decide(name, token), Decision::Refused | Decision::NeedsToken);
        if let Some(name) = names.iter().find(is_refused) {
            gate.note(&loopyard_core::text::shorten(name, 253), false);
            return Err(io::Error::from(io::ErrorKind::PermissionDenied));
        }
        to_server.write_all(&first).await?;
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    // In some protocols the server speaks first.
    let downward = async {
        tokio::io::copy(&mut from_server, &mut to_client).await?;
        to_client.shutdown().await
    };
    drop(tokio::try_join!(upward, downward));
    Ok(())
}

/// The server is told to close the connection after this request, so no later one on it can name another host.
async fn forward(
    gate: &Gate,
    target: &Target<'_>,
    head: &Head,
    client: &mut DuplexStream,
    rest: Vec<u8>,
) -> io::Result<()> {
    let mut route = gate.outside.http(target).await?;
    gate.note(target.host, true);

    let authority = target.authority();
    let (host, path) =
        (authority.trim_end_matches(":80"), head.uri.path_and_query().map_or("/", |path| path.as_str()));
    let (origin, own) =
        route.proxy_headers.map(|headers| (format!("http://{host}"), headers)).unwrap_or_default();
    let mut request =
        format!("{} {origin}{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{own}", head.method)
            .into_bytes();
    for (name, value) in head.headers.iter().filter(|(name, _)| !OWN_HEADERS.contains(&name.as_str())) {
        request.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    request.extend([b"\r\n", &rest[..]].concat());
    route.stream.write_all(&request).await?;

    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), route.stream.split());
    // Some servers take the end of a request's stream for a client that has gone.
    let upward = async {
        drop(tokio::io::copy(&mut from_client, &mut to_server).await);
        tokio::time::sleep(HEAD_TIMEOUT).await;
    };
    tokio::select! {
        () = upward => {}
        _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
    }
    Ok(())
}

async fn call_judge(
    gate: &Gate,
    head: &Head,
    mut client: DuplexStream,
    mut bytes: Vec<u8>,
) -> io::Result<()> {
    let keys = ["authorization", "x-api-key"].into_iter().filter_map(|name| head.header(name));
    let has_key = keys.map(|key| key.trim_start_matches("Bearer ")).any(|key| gate.is_token(key));
    let (Some(judge), Some(path), true) = (&gate.judge, head.uri.path().strip_prefix(JUDGE_PATH), has_key)
    else {
        return client
            .write_all(&HttpAnswer::error(401, "only the task's verifier may call the judge").to_bytes())
            .await;
    };

    let answer = loop {
        match HttpRequest::parse(0, &bytes) {
            Ok(Some(request)) => break judge.answer(HttpRequest { path: path.into(), ..request }).await,
            Ok(None) if bytes.len() <= MAX_CALL_BYTES && client.read_buf(&mut bytes).await? > 0 => {}
            Ok(None) => break HttpAnswer::error(413, "the request is cut short, or is longer than 64 MiB"),
            Err(flaw) => break HttpAnswer::error(400, flaw),
        }
    };
    client.write_all(&answer.to_bytes()).await
}

impl Head {
    async fn read(client: &mut DuplexStream, bytes: &mut Vec<u8>) -> io::Result<Self> {
        while bytes.len() <= MAX_HEAD_BYTES && client.read_buf(bytes).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) = request.parse(bytes).map_err(io::Error::other)? {
                return Ok(Self {
                    method: request.method.unwrap_or_default().into(),
                    uri: request.path.unwrap_or_default().parse().map_err(io::Error::other)?,
                    headers: request
                        .headers
                        .iter()
                        .map(|it| (it.name.to_lowercase(), it.value.into()))
                        .collect(),
                    length,
                });
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).and_then(|(_, value)| str::from_utf8(value).ok())
    }

    /// A client that ignores `NO_PROXY` asks the proxy for the proxy's own address.
    fn is_for_loopback(&self) -> bool {
        self.uri.host() == Some("127.0.0.1")
    }

    fn proxy_token(&self) -> Option<String> {
        let encoded = self.header("proxy-authorization")?.split_whitespace().nth(1)?;
        let credentials = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        Some(credentials.split_once(':')?.1.to_owned())
    }
}
