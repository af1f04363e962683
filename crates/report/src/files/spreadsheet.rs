//! Results, and a report's figures, as CSV.

use std::io::{self, Read, Write};

use csv::{Reader, ReaderBuilder, StringRecord};
use loopyard_core::{InputError, JsonMap, Metric, Row, Source, text};
use serde::Serialize;
use serde_json::Value;

use super::{
    NEEDED, Rows, Text,
    cells::{self, Field, Kind, RowError},
};
use crate::{Report, files::cells::NEEDED_HELP};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many lines of titles and remarks may stand above the header.
pub(super) const MAX_PREAMBLE_LINES: usize = 20;

/// A spreadsheet would run a cell that starts with one of these, unless an apostrophe comes first. The
/// apostrophe is among them so that reading can always undo what writing did.
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// Writes rows as CSV. Lists and tables are JSON within their cells.
pub fn write_csv<R: Serialize + Default>(rows: &[R], out: impl Write) -> io::Result<()> {
    write(&cells::to_fields(&R::default()), rows.iter().map(cells::to_fields), out)
}

/// Writes a report's figures likewise, with a row for each arm in each setting, and control characters spelled out.
/// If it `is_compact`, it has only a leaderboard's columns.
pub fn write_figures(report: &Report, is_compact: bool, out: impl Write) -> io::Result<()> {
    const COMPACT: [&str; 12] = [
        "setting",
        "rank",
        "arm",
        "ssr",
        "ssr_low",
        "ssr_high",
        "successes",
        "flagged_successes",
        "unflagged_ssr",
        "graded",
        "trials",
        "cost_per_trial_usd",
    ];
    let shown = |arm| {
        let mut fields = cells::to_fields(arm);
        if is_compact {
            let own = ["evoscore", "evoscore_low", "evoscore_high"]
                .into_iter()
                .filter(|_| report.arms.iter().any(|it| it.evolution.evoscore.is_some()));
            let reward = ["mean_reward"]
                .into_iter()
                .filter(|_| report.settings.iter().any(|it| it.ranked_by == Metric::Reward));
            fields = COMPACT
                .into_iter()
                .chain(own)
                .chain(reward)
                .filter_map(|name| fields.remove_entry(name))
                .collect();
        }
        for value in fields.values_mut().filter(|value| value.is_string()) {
            *value = text::printable(value.as_str().unwrap_or_default()).into();
        }
        fields
    };
    write(&report.arms.first().map(shown).unwrap_or_default(), report.arms.iter().map(shown), out)
}

fn write(header: &JsonMap, rows: impl Iterator<Item = JsonMap>, out: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header.keys())?;
    for row in rows {
        writer.write_record(row.into_values().map(|value| match value {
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
    fields: Vec<Option<Field>>,
}

/// `head` is the start of the text.
pub(super) fn read(head: &Source, mut text: Text<'_>, rows: &mut Rows<'_>) -> Result<(), InputError> {
    let header = find_header(head)?;
    header
        .names
        .iter()
        .zip(&header.fields)
        .filter(|(_, field)| field.is_none())
        .for_each(|(name, _)| rows.pass_over(name));
    for _ in 0..header.line {
        text.line()?;
    }

    let (mut reader, mut record) = (reader(text, header.delimiter), StringRecord::new());
    while reader.read_record(&mut record).map_err(|error| unreadable(head, &error))? {
        if header.is_repeated_in(&record) || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        // The reader is now past the record, which may have had several lines.
        let inner_lines = memchr::memchr_iter(b'\n', record.as_slice().as_bytes()).count();
        let line = (header.line + reader.position().line() as usize)
            .saturating_sub(1 + inner_lines)
            .max(header.line + usize::from(!reader.get_ref().has_ended));

        // Every line ends in a line feed, so only a quote that is left open runs into the file's end.
        if reader.get_ref().has_ended {
            let refusal = InputError::at(head.path(), line + 1, "", "a quote on this line is never closed");
            return Err(refusal.help("Close it. Within quotes, write a quote twice."));
        }

        let added = header.row(&record, line, rows).and_then(|row| rows.add(line, row));
        let excerpt = || Vec::from_iter(&record).join(&char::from(header.delimiter).to_string());
        added.map_err(|flaw| rows.refuse(line, &excerpt(), flaw))?;
    }
    Ok(())
}

fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text)
}

fn unreadable(head: &Source, error: &csv::Error) -> InputError {
    let own = match error.kind() {
        csv::ErrorKind::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref::<InputError>()),
        _ => None,
    };
    own.cloned().unwrap_or_else(|| InputError::of(head.path(), error))
}

/// The first line that, split at some delimiter, names the most of the needed columns.
fn find_header(head: &Source) -> Result<Header, InputError> {
    let split = |(line, text): (usize, &str)| {
        DELIMITERS.map(|delimiter| {
            let record = reader(text.as_bytes(), delimiter)
                .into_records()
                .next()
                .and_then(Result::ok)
                .unwrap_or_default();
            let names: Vec<_> = record.iter().map(cells::field_name).collect();
            Header { line, delimiter, fields: names.iter().map(|name| Field::named(name)).collect(), names }
        })
    };
    let candidates = (1..=MAX_PREAMBLE_LINES).zip(head.text().lines()).flat_map(split);
    let header = candidates.min_by_key(|header| header.missing().count());
    let header = header.ok_or_else(|| InputError::of(head.path(), "the file is empty").help(NEEDED_HELP))?;

    if let Some(missing) = header.missing().next() {
        return Err(head
            .refuse_line(header.line, format!("there is no column `{missing}`"))
            .help(NEEDED_HELP));
    }
    let is_repeated = |field: &&Field| header.names.iter().filter(|name| *name == field.name).count() > 1;
    if let Some(Field { name, .. }) = header.fields.iter().flatten().find(is_repeated) {
        return Err(head
            .refuse_line(header.line, format!("there are two columns `{name}`"))
            .help("Remove one."));
    }
    Ok(header)
}

impl Header {
    fn missing(&self) -> impl Iterator<Item = &'static str> {
        NEEDED.into_iter().filter(|needed| self.names.iter().all(|name| name != needed))
    }

    /// Files that were joined have a header each.
    fn is_repeated_in(&self, record: &StringRecord) -> bool {
        let is_title = |(cell, name): (&str, &String)| {
            cell.trim().chars().count() == name.chars().count() && cells::field_name(cell) == *name
        };
        record.len() == self.names.len() && record.iter().zip(&self.names).all(is_title)
    }

    fn row(&self, record: &StringRecord, line: usize, rows: &mut Rows<'_>) -> Result<Row, RowError> {
        if record.iter().skip(self.names.len()).any(|cell| !cell.trim().is_empty()) {
            let message = format!("the row has {} cells, and the header {}", record.len(), self.names.len());
            return Err((message, "Put quotes around a cell that holds the delimiter."));
        }
        if let Some(missing) =
            self.names.iter().skip(record.len()).find(|name| NEEDED.contains(&name.as_str()))
        {
            return Err((format!("the row has no `{missing}`"), NEEDED_HELP));
        }

        let mut row = Row::default();
        for (field, cell) in
            self.fields.iter().zip(record).filter_map(|(field, cell)| Some(((*field)?, cell.trim())))
        {
            let text =
                cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell);
            let with_point = if field.kind == Kind::Amount && self.delimiter != b',' {
                cells::with_decimal_point(text)?
            } else {
                None
            };
            rows.set(line, &mut row, field, with_point.as_deref().unwrap_or(text))?;
        }
        Ok(row)
    }
}
