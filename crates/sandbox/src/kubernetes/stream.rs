//! A container's standard streams, reached by attaching to it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use loopyard_cluster::ClusterError;
use tokio::io::{self, AsyncReadExt, DuplexStream};
use tokio_util::task::AbortOnDropHandle;

use crate::backend::LastWords;

/// Each pipe's size in bytes. The client's own 1 KiB would send a workspace in as many messages.
const PIPE_BYTES: usize = 64 << 10;

/// An open connection to a container. Dropping it closes that container's input.
pub(super) struct Attachment {
    pub(super) said: Arc<LastWords>,
    _pump: AbortOnDropHandle<()>,
}

/// Attaches, and returns the container's input and output as one stream, which breaks when the connection does.
pub(super) async fn attach(
    pods: &Api<Pod>,
    pod: &str,
    container: &str,
) -> Result<(DuplexStream, Attachment), ClusterError> {
    let streams = AttachParams::default().container(container).stdin(true).stdout(true).stderr(true);
    let streams = streams.max_stdin_buf_size(PIPE_BYTES).max_stdout_buf_size(PIPE_BYTES);
    let mut process = ClusterError::within(pods.attach(pod, &streams)).await?;
    let (Some(mut input), Some(mut output), Some(mut errors)) =
        (process.stdin(), process.stdout(), process.stderr())
    else {
        return Err(ClusterError::Unreachable("it gave no streams".into()));
    };

    let (ours, theirs) = io::duplex(PIPE_BYTES);
    let said = Arc::new(LastWords::default());
    let heard = Arc::clone(&said);

    // The client's own input would take bytes in silence, and then block, once the connection is gone.
    let pump = tokio::spawn(async move {
        let (mut requests, mut responses) = io::split(theirs);
        // Standard error that nobody reads would stall the output.
        let listen = async {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                heard.push(&buffer[..count]);
            }
        };
        tokio::select! {
            _ = io::copy(&mut requests, &mut input) => {}
            _ = async { tokio::join!(io::copy(&mut output, &mut responses), listen) } => {}
        }
        drop(process);
    });
    Ok((ours, Attachment { said, _pump: AbortOnDropHandle::new(pump) }))
}
