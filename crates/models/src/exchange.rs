//! One HTTP request to a model, and the reading of its answer.

use std::time::Duration;

use bytes::Bytes;
use loopyard_core::{Api, Quota, Reply, Usage, text};
use loopyard_time::{Stopwatch, timeout};
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::Value;

use crate::{
    Endpoint, Verbatim, ending,
    events::Events,
    failure::{Failure, Kind},
    outgoing::Outgoing,
    quota,
    wire::{self, Assembler},
};

/// The most that is read of one answer, in bytes. A stream spends some hundreds of bytes on each token.
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// The most in one event, or in an answer that is not streamed. Parsed, it can take forty times as much memory.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

/// How long a late answer is still read, since its usage is at its end.
const OVERTIME: Duration = Duration::from_secs(2);

/// An answer that is not streamed shows no progress until it is whole, and nor does hidden thinking. Each gets this
/// many idle timeouts: an hour, as a rule.
const UNSEEN_PATIENCE: u32 = 6;

/// A request under way. What it has learnt stays readable even if it is abandoned.
pub(crate) struct Exchange {
    pub(crate) assembler: Box<dyn Assembler>,
    /// Whether the provider may charge for it: it was sent, and not turned away before any output.
    pub(crate) is_chargeable: bool,
    /// Whether the answer was read to its end, so that its usage is final.
    pub(crate) is_whole: bool,
    pub(crate) quota: Quota,
    /// The answer as it came, if it is to be relayed.
    pub(crate) verbatim: Verbatim,
    /// A count of the prompt's tokens that is below this cannot be right.
    least_prompt: u64,
    pub(crate) stopwatch: Stopwatch,
    /// How long the provider kept the request in its queue, as its keep-alives show. That is not the model's time.
    queued: Duration,
    /// Whether anything but a keep-alive has come.
    has_begun: bool,
    events: Events,
    /// The rest of a stream is still read after a bad event, for the usage at its end.
    garbled: Option<Failure>,
}

impl Exchange {
    pub(crate) fn new(api: Api, least_prompt: u64) -> Self {
        Self {
            assembler: wire::assembler(api),
            is_chargeable: false,
            is_whole: false,
            quota: Quota::default(),
            verbatim: Verbatim::default(),
            least_prompt,
            stopwatch: Stopwatch::start(),
            queued: Duration::ZERO,
            has_begun: false,
            events: Events::default(),
            garbled: None,
        }
    }

    /// The time that the model has taken.
    pub(crate) fn working_time(&self) -> Duration {
        self.stopwatch.elapsed().saturating_sub(self.queued)
    }

