//! The worker's end of the stream to a supervisor.

use std::{io, pin::Pin, time::Duration};

use loopyard_time::timeout;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::supervisor::{
    frames::{self, Decoder, MAX_FRAME_BYTES},
    messages::{Codec, Request, Response},
};

/// Most responses fit in this many bytes, and every open sandbox holds a buffer.
const BUFFER_BYTES: usize = 16 << 10;

/// How long a greeting may go unanswered before it is made again.
const GREETING_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Channel {
    output: Pin<Box<dyn AsyncRead + Send>>,
    input: Pin<Box<dyn AsyncWrite + Send>>,
    decoder: Decoder,
    buffer: Vec<u8>,
    /// How long the stream may stand still before the sandbox counts as lost.
    pub(crate) patience: Duration,
}

impl Channel {
    pub(crate) fn new(
        output: Pin<Box<dyn AsyncRead + Send>>,
        input: Pin<Box<dyn AsyncWrite + Send>>,
        patience: Duration,
    ) -> Self {
        Self { output, input, decoder: Decoder::default(), buffer: vec![0; BUFFER_BYTES], patience }
    }

    pub(crate) async fn send(&mut self, request: Request) -> io::Result<()> {
        let mut message = Vec::new();
        request.put(&mut message);
        let stream = frames::encode(&message);
        // It may be a workspace, and the wait may be long.
        drop((request, message));

        for piece in stream.chunks(MAX_FRAME_BYTES) {
            within(self.patience, self.input.write_all(piece)).await?;
        }
        within(self.patience, self.input.flush()).await
    }

    /// Greets the supervisor until it answers. A pod's runtime may pass input on before it passes output back.
    pub(crate) async fn greet(&mut self) -> io::Result<Response> {
        let patience = self.patience;
        let greeting = async {
            loop {
                self.send(Request::Hello).await?;
                if let Some(answer) = timeout(GREETING_INTERVAL, self.next()).await {
                    return answer;
                }
            }
        };
        within(patience, greeting).await
    }

    /// Waits for the next response, passing over late answers to greetings. Dropping the future loses nothing.
    pub(crate) async fn receive(&mut self) -> io::Result<Response> {
        loop {
            match self.next().await? {
                Response::Ready => {}
                response => return Ok(response),
            }
        }
    }

    async fn next(&mut self) -> io::Result<Response> {
        loop {
            if let Some(message) = self.decoder.pop()? {
                return Response::take(&mut &message[..]);
            }
            match within(self.patience, self.output.read(&mut self.buffer)).await? {
                0 => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the stream ended")),
                count => self.decoder.push(&self.buffer[..count]),
            }
        }
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = || io::Error::new(io::ErrorKind::TimedOut, format!("it was silent for {patience:?}"));
    timeout(patience, work).await.ok_or_else(silent)?
}
