//! Connects again to a supervisor that has outlived its stream, so that no request is lost or carried out twice.

use std::{io, time::Duration};

use bytes::Bytes;
use loopyard_time::{Backoff, Stopwatch, timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    backend::{Dialer, Stream},
    supervisor::messages::LONGEST_ABSENCE_SECONDS,
};

/// The worker gives up a little before the supervisor does.
const PATIENCE: Duration = Duration::from_secs(LONGEST_ABSENCE_SECONDS - 120);

/// How long one try may take, with all that it sends again.
const TRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Reconnection {
    dialer: Box<dyn Dialer>,
    /// It keeps a command in the sandbox from connecting in the worker's place.
    secret: [u8; 16],
    requests: u64,
    responses: u64,
    /// The last of those requests, which the supervisor may lack.
    unanswered: Vec<Bytes>,
}

impl Reconnection {
    pub(crate) fn new(dialer: Box<dyn Dialer>) -> Self {
        Self { dialer, secret: rand::random(), requests: 0, responses: 0, unanswered: Vec::new() }
    }

    pub(crate) fn note_request(&mut self, frames: Bytes) {
        self.requests += 1;
        self.unanswered.push(frames);
    }

    /// A request that was sent to end a wait has nothing left to do once a response has come.
    pub(crate) fn note_response(&mut self) {
        self.responses += 1;
        self.unanswered.clear();
    }

    /// A new stream, on which all that the supervisor lacked has been sent. Dropping the future loses nothing.
    pub(crate) async fn connect(&mut self) -> io::Result<Stream> {
        let (since, mut backoff) = (Stopwatch::start(), Backoff::default());
        loop {
            let error = match timeout(TRY_TIMEOUT, self.try_to_connect()).await {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => error,
                None => io::Error::new(io::ErrorKind::TimedOut, "it does not answer"),
            };
            let is_refused = error.kind() == io::ErrorKind::PermissionDenied;
            if is_refused || since.elapsed() > PATIENCE || self.dialer.has_ended().await {
                return Err(error);
            }
            tracing::debug!("cannot connect to a sandbox, and will try again: {error}");
            backoff.wait().await;
        }
    }

    async fn try_to_connect(&mut self) -> io::Result<Stream> {
        let mut stream = self.dialer.dial().await?;
        stream.input.write_all(&[&self.secret[..], &self.responses.to_le_bytes()].concat()).await?;
        stream.input.flush().await?;
        let received = stream.output.read_u64_le().await?;

        let lacking = (self.requests.saturating_sub(received) as usize).min(self.unanswered.len());
        self.unanswered.drain(..self.unanswered.len() - lacking);
        self.requests = received + lacking as u64;
        for frames in &self.unanswered {
            stream.input.write_all(frames).await?;
        }
        stream.input.flush().await?;
        Ok(stream)
    }
}
