//! How messages cross the stream between a worker and a supervisor. Both sides compile this file.
//!
//! A frame is a kind, a length and up to [`MAX_FRAME_BYTES`] of data. A message is some `PART` frames and
//! an `END` frame that holds its length and hash, so one that was cut or garbled is never acted on.

use std::{
    hash::{DefaultHasher, Hasher},
    io,
};

/// The most data in one frame. Proxies in front of container engines choke on more.
pub const MAX_FRAME_BYTES: usize = 1 << 20;

/// The longest message, which has room for the largest report of tests.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

const HEADER_BYTES: usize = 5;
const PART: u8 = 1;
const END: u8 = 2;
const PULSE: u8 = 3;

/// A frame that only keeps a silent stream open.
pub const HEARTBEAT: [u8; HEADER_BYTES] = [PULSE, 0, 0, 0, 0];

/// Both sides are built by one compiler in one build, so the standard hasher agrees with itself.
fn seal(message: &[u8]) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    hasher.write(message);
    [(message.len() as u64).to_le_bytes(), hasher.finish().to_le_bytes()].concat()
}

/// The frames that carry a message.
pub fn encode(message: &[u8]) -> Vec<u8> {
    let seal = seal(message);
    let frames = message.chunks(MAX_FRAME_BYTES).map(|part| (PART, part)).chain([(END, &seal[..])]);

    let mut stream = Vec::with_capacity(message.len() + 1024);
    for (kind, data) in frames {
        stream.push(kind);
        stream.extend_from_slice(&(data.len() as u32).to_le_bytes());
        stream.extend_from_slice(data);
    }
    stream
}

/// Gathers messages from a stream, however it is cut up.
#[derive(Default)]
pub struct Decoder {
    unread: Vec<u8>,
    message: Vec<u8>,
}

impl Decoder {
    /// Takes in bytes from the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// The next message, if all of it has come.
    pub fn pop(&mut self) -> io::Result<Option<Vec<u8>>> {
        while let Some(&[kind, a, b, c, d]) = self.unread.first_chunk() {
            let length = u32::from_le_bytes([a, b, c, d]) as usize;
            if length > MAX_FRAME_BYTES || self.message.len() + length > MAX_MESSAGE_BYTES {
                return Err(garbled("a frame is too long"));
            }
            let Some(data) = self.unread.get(HEADER_BYTES..HEADER_BYTES + length) else { break };

            match kind {
                PART => self.message.extend_from_slice(data),
                END if data != seal(&self.message) => {
                    return Err(garbled("a message has the wrong length or hash"));
                }
                END | PULSE => {}
                _ => return Err(garbled("a frame is of an unknown kind")),
            }
            self.unread.drain(..HEADER_BYTES + length);

            if kind == END {
                self.unread.shrink_to(0);
                return Ok(Some(std::mem::take(&mut self.message)));
            }
        }
        Ok(None)
    }
}

/// The error for a stream that does not follow the protocol.
pub fn garbled(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
