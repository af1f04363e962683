//! Cuts a stream of server-sent events into their data. The APIs repeat each event's name there.
//!
//! The usual crate panics at a byte-order mark, and takes quadratic time over a long line.

use std::mem;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The part of a stream that has come so far.
#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    /// Each line of the present event's data, with a line feed.
    data: Vec<u8>,
    /// Whether the last byte was a carriage return, after which a line feed ends no further line.
    is_after_return: bool,
}

impl Events {
    /// Takes in a piece of the stream, and returns the data of the events that it completes.
    pub fn push(&mut self, mut piece: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        while let [first, rest @ ..] = piece {
            if mem::take(&mut self.is_after_return) && *first == b'\n' {
                piece = rest;
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', piece) else { break };

            self.line.extend_from_slice(&piece[..end]);
            events.extend(self.end_line());
            self.is_after_return = piece[end] == b'\r';
            piece = &piece[end + 1..];
        }
        self.line.extend_from_slice(piece);
        events
    }

    /// How many bytes have come of an event that is not complete.
    pub fn pending_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    fn end_line(&mut self) -> Option<String> {
        let line = mem::take(&mut self.line);
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
        if line.is_empty() {
            let data = mem::take(&mut self.data);
            return data.strip_suffix(b"\n").map(|data| String::from_utf8_lossy(data).into_owned());
        }

        if let Some([b':', b' ', value @ ..] | [b':', value @ ..] | value @ []) = line.strip_prefix(b"data") {
            self.data.extend_from_slice(value);
            self.data.push(b'\n');
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_come_out_as_they_were_sent_whatever_ends_their_lines_and_wherever_the_stream_is_cut(
            sent in prop::collection::vec("[ a:é\n]{0,12}", 0..5),
            start in "\u{feff}?",
            other_field in "|: ping|event: delta|id: 1|database: 2",
            end in "\n|\r|\r\n",
            size in 1..20_usize,
        ) {
            let lines = |data: &String| data.split('\n').map(|line| format!("data: {line}{end}")).collect::<String>();
            let stream: String = sent.iter().map(|data| format!("{}{other_field}{end}{end}", lines(data))).collect();
            let stream = format!("{start}{stream}data: unfinished{end}");

            let mut events = Events::default();
            let found: Vec<_> = stream.as_bytes().chunks(size).flat_map(|piece| events.push(piece)).collect();

            prop_assert_eq!(found, sent);
        }
    }
}
