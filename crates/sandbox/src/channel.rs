//! The worker's end of the stream to a supervisor.

use std::{io, time::Duration};

use bytes::Bytes;
use loopyard_time::{Stopwatch, timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    backend::{Link, Stream},
    reconnection::Reconnection,
    supervisor::{
        frames::{self, Decoder, MAX_FRAME_BYTES},
        messages::{Codec, Request, Response},
    },
};

/// Most responses fit in this many bytes, and every open sandbox holds a buffer.
const BUFFER_BYTES: usize = 16 << 10;

/// So many connections in a row may break with nothing said on them before the sandbox counts as lost.
const MAX_SILENT_CONNECTIONS: u32 = 20;

pub(crate) struct Channel {
    stream: Option<Stream>,
    /// Set if the supervisor outlives its stream.
    reconnection: Option<Reconnection>,
    silent_connections: u32,
    decoder: Decoder,
    buffer: Vec<u8>,
    /// How long the stream may stand still before it counts as broken.
    pub(crate) patience: Duration,
    /// How long it has been without a stream, in all.
    pub(crate) time_away: Duration,
}

impl Channel {
    pub(crate) fn new(link: Link, patience: Duration) -> Self {
        let (stream, reconnection) = match link {
            Link::Stream(stream) => (Some(stream), None),
            Link::Dialer(dialer) => (None, Some(Reconnection::new(dialer))),
        };
        Self {
            stream,
            reconnection,
            silent_connections: 0,
            decoder: Decoder::default(),
            buffer: vec![0; BUFFER_BYTES],
            patience,
            time_away: Duration::ZERO,
        }
    }

    pub(crate) async fn send(&mut self, request: Request) -> io::Result<()> {
        let mut message = Vec::new();
        request.put(&mut message);
        let frames = Bytes::from(frames::encode(&message));
        // It may be a workspace, and the wait may be long.
        drop((request, message));

        if let Some(reconnection) = &mut self.reconnection {
            reconnection.note_request(frames.clone());
        }
        let since = Stopwatch::start();
        match self.write(&frames).await {
            Ok(()) => Ok(()),
            Err(error) => self.reconnect(error, since).await,
        }
    }

    /// Waits for the next response. Dropping the future loses nothing.
    pub(crate) async fn receive(&mut self) -> io::Result<Response> {
        loop {
            if let Some(message) = self.decoder.pop()? {
                self.reconnection.iter_mut().for_each(Reconnection::note_response);
                return Response::take(&mut &message[..]);
            }
            let since = Stopwatch::start();
            if let Err(error) = self.read().await {
                self.reconnect(error, since).await?;
            }
        }
    }

    async fn write(&mut self, frames: &[u8]) -> io::Result<()> {
        let input = &mut self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.input;
        for piece in frames.chunks(MAX_FRAME_BYTES) {
            within(self.patience, input.write_all(piece)).await?;
        }
        within(self.patience, input.flush()).await
    }

    async fn read(&mut self) -> io::Result<()> {
        let output = &mut self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.output;
        match within(self.patience, output.read(&mut self.buffer)).await? {
            0 => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the stream ended")),
            count => self.decoder.push(&self.buffer[..count]),
        }
        self.silent_connections = 0;
        Ok(())
    }

    /// Replaces a stream that has done nothing `since` some time, if that can be done.
    async fn reconnect(&mut self, error: io::Error, since: Stopwatch) -> io::Result<()> {
        let Some(reconnection) = &mut self.reconnection else { return Err(error) };
        if self.silent_connections >= MAX_SILENT_CONNECTIONS {
            return Err(error);
        }
        (self.stream, self.decoder) = (None, Decoder::default());
        self.stream = Some(reconnection.connect().await?);
        self.silent_connections += 1;
        self.time_away += since.elapsed();
        Ok(())
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = || io::Error::new(io::ErrorKind::TimedOut, format!("it was silent for {patience:?}"));
    timeout(patience, work).await.ok_or_else(silent)?
}
