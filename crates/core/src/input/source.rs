//! A file that a user wrote, and refusals that point into it.

use std::{
    fmt,
    fs::File,
    io::{self, ErrorKind, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::{InputError, text};

/// A line with one of these may hold a key, and is not quoted in a message that could end up in a log.
const SECRET_WORDS: [&str; 6] = ["api_key", "api-key", "apikey", "authorization", "password", "secret"];

/// The text of a user's file, with its path.
#[derive(Debug, Clone)]
pub struct Source {
    path: PathBuf,
    text: String,
    bounds: Option<PathBuf>,
}

impl Source {
    /// The most that a file which people write may hold, in bytes: a sweep, a task, a prompt.
    pub const MAX_BYTES: u64 = 64 << 20;

    /// The most for a data set, such as questions, instances or predictions.
    pub const MAX_DATA_BYTES: u64 = 1 << 30;

    /// Reads a file that people write.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::new(path, read_at_most(path, Self::MAX_BYTES))
    }

    /// Reads a data set.
    pub fn read_data(path: &Path) -> Result<Self, InputError> {
        Self::new(path, read_at_most(path, Self::MAX_DATA_BYTES))
    }

    /// Decodes what came of reading a file: UTF-8, or UTF-16 with a byte-order mark, as Windows saves it.
    pub fn new(path: &Path, read: io::Result<Vec<u8>>) -> Result<Self, InputError> {
        let bytes = read.map_err(|error| match error.kind() {
            ErrorKind::IsADirectory => {
                InputError::of(path, "this is a folder").help("Name the file in it, such as sweep.toml.")
            }
            ErrorKind::FileTooLarge => {
                InputError::of(path, error).help("Check that it is the file that you meant, or split it.")
            }
            _ => InputError::of(path, format!("cannot read the file: {error}"))
                .help("Check the path and its permissions."),
        })?;
        let mut decoded = Vec::with_capacity(bytes.len());
        decoder(bytes.as_slice()).read_to_end(&mut decoded).map_err(|error| InputError::of(path, error))?;

        let text = String::from_utf8(decoded).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
            InputError::at(path, line, "", "the file is not UTF-8").help("Save it with the encoding UTF-8.")
        })?;
        Ok(Self { path: path.to_owned(), text: text.replace("\r\n", "\n").replace('\r', "\n"), bounds: None })
    }

    /// The same file, which may name nothing outside a folder.
    #[must_use]
    pub fn within(self, folder: PathBuf) -> Self {
        Self { bounds: Some(folder), ..self }
    }

    /// That folder.
    pub fn bounds(&self) -> Option<&Path> {
        self.bounds.as_deref()
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's text, with line feeds for its line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The folder that paths in the file are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// A refusal of the line where this range of bytes starts.
    pub fn refuse(&self, span: Range<usize>, message: impl fmt::Display) -> InputError {
        let before = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        self.refuse_line(before + 1, message)
    }

    /// A refusal of a line, counted from 1.
    pub fn refuse_line(&self, line: usize, message: impl fmt::Display) -> InputError {
        let excerpt = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let may_be_secret = SECRET_WORDS.iter().any(|word| excerpt.to_lowercase().contains(word));
        InputError::at(&self.path, line, if may_be_secret { "" } else { excerpt }, message)
    }

    /// Reads the file as TOML.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        toml::from_str(&self.text).map_err(|error| {
            let (message, help) = explain(error.message());
            self.refuse(error.span().unwrap_or_default(), message).help(help)
        })
    }

    /// Reads the file as JSON.
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        serde_json::from_str(&self.text)
            .map_err(|error| self.refuse_line(error.line().max(1), json_flaw(&error)))
    }

    /// Reads each line that is not blank as JSON, and gives its number with it.
    pub fn parse_json_lines<T: DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<(usize, T), InputError>> {
        let lines = (1..).zip(self.text.lines()).filter(|(_, text)| !text.trim().is_empty());
        lines.map(|(line, text)| match serde_json::from_str(text) {
            Ok(value) => Ok((line, value)),
            Err(error) => Err(self.refuse_line(line, json_flaw(&error))),
        })
    }
}

