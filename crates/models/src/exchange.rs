//! One HTTP request to a model, and the reading of its answer.

use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use loopyard_core::{Api, Reply, text};
use reqwest::{Method, Response, header::CONTENT_TYPE};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    Endpoint, Verbatim,
    events::Events,
    failure::{Failure, Kind},
    models::Outgoing,
    wire::{self, Assembler},
};

/// The most that is read of one answer, in bytes. A stream spends some hundreds of bytes on each token.
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// The most in one event, or in an answer that is not streamed. Parsed, it can take forty times as much memory.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

/// How long a late answer is still read, since its usage is at its end.
const OVERTIME: Duration = Duration::from_secs(2);

/// An answer that is not streamed is silent until it is whole, so it gets this many idle timeouts: an hour, as a rule.
const UNSTREAMED_PATIENCE: u32 = 6;

/// A request under way. What it has learnt stays readable even if it is abandoned.
pub(crate) struct Exchange {
    pub(crate) assembler: Box<dyn Assembler>,
    /// Whether the provider may charge for it: it was sent, and not turned away.
    pub(crate) is_chargeable: bool,
    /// Whether the answer was read to its end, so that its usage is final.
    pub(crate) is_whole: bool,
    /// Past it, an answer that is still coming is read no further. Silence is the provider's fault and
    /// not the model's, so only the idle timeout ends that.
    deadline: Instant,
    /// The answer as it came, if it is to be relayed.
    pub(crate) verbatim: Verbatim,
}

impl Exchange {
    pub(crate) fn new(api: Api, deadline: Instant) -> Self {
        Self {
            assembler: wire::assembler(api),
            is_chargeable: false,
            is_whole: false,
            deadline,
            verbatim: Verbatim::default(),
        }
    }

    pub(crate) async fn run(&mut self, endpoint: &Endpoint, outgoing: &Outgoing<'_>) -> Result<(), Failure> {
        let patience = if outgoing.is_streamed { 1 } else { UNSTREAMED_PATIENCE };
        let idle = endpoint.provider.idle_timeout.saturating_mul(patience);
        let request = endpoint.request(Method::POST, wire::path(endpoint.provider.api));
        let request = request.map_err(|error| Failure::new(Kind::Blocked, error.0))?;
        let request =
            outgoing.headers.iter().fold(request, |request, (name, value)| request.header(name, value));

        self.is_chargeable = true;
        let sent = timeout(
            idle,
            request.header(CONTENT_TYPE, "application/json").body(outgoing.body.clone()).send(),
        )
        .await;
        let response = match sent.map_err(|_| silence(idle))? {
            Ok(response) => response,
            Err(error) if error.is_connect() => {
                self.is_chargeable = false;
                return Err(Failure::new(Kind::Unreachable, endpoint.unreachable(error)));
            }
            Err(error) => return Err(broken(error)),
        };
        endpoint.note_answer();

        if !response.status().is_success() {
            self.is_chargeable = false;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = timeout(idle, read_all(response, idle)).await.unwrap_or_else(|_| Err(silence(idle)));
            let body = body.unwrap_or_else(|failure| failure.message);
            return Err(Failure::of_status(status, &headers, &body));
        }

        // Some servers and gateways answer in one piece, whatever was asked.
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.contains("application/json") || kind.contains("text/html") {
            // Some send white space meanwhile, for as long as it takes.
            let body = timeout_at(self.deadline + idle, read_all(response, idle))
                .await
                .map_err(|_| silence(idle))??;
            return self.read_whole(body);
        }

        let mut body = Vec::new();
        let copied = pieces(response, idle).inspect_ok(|piece| {
            if outgoing.is_relayed {
                body.extend_from_slice(piece.as_ref());
            }
        });
        let read = self.read_events(copied).await;
        self.verbatim = Verbatim { is_stream: true, body };
        read
    }

