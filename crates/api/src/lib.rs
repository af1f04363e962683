//! The `loopyard.v1` API: code generated from `proto/`, its conversions, and a client.

#[macro_use]
mod wire;

mod browsing;
mod client;
mod convert;
mod figures;
mod results;
mod schedules;
mod transport;

use loopyard_core::VERSION;

pub use browsing::{Fleet, Listed};
pub use client::{Client, Submitted};
pub use results::{Page, TrialFilter};
pub use transport::{Bearer, Credentials, Transport};
pub use wire::{Malformed, Wire};

/// The generated messages, clients and servers.
#[allow(missing_docs, clippy::all)]
pub mod pb {
    tonic::include_proto!("loopyard.v1");
}

/// The API's descriptors, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest message, in bytes. A plan holds every instruction and prompt, and can pass tonic's 4 MiB.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The largest piece of a blob that travels in one message, in bytes.
pub const CHUNK_BYTES: usize = 1 << 20;

/// Cuts a blob into the pieces that it travels in.
pub fn chunks(mut blob: bytes::Bytes) -> impl Iterator<Item = bytes::Bytes> {
    std::iter::from_fn(move || (!blob.is_empty()).then(|| blob.split_to(blob.len().min(CHUNK_BYTES))))
}

/// Whether a call failed on its way, so that making it again may succeed.
pub fn is_transient(status: &tonic::Status) -> bool {
    use tonic::Code::{Cancelled, DeadlineExceeded, Unavailable, Unknown};
    let from_transport = std::error::Error::source(status).is_some();
    from_transport || matches!(status.code(), Unavailable | Cancelled | DeadlineExceeded | Unknown)
}

/// Refuses a peer of another release, which could pass over a part of a plan or a job, and so give a wrong result.
pub fn require_same_version(peer: &str, version: &str) -> Result<(), tonic::Status> {
    if version == VERSION {
        return Ok(());
    }
    let theirs = if version.is_empty() { "an earlier release".into() } else { format!("version {version}") };
    Err(tonic::Status::failed_precondition(format!(
        "the {peer} runs {theirs} of Loopyard, and not {VERSION}. Install the same release on both"
    )))
}
