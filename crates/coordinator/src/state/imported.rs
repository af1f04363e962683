//! The rows of a sweep that was run elsewhere. They stay as the journal has them, at a tenth of their size as rows.

use bytes::Bytes;
use loopyard_api::{Wire, pb};
use loopyard_core::{Change, Event, Row};
use prost::Message;

#[derive(Clone, Default)]
pub(crate) struct Imported {
    /// Each entry's payload, after the index of its first row.
    entries: Vec<(u64, Bytes)>,
    len: u64,
}

impl Imported {
    /// Adds the payload of an entry that has been read, and holds so many rows.
    pub(crate) fn add(&mut self, payload: Bytes, rows: usize) {
        self.entries.push((self.len, payload));
        self.len += rows as u64;
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The rows from an index on, each with its own.
    pub(crate) fn rows(&self, from: u64) -> impl Iterator<Item = (u64, Row)> {
        let start = self.entries.partition_point(|(first, _)| *first <= from).saturating_sub(1);
        let rows = self.entries[start..].iter().flat_map(|(first, payload)| (*first..).zip(rows_in(payload)));
        rows.skip_while(move |(index, _)| *index < from)
    }
}

fn rows_in(payload: &Bytes) -> Vec<Row> {
    match pb::Event::decode(payload.clone()).map(Event::from_wire) {
        Ok(Ok(Event { change: Change::Imported { rows }, .. })) => rows,
        _ => unreachable!("the same bytes were read as an import when they were added"),
    }
}