    /// The tokens that the provider has reported so far, if they can be right.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let reported = self.assembler.reported();
        let usage = reported.usage.filter(|usage| usage.prompt() >= self.least_prompt)?;
        let lacks_output = usage.output == 0 && reported.has_output_count && self.assembler.generated() > 0;
        (!lacks_output).then_some(usage)
    }

    /// The same, once they are of the whole reply.
    pub(crate) fn final_usage(&self) -> Option<Usage> {
        self.usage().filter(|_| self.is_whole && self.assembler.reported().has_output_count)
    }

    /// The reply, if it is one to act on.
    pub(crate) fn reply(&mut self, place: usize) -> Result<Reply, Failure> {
        let usage = self.final_usage();
        let has_output = self.assembler.generated() > 0 || usage.is_some_and(|usage| usage.output > 0);
        let stop_reason = self.assembler.stop_reason();
        ending::judge(Reply { usage, stop_reason, ..self.assembler.take_reply(place)? }, has_output)
    }

    /// Sends a body, and reads the answer until it ends or the model has taken more than `time`.
    pub(crate) async fn run(
        &mut self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'_>,
        body: Bytes,
        time: Duration,
    ) -> Result<(), Failure> {
        let patience = if outgoing.is_streamed { 1 } else { UNSEEN_PATIENCE };
        let idle = endpoint.provider.idle_timeout.saturating_mul(patience);
        let request = endpoint.call_request(outgoing, body).await;
        let request = request.map_err(|error| Failure::new(Kind::Blocked, error.0))?;

        self.is_chargeable = true;
        let response = match timeout(idle, request.send()).await.ok_or_else(|| no_progress(idle))? {
            Ok(response) => response,
            Err(error) if error.is_connect() => {
                self.is_chargeable = false;
                return Err(Failure::new(Kind::Unreachable, endpoint.unreachable(error)));
            }
            Err(error) => return Err(broken(error)),
        };
        endpoint.note_answer();
        self.quota = quota::stated_in(response.headers());

        let read = self.read(response, outgoing.is_relayed, idle, time).await;
        let has_output = self.assembler.generated() > 0 || self.final_usage().is_some_and(|it| it.output > 0);
        if read.as_ref().is_err_and(|failure| failure.is_stated) && !has_output {
            self.is_chargeable = false;
        }
        read
    }

    async fn read(
        &mut self,
        response: Response,
        keeps: bool,
        idle: Duration,
        time: Duration,
    ) -> Result<(), Failure> {
        if !response.status().is_success() {
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = self.read_document(response, idle).await.unwrap_or_else(|failure| failure.message);
            return Err(Failure::of_status(status, &headers, &body));
        }

        // Some servers and gateways answer in one piece, whatever was asked.
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.contains("application/json") || kind.contains("text/html") {
            let body = self.read_document(response, idle).await?;
            return self.take_document(body);
        }
        self.read_stream(response, keeps, idle, time).await
    }

    /// White space before a document is a keep-alive.
    async fn read_document(&mut self, mut response: Response, idle: Duration) -> Result<String, Failure> {
        let mut body = Vec::new();
        let reading = async {
            while let Some(piece) = response.chunk().await.map_err(broken)? {
                self.has_begun |= !piece.trim_ascii().is_empty();
                self.note_waiting();
                body.extend_from_slice(&piece);
                if body.len() > MAX_DOCUMENT_BYTES {
                    return Err(too_long("the answer", MAX_DOCUMENT_BYTES));
                }
            }
            Ok(())
        };
        timeout(idle, reading).await.ok_or_else(|| no_progress(idle))??;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    fn note_waiting(&mut self) {
        if !self.has_begun {
            self.queued = self.stopwatch.elapsed();
        }
    }

    fn take_document(&mut self, body: String) -> Result<(), Failure> {
        self.is_whole = true;
        let whole = serde_json::from_str(&body).map_err(|_| unreadable(&body))?;
        self.verbatim.body = body.into();
        self.assembler.whole(whole)
    }

    async fn read_stream(
        &mut self,
        mut response: Response,
        keeps: bool,
        idle: Duration,
        time: Duration,
    ) -> Result<(), Failure> {
        self.verbatim.is_stream = true;
        let (mut since_progress, mut bytes_read) = (Stopwatch::start(), 0);
        loop {
            let patience =
                idle.saturating_mul(if self.assembler.is_thinking() { UNSEEN_PATIENCE } else { 1 });
            let piece = match patience.checked_sub(since_progress.elapsed()) {
                Some(left) => timeout(left.min(idle), response.chunk()).await,
                None => None,
            };
            let piece = match piece.ok_or_else(|| no_progress(idle)).and_then(|it| it.map_err(broken)) {
                Ok(Some(piece)) => piece,
                // The answer has come, and only the connection's goodbye is missing.
                Err(_) if self.is_whole => break,
                Ok(None) => break,
                Err(failure) => return Err(failure),
            };

            bytes_read += piece.len();
            if bytes_read > MAX_ANSWER_BYTES {
                return Err(too_long("the answer", MAX_ANSWER_BYTES));
            }
            if keeps {
                self.verbatim.body.extend_from_slice(&piece);
            }

            let generated = self.assembler.generated();
            self.take_piece(&piece)?;
            // Only output can use up the model's time. A provider that sends none has failed.
            if self.assembler.generated() > generated {
                since_progress = Stopwatch::start();
                if self.working_time() > time + OVERTIME {
                    return Ok(());
                }
            }
        }
        self.end_stream()
    }

    fn take_piece(&mut self, piece: &[u8]) -> Result<(), Failure> {
        for data in self.events.push(piece) {
            let taken = match serde_json::from_str::<Value>(&data) {
                Ok(event) if event["type"] == "ping" || event["type"] == "keepalive" => continue,
                Ok(event) => self.assembler.event(event),
                Err(_) if data.trim().is_empty() => continue,
                Err(_) if data.trim() == "[DONE]" => {
                    self.assembler.done();
                    Ok(())
                }
                Err(_) => {
                    self.garbled = Some(unreadable(&data));
                    Ok(())
                }
            };
            self.has_begun = true;
            self.is_whole = self.assembler.has_ended() && self.assembler.reported().has_output_count;
            taken?;
        }

        match self.events.pending_bytes() {
            0 => self.note_waiting(),
            1..=MAX_DOCUMENT_BYTES => {}
            _ => return Err(too_long("an event of the answer", MAX_DOCUMENT_BYTES)),
        }
        Ok(())
    }

    fn end_stream(&mut self) -> Result<(), Failure> {
        self.is_whole = self.assembler.has_ended();
        match self.garbled.take() {
            Some(failure) => Err(failure),
            None if self.is_whole => Ok(()),
            None => Err(Failure::new(Kind::Transient, "the answer ended early")),
        }
    }
}

/// The reply in an answer that is at hand, read as if it came in pieces of so many bytes. It is for fuzzing.
pub fn reply_in(api: Api, answer: &[u8], piece_bytes: usize) -> Result<Reply, String> {
    let mut exchange = Exchange::new(api, 0);
    let read = match answer {
        [b'{' | b'[', ..] => exchange.take_document(String::from_utf8_lossy(answer).into_owned()),
        _ => {
            let taken = answer.chunks(piece_bytes).try_for_each(|piece| exchange.take_piece(piece));
            taken.and_then(|()| exchange.end_stream())
        }
    };
    read.and_then(|()| exchange.reply(0)).map_err(|failure| failure.describe(str::to_owned))
}

fn too_long(what: &str, limit: usize) -> Failure {
    Failure::new(Kind::Rejected, format!("{what} is longer than {}", text::size(limit as u64)))
}

fn no_progress(idle: Duration) -> Failure {
    Failure::new(Kind::Transient, format!("it sent no output for {idle:?}"))
}

fn broken(error: reqwest::Error) -> Failure {
    Failure::new(Kind::Transient, text::causes(&error.without_url()))
}

fn unreadable(data: &str) -> Failure {
    Failure::new(Kind::Transient, format!("the answer is not JSON: {data}"))
}