/// Drops a byte-order mark, and turns UTF-16 that has one into UTF-8. Other bytes pass through unchecked.
pub fn decoder(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads a whole file, unless it has more than so many bytes.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());

    // A pipe or a device has no size, and may have no end.
    if file.metadata()?.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it holds more than {}", text::size(limit)),
        ));
    }
    Ok(bytes)
}

/// The refusal names the line, so only the column is kept of the place.
fn json_flaw(error: &serde_json::Error) -> String {
    let whole = error.to_string();
    let flaw = text::shorten(whole.rsplit_once(" at line ").map_or(&whole, |(flaw, _)| flaw), 300);
    if error.is_data() {
        flaw
    } else {
        format!("this is not valid JSON: {flaw}, at column {}", error.column())
    }
}

/// Turns serde's wording into a message and a remedy.
fn explain(message: &str) -> (String, String) {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let first = quoted.next().unwrap_or_default();
    let is_mistyped = message.starts_with("invalid type") || message.starts_with("invalid value");

    if message.starts_with("unknown field") {
        (format!("unknown key `{first}`"), text::key_choices(first, quoted))
    } else if message.starts_with("unknown variant") {
        (format!("unknown value `{first}`"), text::choices(first, quoted))
    } else if message.starts_with("missing field") {
        (format!("the key `{first}` is missing"), format!("Add `{first} = …` to this table."))
    } else if let Some((found, expected)) = message.split_once(", expected ").filter(|_| is_mistyped) {
        let plain = match expected {
            "u32" | "u64" | "a nonzero u32" | "a nonzero u64" => "a whole number above zero, without quotes",
            "i32" => "a whole number, without quotes",
            "f64" => "a number, without quotes",
            "a string" => "text in quotes",
            "a boolean" => "true or false",
            "a sequence" => "a list in [brackets], or for a list of tables, a [[double-bracketed]] heading",
            other if other == "a map" || other.starts_with("struct ") => "a table",
            other => other,
        };
        (found.to_owned(), format!("Write {plain}."))
    } else {
        let help = "Text stands in straight quotes, as does a name with a / or . in a heading: [models.\"lab/qwen\"]. \
                    A key is given once.";
        (format!("this is not valid TOML: {message}"), help.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        name: String,
        repeats: Option<u32>,
    }

    fn parse(bytes: &[u8]) -> Result<File, String> {
        let source = Source::new(Path::new("sweep.toml"), Ok(bytes.to_vec()));
        source.and_then(|source| source.parse()).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn a_misspelt_key_is_refused_with_its_line_and_the_likely_key() {
        assert_eq!(
            parse(b"name = 'a'\nrepeets = 3\n").unwrap_err(),
            "sweep.toml:2: unknown key `repeets`\n    | repeets = 3\n  help: Did you mean `repeats`?"
        );
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let text = "\u{feff}name = 'é'\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();

        assert_eq!(parse(text.as_bytes()).unwrap().name, "é");
        assert_eq!(parse(&utf16).unwrap().name, "é");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert!(
            parse(b"repeats = 1\nname = '\xe9'")
                .unwrap_err()
                .starts_with("sweep.toml:2: the file is not UTF-8")
        );
    }

    proptest! {
        #[test]
        fn text_is_the_same_in_each_encoding_and_with_each_line_end(text in "[^\r\u{feff}]*", end in "\n|\r\n|\r") {
            let saved = format!("\u{feff}{}", text.replace('\n', &end));
            let utf16 = |unit: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(unit).collect::<Vec<_>>();

            for bytes in [saved.clone().into(), saved[3..].into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                prop_assert_eq!(&Source::new(Path::new("file"), Ok(bytes)).unwrap().text, &text);
            }
        }
    }
}
