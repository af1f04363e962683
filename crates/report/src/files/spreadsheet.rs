//! Results as CSV.

use std::io::{self, Write};

use csv::{ReaderBuilder, StringRecord, Trim};
use loopyard_core::{JsonMap, Refusal, Row, Source};
use serde_json::Value;

use super::{NEEDED, NEEDED_HELP, Rows, cells};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many lines of titles and remarks may stand above the header.
const MAX_PREAMBLE_LINES: usize = 20;

/// A spreadsheet would run a cell that starts with one of these, unless an apostrophe comes first. The
/// apostrophe is among them so that reading can always undo what writing did.
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// Writes rows as CSV. Lists and tables are JSON within their cells.
pub fn write_csv(rows: &[Row], out: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(cells::FIELDS.keys())?;
    for row in rows {
        writer.write_record(cells::to_fields(row).into_values().map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) if text.starts_with(FORMULA_STARTS) => format!("'{text}"),
            Value::String(text) => text,
            other => other.to_string(),
        }))?;
    }
    writer.flush()
}

struct Header {
    /// Its line, from 1.
    line: usize,
    delimiter: u8,
    names: Vec<String>,
}

pub(super) fn read(rows: &mut Rows<'_>) -> Result<(), Refusal> {
    let source = rows.source;
    let header = find_header(source)?;
    let start: usize = source.text().split_inclusive('\n').take(header.line).map(str::len).sum();
    let body = &source.text()[start..];

    for record in records(body, header.delimiter) {
        let record = record.map_err(|error| Refusal::of(source.path(), error))?;
        // A record's position is that of the blank lines before it.
        let (offset, line) =
            record.position().map_or((0, 1), |position| (position.byte() as usize, position.line() as usize));
        let line = header.line + line + body.bytes().skip(offset).take_while(|byte| *byte == b'\n').count();

        let is_header_again = record.iter().map(cells::field_name).eq(header.names.iter().cloned());
        if !is_header_again && record.iter().any(|cell| !cell.is_empty()) {
            let fields = header
                .fields(&record)
                .map_err(|(message, help)| source.refuse_line(line, message).help(help))?;
            rows.add(line, fields)?;
        }
    }
    Ok(())
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    reader
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
        .into_records()
}

/// The first line that, split at some delimiter, names the most of the needed columns.
fn find_header(source: &Source) -> Result<Header, Refusal> {
    let split = |(line, text): (usize, &str)| {
        DELIMITERS.map(|delimiter| {
            let record = records(text, delimiter).next().and_then(Result::ok).unwrap_or_default();
            Header { line, delimiter, names: record.iter().map(cells::field_name).collect() }
        })
    };
    let candidates = (1..=MAX_PREAMBLE_LINES).zip(source.text().lines()).flat_map(split);
    let header = candidates.min_by_key(|header| header.missing().count());
    let header = header.ok_or_else(|| Refusal::of(source.path(), "the file is empty").help(NEEDED_HELP))?;

    if let Some(missing) = header.missing().next() {
        return Err(source
            .refuse_line(header.line, format!("there is no column `{missing}`"))
            .help(NEEDED_HELP));
    }
    let is_repeated = |name: &&String| {
        cells::FIELDS.contains_key(*name) && header.names.iter().filter(|other| other == name).count() > 1
    };
    if let Some(name) = header.names.iter().find(is_repeated) {
        return Err(source
            .refuse_line(header.line, format!("there are two columns `{name}`"))
            .help("Remove one."));
    }
    Ok(header)
}

impl Header {
    fn missing(&self) -> impl Iterator<Item = &'static str> {
        NEEDED.into_iter().filter(|needed| self.names.iter().all(|name| name != needed))
    }

    fn fields(&self, record: &StringRecord) -> Result<JsonMap, cells::Flaw> {
        if record.iter().skip(self.names.len()).any(|cell| !cell.is_empty()) {
            let message = format!("the row has {} cells, and the header {}", record.len(), self.names.len());
            return Err((message, "Put quotes around a cell that holds the delimiter."));
        }

        let field = |(name, cell): (&String, &str)| {
            let text = cell
                .strip_prefix('\'')
                .filter(|rest| rest.starts_with(FORMULA_STARTS))
                .unwrap_or(cell)
                .to_owned();
            let text = if self.delimiter == b',' { text } else { cells::with_decimal_point(name, text)? };
            Ok((name.clone(), Value::String(text)))
        };
        self.names.iter().zip(record).map(field).collect()
    }
}
