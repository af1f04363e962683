//! Finds the host that a tunnel's first bytes ask for. Many hosts share an address, so reaching an allowed one's is not enough.

use std::io;

use loopyard_core::Network;
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

/// More than any client's first message needs, in bytes.
const MAX_OPENING_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;

enum Opening {
    Partial,
    Names(Vec<String>),
}

/// Reads into `bytes` until it is clear which hosts they name, by TLS or by HTTP. Any other protocol names none.
pub(super) async fn read_names(
    client: &mut (impl AsyncRead + Unpin),
    bytes: &mut Vec<u8>,
) -> io::Result<Vec<String>> {
    loop {
        let opening = match bytes.first() {
            None => Opening::Partial,
            Some(&HANDSHAKE) => of_tls(bytes)?,
            Some(_) => of_http(bytes)?,
        };
        if let Opening::Names(names) = opening {
            return Ok(names.iter().map(|name| Network::normal_host(name)).collect());
        }
        if bytes.len() > MAX_OPENING_BYTES || client.read_buf(bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

fn of_tls(mut bytes: &[u8]) -> io::Result<Opening> {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        acceptor.read_tls(&mut bytes)?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok(Opening::Names(
                accepted.client_hello().server_name().map(String::from).into_iter().collect(),
            ));
        }
    }
    Ok(Opening::Partial)
}

fn of_http(bytes: &[u8]) -> io::Result<Opening> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(httparse::Status::Partial) => Ok(Opening::Partial),
        Ok(httparse::Status::Complete(_)) => {
            let hosts = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
            let addresses = hosts.map(|header| header.value).chain(request.path.map(str::as_bytes));
            let names =
                addresses.filter_map(|address| Some(http::Uri::try_from(address).ok()?.host()?.to_owned()));
            Ok(Opening::Names(names.filter(|name| name != "*").collect()))
        }
        // A server may well read a request that is too odd for this parser.
        Err(error) if memchr::memmem::find(bytes, b"HTTP/1.").is_some() => Err(io::Error::other(error)),
        Err(_) => Ok(Opening::Names(Vec::new())),
    }
}
