//! The protocol between a worker and a supervisor, in both directions.

#[path = "../../sandbox/supervisor/frames.rs"]
#[allow(dead_code, unreachable_pub)]
mod frames;
#[path = "../../sandbox/supervisor/messages.rs"]
#[allow(dead_code, unreachable_pub)]
mod messages;

use std::fmt::Debug;

use self::{
    frames::Decoder,
    messages::{Codec, Request, Response},
};
use crate::piece_bytes;

pub(crate) fn read(input: &[u8]) {
    let piece = piece_bytes(input);
    assert_eq!(messages_in(input, piece), messages_in(input, usize::MAX));

    // No fuzzer would find a frame's hash, so the input is taken as a message too.
    let framed = [&frames::HEARTBEAT[..], &frames::encode(input)].concat();
    assert_eq!(messages_in(&framed, piece), (vec![input.to_vec()], false));
    round_trip::<Request>(input);
    round_trip::<Response>(input);
}

/// The messages in a stream, and whether it then turned out to be garbled.
fn messages_in(stream: &[u8], piece_bytes: usize) -> (Vec<Vec<u8>>, bool) {
    let (mut decoder, mut messages) = (Decoder::default(), Vec::new());
    for piece in stream.chunks(piece_bytes) {
        decoder.push(piece);
        loop {
            match decoder.pop() {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(_) => return (messages, true),
            }
        }
    }
    (messages, false)
}

fn round_trip<T: Codec + Debug + PartialEq>(mut input: &[u8]) {
    let Ok(message) = T::take(&mut input) else { return };
    let mut written = Vec::new();
    message.put(&mut written);

    assert_eq!(T::take(&mut &written[..]).unwrap(), message);
    assert!(T::take(&mut &written[..written.len() - 1]).is_err());
}
