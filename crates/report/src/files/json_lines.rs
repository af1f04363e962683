//! Results as JSON Lines.

use std::{
    borrow::Cow,
    fmt,
    io::{self, Write},
};

use loopyard_core::{InputError, Row};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{
    NEEDED, Rows, Text,
    cells::{self, Field, Kind, RowError},
    looparena,
};
use crate::files::cells::NEEDED_HELP;

/// Writes rows as JSON Lines.
pub fn write_json_lines(rows: &[impl serde::Serialize], mut out: impl Write) -> io::Result<()> {
    for row in rows {
        serde_json::to_writer(&mut out, row)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

pub(super) fn read(mut text: Text<'_>, rows: &mut Rows<'_>) -> Result<(), InputError> {
    // Each line's keys are most often the last one's, in the same order.
    let mut known = Vec::new();
    for number in 1.. {
        let Some(line) = text.line()? else { break };
        if !line.trim().is_empty() {
            let added = row(number, line, &mut known, rows).and_then(|row| rows.add(number, row));
            added.map_err(|flaw| rows.refuse(number, line, flaw))?;
        }
    }
    Ok(())
}

/// A key of the last line.
struct Key {
    name: String,
    /// As JSON, with its colon.
    written: String,
    field: Option<Field>,
}

fn row(number: usize, line: &str, known: &mut Vec<Key>, rows: &mut Rows<'_>) -> Result<Row, RowError> {
    let unfit = |error: serde_json::Error| {
        (format!("this line is not a JSON object (at column {})", error.column()), NEEDED_HELP)
    };
    let values = match values_under(known, line) {
        Some(values) => values,
        None => {
            let Entries(entries) = serde_json::from_str(line.trim_end()).map_err(unfit)?;
            if looparena::is_outcome(|name| entries.iter().any(|(key, _)| key.0 == name)) {
                return looparena::as_row(line);
            }
            if !entries.iter().map(|(key, _)| &*key.0).eq(known.iter().map(|key| key.name.as_str()))
                || known.is_empty()
            {
                *known = keys_of(&entries, rows)?;
            }
            entries.into_iter().map(|(_, value)| value.get()).collect()
        }
    };

    let mut row = Row::default();
    for (field, json) in known.iter().zip(values).filter_map(|(key, json)| Some((key.field?, json))) {
        match json.as_bytes()[0] {
            b'n' => {}
            b'"' if !json.contains('\\') => rows.set(number, &mut row, field, &json[1..json.len() - 1])?,
            b'"' => {
                rows.set(number, &mut row, field, &serde_json::from_str::<String>(json).map_err(unfit)?)?
            }
            b'[' | b'{' if field.kind == Kind::Text => {
                return Err((format!("`{}` is not text", field.name), "Write it in quotes."));
            }
            _ => rows.set(number, &mut row, field, json)?,
        }
    }
    Ok(row)
}

fn keys_of(entries: &[(Borrowed<'_>, &RawValue)], rows: &mut Rows<'_>) -> Result<Vec<Key>, RowError> {
    let mut keys = Vec::new();
    for (Borrowed(name), _) in entries {
        let field = Field::named(&cells::field_name(name));
        if field.is_none() {
            rows.pass_over(name);
        }
        keys.push(Key { name: name.to_string(), written: format!("{}:", Value::from(&**name)), field });
    }
    match NEEDED.iter().find(|name| !keys.iter().any(|key| key.field.is_some_and(|it| it.name == **name))) {
        Some(missing) => Err((format!("the row has no `{missing}`"), NEEDED_HELP)),
        None => Ok(keys),
    }
}

/// A line's values, unread, if it is an object with exactly these keys. Most of an exported line is its keys and
/// empty values, and comparing those is several times quicker than parsing them.
fn values_under<'a>(keys: &[Key], line: &'a str) -> Option<Vec<&'a str>> {
    let (mut values, mut rest) = (Vec::with_capacity(keys.len()), line);
    for key in keys {
        rest = rest.strip_prefix(if values.is_empty() { '{' } else { ',' })?;
        rest = after_space(after_space(rest).strip_prefix(&key.written)?);
        let value = match rest.as_bytes() {
            [b'n', b'u', b'l', b'l', ..] => "null",
            [b'[', b']', ..] => "[]",
            [b'{', b'}', ..] => "{}",
            // The parser would pass over this, and the value would start later than is thought.
            [b' ' | b'\t' | b'\r' | b'\n', ..] => return None,
            _ => <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?.get(),
        };
        rest = &rest[value.len()..];
        values.push(value);
    }
    (!keys.is_empty() && rest.trim_end() == "}").then_some(values)
}

/// Python writes a space after each comma and colon.
fn after_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

/// Text that is copied only if it has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in their order, with their values unread.
struct Entries<'a>(Vec<(Borrowed<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::with_capacity(64)))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
