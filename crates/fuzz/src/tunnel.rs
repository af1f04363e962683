//! An HTTP request that a sandbox sends to the gateway.

#[path = "../../sandbox/src/sandbox/http.rs"]
#[allow(dead_code, unreachable_pub)]
mod http;

use self::http::HttpRequest;

/// Once a request is whole, or is refused, no further bytes change that.
pub(crate) fn read(input: &[u8]) {
    let whole = HttpRequest::parse(1, input);
    for cut in (0..input.len()).step_by(crate::piece_bytes(input)) {
        let early = HttpRequest::parse(1, &input[..cut]);
        assert!(early == Ok(None) || early == whole, "{early:?} became {whole:?}");
    }
}
