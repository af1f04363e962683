//! As much of HTTP/1.1 as the tunnel speaks: one whole request on a connection, and one answer.

use httparse::{EMPTY_HEADER, Status};
use serde_json::json;

/// More than any client sends.
const MAX_HEADERS: usize = 128;

/// A request that came through the tunnel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpRequest {
    /// The connection that it came on.
    pub connection: u64,
    /// Its method.
    pub method: String,
    /// Its path, without the query.
    pub path: String,
    /// Its headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Vec<u8>,
}

/// The answer to such a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpAnswer {
    /// Its status.
    pub status: u16,
    /// Whether its body is a stream of events. Otherwise it is JSON.
    pub is_stream: bool,
    /// Its body.
    pub body: Vec<u8>,
}

impl HttpRequest {
    /// Reads one, if all of it is there.
    pub(crate) fn parse(connection: u64, bytes: &[u8]) -> Result<Option<Self>, &'static str> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let Status::Complete(length) = head.parse(bytes).map_err(|_| "this is not HTTP/1.1")? else {
            return Ok(None);
        };

        let text = |header: &httparse::Header<'_>| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into())
        };
        let mut request = Self {
            connection,
            method: head.method.unwrap_or_default().into(),
            path: head.path.and_then(|path| path.split('?').next()).unwrap_or_default().into(),
            headers: head.headers.iter().map(text).collect(),
            body: Vec::new(),
        };

        let rest = &bytes[length..];
        let body = match request.header("transfer-encoding") {
            Some(_) => unchunked(rest)?,
            None => {
                let length = request.header("content-length").map_or(Ok(0), |length| length.trim().parse());
                rest.get(..length.map_err(|_| "the Content-Length is not a number")?).map(<[u8]>::to_vec)
            }
        };
        Ok(body.map(|body| {
            request.body = body;
            request
        }))
    }

    /// The value of the header with this name, in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

fn unchunked(mut rest: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
    let mut body = Vec::new();
    loop {
        let size = httparse::parse_chunk_size(rest).map_err(|_| "a chunk's size is not a number")?;
        let Status::Complete((start, size)) = size else { return Ok(None) };
        let chunk = usize::try_from(size).ok().and_then(|size| rest[start..].split_at_checked(size));
        let Some((chunk, [_, _, after @ ..])) = chunk else { return Ok(None) };
        if chunk.is_empty() {
            return Ok(Some(body));
        }
        body.extend_from_slice(chunk);
        rest = after;
    }
}

impl HttpAnswer {
    /// The head of an answer whose body ends when its connection does.
    pub(super) const STREAM_HEAD: &str =
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";

    /// An error, in a form that the clients of OpenAI's APIs and of Anthropic's both read.
    pub fn error(status: u16, message: impl std::fmt::Display) -> Self {
        let error =
            json!({"type": "invalid_request_error", "message": format!("Loopyard's gateway: {message}")});
        Self { status, is_stream: false, body: json!({"type": "error", "error": error}).to_string().into() }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let kind = if self.is_stream { "text/event-stream" } else { "application/json" };
        let (status, length) = (self.status, self.body.len());
        let reason = if status == 200 { "OK" } else { "Refused" };
        let head = format!(
            "HTTP/1.1 {status} {reason}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        );
        [head.as_bytes(), &self.body].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_only_once_all_of_it_has_come_however_it_is_framed() {
        for framed in [
            "Content-Length: 5\r\n\r\nhello",
            "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        ] {
            let bytes = format!("POST /v1/messages?beta=true HTTP/1.1\r\n{framed}").into_bytes();

            let request = HttpRequest::parse(1, &bytes).unwrap().unwrap();

            assert_eq!((request.path.as_str(), &request.body[..]), ("/v1/messages", &b"hello"[..]));
            assert!((0..bytes.len()).all(|cut| HttpRequest::parse(1, &bytes[..cut]) == Ok(None)));
        }
    }

    #[test]
    fn what_is_not_http_is_refused() {
        assert!(HttpRequest::parse(1, b"\x16\x03\x01\x02\x00").is_err());
        assert!(HttpRequest::parse(1, b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n").is_err());
    }
}
