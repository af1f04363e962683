//! Streams that break, which no real backend does on demand.

use async_trait::async_trait;
use loopyard_core::Network;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::*;
use crate::{
    backend::{BridgeRoute, Stream, SupervisorExit},
    network::gate::Gate,
    supervisor::{frames, messages::Codec},
};

struct Nothing;

#[async_trait]
impl SandboxHandle for Nothing {
    async fn autopsy(&mut self) -> SupervisorExit {
        SupervisorExit::default()
    }

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        Ok(())
    }
}

fn framed(response: &Response) -> Vec<u8> {
    let mut message = Vec::new();
    response.put(&mut message);
    frames::encode(&message)
}

/// A sandbox whose supervisor says these bytes, and a stream of what it is asked.
async fn hearing(bytes: &[u8]) -> (Result<Sandbox, SandboxError>, DuplexStream) {
    let (input, asked) = tokio::io::duplex(1 << 20);
    let output = Box::pin(io::Cursor::new(bytes.to_vec()));
    (attach(Stream { output, input: Box::pin(input) }).await, asked)
}

async fn attach(stream: Stream) -> Result<Sandbox, SandboxError> {
    let patience = Duration::from_millis(50);
    let wiring = Wiring {
        workdir: "/repo".into(),
        env: BTreeMap::new(),
        usual_user: None,
        patience,
        removals: TaskTracker::new(),
        observer: Box::new(|_| {}),
        network: NetworkAccess {
            gate: Gate::new(Network::Off, BTreeSet::new(), false, Default::default(), None).into(),
            route: BridgeRoute::Socket(Default::default()),
            is_proxied: false,
            names: Default::default(),
            bridge: None,
            token: None,
        },
        secrets: TaskSecrets::default(),
    };
    Sandbox::attach(Link::Stream(stream), Box::new(Nothing), wiring).await
}

#[tokio::test]
async fn a_handshake_that_hangs_names_its_phase() {
    let (mut supervisor, stream) = tokio::io::duplex(64);
    let (output, input) = tokio::io::split(stream);
    supervisor.write_all(&frames::HEARTBEAT).await.unwrap();

    let error = attach(Stream { output: Box::pin(output), input: Box::pin(input) }).await.err().unwrap();

    assert_eq!(error.to_string(), "the sandbox failed while starting: it was silent for 50ms");
}

#[tokio::test]
async fn a_stream_that_drops_before_the_exit_status_is_an_error_and_the_command_is_sent_once() {
    let (sandbox, mut asked) = hearing(&framed(&Response::Ready(Usage::default()))).await;
    let command = Command { script: "make deploy", timeout: Duration::from_secs(1), keep: 100, env: &[] };

    let error = sandbox.unwrap().run(command).await.unwrap_err();

    assert_eq!(error.to_string(), "the sandbox failed while running a command: the stream ended");
    let mut sent = Vec::new();
    asked.read_to_end(&mut sent).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&sent).matches("make deploy").count(), 1);
}

#[tokio::test]
async fn a_transfer_that_is_cut_shortened_or_garbled_is_never_taken_for_whole() {
    let whole = framed(&Response::Content(vec![7; 3 << 20]));
    let frame = frames::MAX_FRAME_BYTES + frames::HEARTBEAT.len();
    let mut garbled = whole.clone();
    garbled[2_000_000] ^= 1;

    for (stream, reason) in [
        (whole[..whole.len() / 2].to_vec(), "the stream ended"),
        ([&whole[..frame], &whole[2 * frame..]].concat(), "wrong length or hash"),
        (garbled, "wrong length or hash"),
        (vec![1, 1, 0, 16, 0], "a frame is too long"),
    ] {
        let (sandbox, _asked) = hearing(&[framed(&Response::Ready(Usage::default())), stream].concat()).await;

        let error = sandbox.unwrap().read("file", u64::MAX).await.unwrap_err().to_string();

        assert!(error.contains("while reading a file") && error.contains(reason), "{error}");
    }
}
