//! The standard streams of a process in a pod.

use std::{
    io::ErrorKind,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{self, AsyncRead, AsyncReadExt, DuplexStream, ReadBuf, ReadHalf};
use tokio_util::task::AbortOnDropHandle;

use crate::backend::{StderrBuffer, Stream};

/// Each pipe's size in bytes. The client's own 1 KiB would send a workspace in as many messages.
const PIPE_BYTES: usize = 64 << 10;

/// A process's output, which keeps the connection open until it is dropped.
struct Output {
    pipe: ReadHalf<DuplexStream>,
    _pump: AbortOnDropHandle<()>,
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_read(context, buffer)
    }
}

/// Asks for all three streams in a container.
pub(super) fn parameters(container: &str) -> AttachParams {
    let streams = AttachParams::default().container(container).stdin(true).stdout(true).stderr(true);
    streams.max_stdin_buf_size(PIPE_BYTES).max_stdout_buf_size(PIPE_BYTES)
}

/// A process's input and output, which break when the connection does. Its standard error goes to `said`.
pub(super) fn of(mut process: AttachedProcess, said: Arc<StderrBuffer>) -> io::Result<Stream> {
    let (Some(mut input), Some(mut output), Some(mut errors)) =
        (process.stdin(), process.stdout(), process.stderr())
    else {
        return Err(ErrorKind::BrokenPipe.into());
    };
    let (ours, theirs) = io::duplex(PIPE_BYTES);

    // The client's own input would take bytes in silence, and then block, once the connection is gone.
    let pump = tokio::spawn(async move {
        let (mut requests, mut responses) = io::split(theirs);
        // Standard error that nobody reads would stall the output.
        let listen = async {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                said.push(&buffer[..count]);
            }
        };
        tokio::select! {
            _ = io::copy(&mut requests, &mut input) => {}
            _ = async { tokio::join!(io::copy(&mut output, &mut responses), listen) } => {}
        }
        drop(process);
    });

    let (pipe, input) = io::split(ours);
    Ok(Stream {
        output: Box::pin(Output { pipe, _pump: AbortOnDropHandle::new(pump) }),
        input: Box::pin(input),
    })
}
