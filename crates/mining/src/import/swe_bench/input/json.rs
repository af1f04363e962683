//! Records as JSON Lines, as a JSON list, or as a JSON object by `instance_id`.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use loopyard_core::{InputError, Source, decoder, text};
use serde_json::Value;

use super::{HELP, Visit, record};

/// Finds where each outermost object ends, so that only one is in memory at a time.
struct Objects<'a, R> {
    path: &'a Path,
    reader: R,
    line: usize,
    is_in_list: bool,
}

/// How far into an object a byte is.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

pub(super) fn for_each(path: &Path, file: File, visit: Visit<'_>) -> Result<(), InputError> {
    let mut objects = Objects { path, reader: BufReader::new(decoder(file)), line: 1, is_in_list: false };
    while let Some((line, bytes)) = objects.next()? {
        let refuse = |line, message| InputError::at(path, line, "", message).help(HELP);
        let object = serde_json::from_slice(&bytes).map_err(|error| {
            refuse(line + error.line().max(1) - 1, format!("this is not valid JSON: {error}"))
        })?;
        let values = match object {
            Value::Object(by_id) if by_id.values().all(Value::is_object) => by_id.into_values().collect(),
            only => vec![only],
        };
        for value in values {
            visit(record(value).map_err(|message| refuse(line, message))?)?;
        }
    }
    Ok(())
}

impl<R: BufRead> Objects<'_, R> {
    /// The next object's first line, and its text.
    fn next(&mut self) -> Result<Option<(usize, Vec<u8>)>, InputError> {
        if !self.skip_to_object()? {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let mut nesting = Nesting::default();
        loop {
            let chunk = self.chunk()?;
            let end = chunk.iter().position(|byte| nesting.is_closed_by(*byte));
            let taken = end.map_or(chunk.len(), |end| end + 1);
            bytes.extend(&chunk[..taken]);
            self.reader.consume(taken);

            if end.is_some() || taken == 0 {
                let first = self.line;
                self.line += bytes.iter().filter(|byte| **byte == b'\n').count();
                return Ok(Some((first, bytes)));
            }
            if bytes.len() as u64 > Source::MAX_DATA_BYTES {
                return Err(
                    self.refuse(format!("this record is over {}", text::size(Source::MAX_DATA_BYTES)))
                );
            }
        }
    }

    /// Whether there is another.
    fn skip_to_object(&mut self) -> Result<bool, InputError> {
        loop {
            match (self.chunk()?.first().copied(), self.is_in_list) {
                (Some(b'{'), _) => return Ok(true),
                (None, false) => return Ok(false),
                (None, true) => return Err(self.refuse("this is not valid JSON: the list never ends".into())),
                (Some(b'['), false) | (Some(b']'), true) => self.is_in_list = !self.is_in_list,
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b'\r'), _) | (Some(b','), true) => {}
                _ => return Err(self.refuse("this is not valid JSON: a record must be an object".into())),
            }
            self.reader.consume(1);
        }
    }

    fn chunk(&mut self) -> Result<&[u8], InputError> {
        self.reader
            .fill_buf()
            .map_err(|error| InputError::of(self.path, format!("cannot read the file: {error}")))
    }

    fn refuse(&self, message: String) -> InputError {
        InputError::at(self.path, self.line, "", message).help(HELP)
    }
}

impl Nesting {
    fn is_closed_by(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'{' if !self.is_in_string => self.depth += 1,
            b'}' if !self.is_in_string => self.depth -= 1,
            _ => {}
        }
        self.depth == 0
    }
}