    fn read_whole(&mut self, body: String) -> Result<(), Failure> {
        self.is_whole = true;
        let whole = serde_json::from_str(&body).map_err(|_| unreadable(&body))?;
        self.verbatim.body = body.into();
        self.assembler.whole(whole)
    }

    async fn read_events(
        &mut self,
        pieces: impl Stream<Item = Result<impl AsRef<[u8]>, Failure>>,
    ) -> Result<(), Failure> {
        let (mut pieces, mut events) = (std::pin::pin!(pieces), Events::default());
        // The rest is still read after a bad event, for the usage at its end.
        let mut garbled = None;

        while let Some(piece) = pieces.next().await {
            let piece = match piece {
                // The answer has come, and only the connection's goodbye is missing.
                Err(_) if self.is_whole => break,
                piece => piece?,
            };
            for data in events.push(piece.as_ref()) {
                match serde_json::from_str(&data) {
                    Ok(event) => self.assembler.event(event)?,
                    Err(_) if data.trim() == "[DONE]" => self.assembler.done(),
                    Err(_) if data.trim().is_empty() => {}
                    Err(_) => garbled = Some(unreadable(&data)),
                }
                self.is_whole = self.assembler.has_ended() && self.assembler.usage().is_some();
            }
            if Instant::now() > self.deadline + OVERTIME {
                return Ok(());
            }
            if events.pending_bytes() > MAX_DOCUMENT_BYTES {
                return Err(too_long("an event of the answer", MAX_DOCUMENT_BYTES));
            }
        }

        self.is_whole = self.assembler.has_ended();
        match garbled {
            Some(failure) => Err(failure),
            None if self.is_whole => Ok(()),
            None => Err(Failure::new(Kind::Passing, "the answer ended early")),
        }
    }
}

/// The reply in an answer that is at hand, read as if it came in pieces of so many bytes. It is for fuzzing.
pub fn reply_in(api: Api, answer: &[u8], piece_bytes: usize) -> Result<Reply, String> {
    let mut exchange = Exchange::new(api, Instant::now() + Duration::from_secs(3600));
    let read = match answer {
        [b'{' | b'[', ..] => Some(exchange.read_whole(String::from_utf8_lossy(answer).into_owned())),
        _ => exchange.read_events(futures::stream::iter(answer.chunks(piece_bytes).map(Ok))).now_or_never(),
    };
    let read = read.expect("every piece is ready");
    read.and_then(|()| exchange.assembler.reply(0)).map_err(|failure| failure.describe(str::to_owned))
}

/// A body's pieces, each within the idle timeout, and not too many bytes in all.
fn pieces(response: Response, idle: Duration) -> impl Stream<Item = Result<impl AsRef<[u8]>, Failure>> {
    futures::stream::try_unfold((response, 0), move |(mut response, read)| async move {
        if read > MAX_ANSWER_BYTES {
            return Err(too_long("the answer", MAX_ANSWER_BYTES));
        }
        let piece = timeout(idle, response.chunk()).await.map_err(|_| silence(idle))?.map_err(broken)?;
        Ok(piece.map(|piece| {
            let read = read + piece.len();
            (piece, (response, read))
        }))
    })
}

async fn read_all(response: Response, idle: Duration) -> Result<String, Failure> {
    let mut pieces = std::pin::pin!(pieces(response, idle));
    let mut body = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        body.extend_from_slice(piece.as_ref());
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(too_long("the answer", MAX_DOCUMENT_BYTES));
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

fn too_long(what: &str, limit: usize) -> Failure {
    Failure::new(Kind::Rejected, format!("{what} is longer than {}", text::size(limit as u64)))
}

fn silence(idle: Duration) -> Failure {
    Failure::new(Kind::Passing, format!("it was silent for {idle:?}"))
}

fn broken(error: reqwest::Error) -> Failure {
    Failure::new(Kind::Passing, text::causes(&error.without_url()))
}

fn unreadable(data: &str) -> Failure {
    Failure::new(Kind::Passing, format!("the answer is not JSON: {data}"))
}
