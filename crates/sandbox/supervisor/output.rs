//! The head and tail of a command's output.

use std::collections::VecDeque;

pub struct Output {
    half: usize,
    pub head: Vec<u8>,
    pub dropped: u64,
    pub tail: VecDeque<u8>,
}

impl Output {
    pub fn new(keep: usize) -> Self {
        Self { half: keep / 2, head: Vec::new(), dropped: 0, tail: VecDeque::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);

        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}
