//! A file's text as it is read, so that a large one is never whole in memory.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use loopyard_core::{InputError, decoder, text};

/// The longest line, in bytes. A file whose lines end in a bare carriage return is read as one.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// How much is read at once.
const BUFFER_BYTES: usize = 64 << 10;

/// The lines of a file in UTF-8 or UTF-16, each ending in a line feed however it ended.
pub(super) struct Text<'a> {
    path: &'a Path,
    bytes: Box<dyn BufRead + 'a>,
    /// The bytes of the last line.
    line: Vec<u8>,
    /// What has been decoded, and how much of that has been handed on.
    ready: String,
    taken: usize,
    lines: usize,
    /// Whether a read has found nothing more.
    pub(super) has_ended: bool,
}

impl<'a> Text<'a> {
    pub(super) fn open(path: &'a Path, bytes: impl Read + 'a) -> Self {
        let bytes = Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder(bytes)));
        Self { path, bytes, line: Vec::new(), ready: String::new(), taken: 0, lines: 0, has_ended: false }
    }

    /// Decodes the file's next line, if it has one.
    fn decode(&mut self) -> Result<bool, InputError> {
        self.line.clear();
        let length = self.bytes.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line);
        if length.map_err(|error| InputError::of(self.path, format!("cannot read the file: {error}")))? == 0 {
            return Ok(false);
        }
        self.lines += 1;
        if self.line.len() as u64 > MAX_LINE_BYTES {
            let message = format!("the line is longer than {}", text::size(MAX_LINE_BYTES));
            return Err(InputError::at(self.path, self.lines, "", message).help(super::cells::NEEDED_HELP));
        }

        let refusal = |_| {
            InputError::at(self.path, self.lines, "", "the file is not UTF-8")
                .help("Save it with the encoding UTF-8.")
        };
        let line = str::from_utf8(&self.line).map_err(refusal)?;
        let line = line.strip_suffix('\n').unwrap_or(line);
        let line = line.strip_suffix('\r').unwrap_or(line);
        match memchr::memchr(b'\r', line.as_bytes()) {
            Some(_) => self.ready.push_str(&line.replace('\r', "\n")),
            None => self.ready.push_str(line),
        }
        self.ready.push('\n');
        Ok(true)
    }

    /// The lines that come next, up to and with so many that are not blank. They are still to be read.
    pub(super) fn ahead(&mut self, lines: usize) -> Result<&str, InputError> {
        let mut found = 0;
        while found < lines {
            let before = self.ready.len();
            if !self.decode()? {
                break;
            }
            found += usize::from(!self.ready[before..].trim().is_empty());
        }
        Ok(&self.ready[self.taken..])
    }

    /// The next line, with its line feed.
    pub(super) fn line(&mut self) -> Result<Option<&str>, InputError> {
        let length = memchr::memchr(b'\n', self.waiting()?).map(|end| end + 1);
        self.taken += length.unwrap_or_default();
        Ok(length.map(|length| &self.ready[self.taken - length..self.taken]))
    }

    fn waiting(&mut self) -> Result<&[u8], InputError> {
        if self.taken == self.ready.len() {
            self.ready.clear();
            self.taken = 0;
            self.decode()?;
        }
        Ok(&self.ready.as_bytes()[self.taken..])
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.waiting().map_err(io::Error::other)?.read(buffer)?;
        self.taken += length;
        self.has_ended = length == 0;
        Ok(length)
    }
}
